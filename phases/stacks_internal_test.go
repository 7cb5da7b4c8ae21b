package phases

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestStragglersPastTheBudgetShareOneProfile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j := &Job{End: time.Now().Add(2 * time.Second)}
		for second, want := range []bool{true, true, true, false, false} {
			j.stacksSince(time.Now())
			if fresh := j.stacksAt.Equal(time.Now()); fresh != want {
				t.Errorf("%d s into a budget of 2 s, a new profile was taken: %v, want %v", second, fresh, want)
			}
			time.Sleep(time.Second)
		}
	})
}
