//go:build unix

package jobcontrol_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"syscall"

	"github.com/curtain/curtain/pause/jobcontrol"
	"github.com/curtain/curtain/runtime"
)

func Example() {
	ctx, rt := context.Background(), runtime.New()
	defer rt.Close(ctx)
	stopped := make(chan struct{})
	rt.Add("worker", runtime.Hooks{OnStop: func(context.Context) error {
		close(stopped)
		return nil
	}})

	rt.Add("ctrl-z", jobcontrol.New(rt))
	rt.Add("maintenance", jobcontrol.Bind(rt, "maintenance", syscall.SIGUSR1, syscall.SIGUSR2))

	if err := rt.Start(ctx); err != nil {
		log.Panic(err)
	}
	if err := syscall.Kill(os.Getpid(), syscall.SIGUSR1); err != nil {
		log.Panic(err)
	}
	<-stopped
	fmt.Println("held for", rt.Holds()[0].Reason)
	// Output: held for maintenance
}
