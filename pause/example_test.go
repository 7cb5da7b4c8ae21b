package pause_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/curtain/curtain/pause"
	"github.com/curtain/curtain/runtime"
)

func Example() {
	ctx, rt := context.Background(), runtime.New()
	defer rt.Close(ctx)
	var editor, feed runtime.Hooks

	rt.Add("editor", editor)
	rt.Add("feed", feed, runtime.Group("network"))
	err := errors.Join(
		rt.Start(ctx),
		rt.Hold(ctx, "offline", pause.Only("network")), // the feed stops
		rt.Hold(ctx, "background"),                     // so does the editor
		rt.Release(ctx, "background"),                  // the editor alone is back
	)

	if err != nil {
		log.Panic(err)
	}
	fmt.Println(rt.Running(), "run; still held:", rt.Holds()[0].Reason)
	// Output: [editor] run; still held: offline
}
