package runtimetest_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/runtime/runtimetest"
)

func newShouter(out *actors.Ref[string]) *actors.Ref[string] {
	return actors.New(func() actors.Actor[string] {
		return actors.Func[string](func(ctx context.Context, word string) error {
			if word == "" {
				return errors.New("nothing to shout")
			}
			return out.Tell(ctx, strings.ToUpper(word))
		})
	})
}

func TestShouter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rt := runtimetest.New(t)
		out := runtimetest.NewProbe[string](rt, "out")
		shouter := newShouter(out.Ref)
		rt.Add("shouter", shouter)
		if err := errors.Join(rt.Start(t.Context()), shouter.Tell(t.Context(), "hello")); err != nil {
			t.Fatal(err)
		}
		if got := out.Next(); got != "HELLO" {
			t.Errorf("got %q", got)
		}
		out.ExpectNone(time.Hour)
	})
}

// A dead letter that the test did not expect fails it, once it is over.
func Example() {
	failures := run(func(t testing.TB) {
		ctx := context.Background()
		rt := runtimetest.New(t)
		out := runtimetest.NewProbe[string](rt, "out")
		shouter := newShouter(out.Ref)
		rt.Add("shouter", shouter)
		if err := errors.Join(rt.Start(ctx), shouter.Tell(ctx, ""), shouter.Tell(ctx, "hello")); err != nil {
			t.Fatal(err)
		}
		fmt.Println(out.Next())
	})
	fmt.Println(failures)
	// Output:
	// HELLO
	// 1 unexpected dead letter(s); the first was a string for "shouter": nothing to shout
}
