package actors_test

import (
	"context"
	"testing"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/runtime/runtimetest"
)

func TestABehaviourLastsUntilARestart(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		a := addAndStart(t, rt, "a", hooks{stop: record(&seen, "stop")}.produce)
		loud := actors.Func[job](func(ctx context.Context, j job) error {
			seen.add("loud")
			return j(ctx)
		})
		mustTell(t, a, func(ctx context.Context) error { return actors.Become(ctx, loud) })
		mustTell(t, a, record(&seen, "1"))
		mustCrash(t, a)
		mustAsk(t, a, record(&seen, "2"))
		wantNew(t, &seen, "loud", "1", "loud", "stop", "2")
	})
}
