//go:build !js

package etcdtest_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"

	"github.com/curtain/curtain/actors/cluster/etcd/etcdtest"
)

// A test can tell a missing etcd from one that would not start.
func ExampleStart_withoutEtcd() {
	if err := os.Unsetenv("PATH"); err != nil {
		log.Fatal(err)
	}
	_, err := etcdtest.Start(context.Background())
	fmt.Println(errors.Is(err, exec.ErrNotFound))
	// Output: true
}
