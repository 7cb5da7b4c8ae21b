// Package storetest checks an implementation of storage.Store.
package storetest

import (
	"testing"

	"github.com/curtain/curtain/actors/durable/storage"
)

// Run checks, in subtests, everything that durable groups rely on in a store, except that
// a commit survives a crash. newStore returns an empty store.
func Run(t *testing.T, newStore func(t *testing.T) storage.Store) {
	for _, c := range []struct {
		name string
		test func(tester)
	}{
		{"a state is written on the condition of its version", testVersions},
		{"a write that only checks changes nothing", testReadOnlyWrites},
		{"an empty state is not an absent one", testEmptyState},
		{"a deletion keeps the version and the tells", testDeletion},
		{"a conflict voids all of its write and no other", testConflict},
		{"of writers that race, one wins", testRacingWriters},
		{"tells keep their order until they are consumed", testTells},
		{"an ordered write fails on another origin's tell", testOrderedWrites},
		{"messages come in pages", testPages},
		{"reminders are replaced and cancelled by name", testReminders},
		{"due messages are found by shard", testSchedule},
		{"answers are kept until they expire", testAnswers},
		{"dead letters are listed, resent and discarded", testDeadLetters},
		{"an answer removes the dead letters of the same call", testRepeatedDeadLetters},
		{"keys are listed by their bytes", testKeys},
	} {
		t.Run(c.name, func(t *testing.T) { c.test(tester{t, newStore(t)}) })
	}
}
