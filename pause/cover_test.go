package pause_test

import (
	"testing"

	"github.com/curtain/curtain/pause"
)

func TestANameIsCoveredUntilItsLastHoldIsReplacedOrLifted(t *testing.T) {
	var holds pause.Holds
	put := func(reason string, opts ...pause.Option) {
		if err := holds.Put(reason, func(string) bool { return true }, opts...); err != nil {
			t.Fatal(err)
		}
	}
	expect := func(wantHeld, wantStrict bool) {
		t.Helper()
		if held, strict := holds.Cover("feed", "network"); held != wantHeld || strict != wantStrict {
			t.Errorf("held %v and strict %v, want %v and %v", held, strict, wantHeld, wantStrict)
		}
	}
	put("offline", pause.Only("network"))
	put("follower", pause.Strict())
	expect(true, true)
	put("follower", pause.Only("feed"))
	expect(true, false)
	holds.Remove("follower")
	expect(true, false)
	put("offline", pause.Only("editor"))
	expect(false, false)
}
