package storetest

import (
	"bytes"
	"reflect"
	"slices"
	"testing"

	"github.com/curtain/curtain/actors/durable/storage"
)

const (
	group  = "group"
	origin = 7
)

var (
	ann             = storage.Address{Group: group, Key: "ann", Shard: 1}
	bob             = storage.Address{Group: group, Key: "bob", Shard: 255}
	annInOtherGroup = storage.Address{Group: "other", Key: "ann", Shard: 1}
)

// newTell returns a tell that has the origin of the tests' batches.
func newTell(to storage.Address, data string) storage.Message {
	return storage.Message{To: to, Origin: origin, Type: "T", Data: []byte(data)}
}

// newReminders returns reminders for a write, given their names and due times. Each
// reminder has its name as its data.
func newReminders(to storage.Address, due map[string]int64) map[string]*storage.Message {
	set := map[string]*storage.Message{}
	for name, at := range due {
		set[name] = &storage.Message{To: to, Reminder: name, Due: at, Type: "T", Data: []byte(name)}
	}
	return set
}

// A tester is a running subtest and its store. Any failed check ends the subtest.
type tester struct {
	*testing.T
	storage.Store
}

func (s tester) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// want checks that two values are deeply equal. A store may return nil for an empty slice.
func (s tester) want(what string, got, want any) {
	s.Helper()
	if !reflect.DeepEqual(got, want) && (!isEmptySlice(got) || !isEmptySlice(want)) {
		s.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

func isEmptySlice(value any) bool {
	v := reflect.ValueOf(value)
	return v.Kind() == reflect.Slice && v.Len() == 0
}

// commit commits a batch, and checks the indexes of the writes that conflict.
func (s tester) commit(batch storage.Batch, wantConflicts ...int) {
	s.Helper()
	batch.Group, batch.Origin = group, origin
	conflicts, err := s.Commit(s.Context(), &batch)
	s.check(err)
	s.want("the conflicts", slices.Sorted(slices.Values(conflicts)), wantConflicts)
}

// write commits a batch of one write, which must succeed.
func (s tester) write(w storage.Write) {
	s.Helper()
	s.commit(storage.Batch{Writes: []*storage.Write{&w}})
}

// wantConflict commits a batch of one write, which must conflict.
func (s tester) wantConflict(w storage.Write) {
	s.Helper()
	s.commit(storage.Batch{Writes: []*storage.Write{&w}}, 0)
}

// load returns a key as it is at the time 100.
func (s tester) load(key storage.Address) storage.Loaded {
	s.Helper()
	loaded, err := s.Load(s.Context(), key, 100)
	s.check(err)
	return loaded
}

// wantKey checks a key's version and state. A nil state differs from an empty state.
func (s tester) wantKey(key storage.Address, version int64, state []byte) {
	s.Helper()
	if got := s.load(key); got.Version != version || !bytes.Equal(got.State, state) || (got.State == nil) != (state == nil) {
		s.Fatalf("%v has the version %d and the state %#v, want %d and %#v", key, got.Version, got.State, version, state)
	}
}

// wantData checks the data of each message, in order.
func (s tester) wantData(messages []storage.Message, want ...string) {
	s.Helper()
	var got []string
	for _, m := range messages {
		got = append(got, string(m.Data))
	}
	if !slices.Equal(got, want) {
		s.Fatalf("the messages: got %q, want %q", got, want)
	}
}

// answer returns what a key remembers under an idempotency key, or nil.
func (s tester) answer(key storage.Address, idempotencyKey string) *storage.Answer {
	s.Helper()
	answer, err := s.Answer(s.Context(), key, idempotencyKey)
	s.check(err)
	return answer
}

// setAside returns a page of the group's dead letters.
func (s tester) setAside(after int64, limit int) []storage.Failure {
	s.Helper()
	failures, err := s.SetAside(s.Context(), group, after, limit)
	s.check(err)
	return failures
}
