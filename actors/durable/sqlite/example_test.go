package sqlite_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/actors/durable"
	"github.com/curtain/curtain/actors/durable/sqlite"
	"github.com/curtain/curtain/runtime"
)

func ExampleNew() {
	dir, _ := os.MkdirTemp("", "example")
	defer os.RemoveAll(dir)
	ctx := context.Background()

	for range 2 { // two runs of a program
		store := sqlite.New(filepath.Join(dir, "visits.db"))
		visits := durable.NewGroup(store, "visits", func(_ context.Context, _ string, n *int, r actors.Reply[int]) error {
			*n++
			r.Send(*n)
			return nil
		})
		rt := runtime.New()
		rt.Add("store", store)
		rt.Add("visits", visits)
		err := rt.Start(ctx)
		n, asking := actors.Ask(ctx, visits.Ref("home"), func(r actors.Reply[int]) actors.Reply[int] { return r })
		fmt.Println(n, errors.Join(err, asking, rt.Close(ctx)))
	}
	// Output:
	// 1 <nil>
	// 2 <nil>
}
