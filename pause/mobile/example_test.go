package mobile_test

import (
	"fmt"

	"github.com/curtain/curtain/pause/mobile"
	"github.com/curtain/curtain/runtime"
)

func NewApp() *mobile.App {
	rt := runtime.New()
	rt.Add("feed", runtime.Hooks{})
	return mobile.New(rt)
}

// The host's part, which would be in Kotlin or Swift.
func Example() {
	app, done := NewApp(), make(results)
	app.Start(done)
	fmt.Println("started:", <-done)
	app.Background(5, done)
	fmt.Println("paused:", <-done)
	app.Foreground(done)
	fmt.Println("resumed:", <-done)
	app.Terminate(5, done)
	fmt.Println("closed:", <-done)
	// Output:
	// started: <nil>
	// paused: <nil>
	// resumed: <nil>
	// closed: <nil>
}
