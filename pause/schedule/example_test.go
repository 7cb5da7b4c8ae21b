package schedule_test

import (
	"context"
	"fmt"
	"time"

	"github.com/curtain/curtain/pause/schedule"
	"github.com/curtain/curtain/runtime"
)

func ExampleEvery() {
	rt, polls := runtime.New(), 0
	poll := func(ctx context.Context) error {
		polls++
		if fmt.Println("poll", polls); polls == 2 {
			return rt.Close(ctx)
		}
		return nil
	}

	rt.Add("poller", runtime.Func(schedule.Every(100*time.Millisecond, poll)))

	fmt.Println(rt.Run(context.Background()))
	// Output:
	// poll 1
	// poll 2
	// <nil>
}
