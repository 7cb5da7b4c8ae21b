// Package soak has the test that nothing grows while a service lives through
// restarts, pauses and spawns. Its -soak flag sets how long that goes on.
package soak
