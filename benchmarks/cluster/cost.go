package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/curtain/curtain/actors/cluster/etcd/etcdtest"
)

// idleFor is one period of the connections' pings.
const idleFor = 10 * time.Second

// A usage is what a node's process holds. HeapAndStacks is in bytes.
type usage struct{ HeapAndStacks, Goroutines, Files int }

func printUsage() error {
	runtime.GC()
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	files, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(usage{int(memory.HeapAlloc + memory.StackInuse), runtime.NumGoroutine(), len(files)})
}

// askUsage has the node ask so many keys, and then returns the usage that the node reports.
func (c *child) askUsage(keys int) (u usage, err error) {
	if _, err := fmt.Fprintln(c.in, keys); err != nil || !c.out.Scan() {
		return u, errors.Join(errors.New("a node has ended"), err)
	}
	return u, json.Unmarshal(c.out.Bytes(), &u)
}

// cpuTime returns the time for which a process's threads have run.
func cpuTime(p *os.Process) (total time.Duration) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", p.Pid)) // only a malformed pattern is an error
	for _, thread := range threads {
		var ran time.Duration
		if text, err := os.ReadFile(thread); err == nil { // else the thread has ended
			_, _ = fmt.Fscan(strings.NewReader(string(text)), &ran)
		}
		total += ran
	}
	return total
}

// measureKeys prints the memory of a live key, and the time that a node with many live
// keys takes to leave.
func measureKeys(ctx context.Context, endpoint string) error {
	const keys = 100_000
	full, err := spawn(ctx, "curtain", endpoint)
	if err != nil {
		return err
	}
	defer full.kill()
	before, err1 := full.askUsage(0)
	after, err2 := full.askUsage(keys)
	other, err3 := spawn(ctx, "curtain", endpoint)
	if err := errors.Join(err1, err2, err3); err != nil {
		return err
	}
	began := time.Now()
	err = full.leave()
	fmt.Printf("A live key takes %d bytes. A node with half of %d leaves in %d ms.\n\n",
		(after.HeapAndStacks-before.HeapAndStacks)/keys, keys, time.Since(began).Milliseconds())
	return errors.Join(err, other.leave())
}

// measureCost prints what an idle node costs, in clusters of up to maxNodes.
func measureCost(ctx context.Context, server *etcdtest.Server, maxNodes int) error {
	if err := measureKeys(ctx, server.Endpoint); err != nil {
		return err
	}
	var nodes []*child
	defer func() {
		for _, node := range nodes {
			node.kill()
		}
	}()
	fmt.Println("| nodes | heap and stacks | goroutines | open files | CPU | etcd's CPU | start and join | leave and exit |")
	fmt.Println("| --- | --- | --- | --- | --- | --- | --- | --- |")
	for _, size := range []int{3, 10, 30, 100} {
		if size > maxNodes {
			break
		}
		var joined time.Duration
		for len(nodes) < size {
			began := time.Now()
			node, err := spawn(ctx, "curtain", server.Endpoint)
			if err != nil {
				return err
			}
			nodes, joined = append(nodes, node), time.Since(began)
		}
		for _, node := range nodes { // so that each node connects to every node that has a shard
			if _, err := node.askUsage(1000); err != nil {
				return err
			}
		}
		first, last := nodes[0], nodes[size-1]
		nodeBefore, etcdBefore := cpuTime(first.cmd.Process), cpuTime(server.Process)
		time.Sleep(idleFor)
		percent := func(p *os.Process, before time.Duration) float64 {
			return 100 * float64(cpuTime(p)-before) / float64(idleFor)
		}
		nodeCPU, etcdCPU := percent(first.cmd.Process, nodeBefore), percent(server.Process, etcdBefore)
		u, err := first.askUsage(0)
		began := time.Now()
		if err := errors.Join(err, last.leave()); err != nil {
			return err
		}
		nodes = nodes[:size-1]
		fmt.Printf("| %d | %.1f MB | %d | %d | %.2f%% | %.1f%% | %d ms | %d ms |\n", size, float64(u.HeapAndStacks)/1e6,
			u.Goroutines, u.Files, nodeCPU, etcdCPU, joined.Milliseconds(), time.Since(began).Milliseconds())
	}
	return nil
}
