// Package runtimetest is a kit for testing components and actors.
//
// [New] returns a runtime that closes with the test, and fails the test if it
// did not come down cleanly. A [Probe] is an actor whose messages the test
// reads. Both work inside a testing/synctest bubble, where their waits take no
// real time.
package runtimetest
