package storetest_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/curtain/curtain/actors/durable/sqlite"
	"github.com/curtain/curtain/actors/durable/storage"
)

// The first rule that Run checks: of two writes from one version, the second is a conflict.
func Example() {
	dir, _ := os.MkdirTemp("", "example")
	defer os.RemoveAll(dir)
	ctx, store := context.Background(), sqlite.New(filepath.Join(dir, "example.db"))
	defer func() { fmt.Println(store.Destroy(ctx)) }()

	write := &storage.Write{Group: "account", Key: "ann", State: []byte("{}")}
	for range 2 {
		fmt.Println(store.Commit(ctx, &storage.Batch{Group: "account", Writes: []*storage.Write{write}}))
	}
	// Output:
	// [] <nil>
	// [0] <nil>
	// <nil>
}
