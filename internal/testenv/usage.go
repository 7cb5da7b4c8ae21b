package testenv

import (
	"os"
	"runtime"
)

// LiveHeap collects the garbage, and returns how many bytes of the heap are still in use.
func LiveHeap() int {
	runtime.GC()
	runtime.GC() // a sync.Pool lets go of its items at the second collection
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// OpenDescriptors counts the process's file descriptors. It returns 0 on a system with no /dev/fd.
func OpenDescriptors() int {
	open, _ := os.ReadDir("/dev/fd")
	return len(open)
}
