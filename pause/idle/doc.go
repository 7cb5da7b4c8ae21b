// Package idle pauses a runtime after a quiet time, and wakes it on demand.
//
// A [Watch] counts work in progress. It falls asleep only when there is none,
// and work that comes later, even while the pause is under way, waits for the wake.
package idle
