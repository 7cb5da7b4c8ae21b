package storetest

import (
	"slices"
	"strings"
	"sync"

	"github.com/curtain/curtain/actors/durable/storage"
)

func testVersions(s tester) {
	s.wantKey(ann, 0, nil)
	s.wantConflict(storage.Write{Address: ann, Version: 1, State: []byte("early")})
	s.write(storage.Write{Address: ann, State: []byte("\x00\xff")})
	s.wantConflict(storage.Write{Address: ann, State: []byte("late")})
	s.wantKey(ann, 1, []byte("\x00\xff"))
	s.write(storage.Write{Address: ann, Version: 1, State: []byte("two")})
	s.write(storage.Write{Address: ann, Version: 2, Tells: []storage.Message{newTell(bob, "x")}})
	s.wantKey(ann, 3, []byte("two"))
	s.wantKey(bob, 0, nil)
	s.wantKey(annInOtherGroup, 0, nil)

	cat := storage.Address{Group: group, Key: "cat"}
	s.commit(storage.Batch{Writes: []*storage.Write{{Address: cat}, {Address: bob, State: []byte("one")}, {Address: ann, Version: 3, State: []byte("four")}}})
	s.commit(storage.Batch{Writes: []*storage.Write{{Address: bob, Version: 9, State: []byte("late")}, {Address: ann, Version: 4, State: []byte("five")}}}, 0)
	s.wantKey(ann, 5, []byte("five"))
	s.wantKey(bob, 1, []byte("one"))
}

func testReadOnlyWrites(s tester) {
	s.write(storage.Write{Address: ann})
	s.wantKey(ann, 0, nil)
	s.write(storage.Write{Address: ann, State: []byte("one")})
	s.wantConflict(storage.Write{Address: ann})
	s.write(storage.Write{Address: ann, Version: 1})
	s.wantKey(ann, 1, []byte("one"))
}

func testEmptyState(s tester) {
	s.write(storage.Write{Address: ann, State: []byte{}, Tells: []storage.Message{{To: ann, Type: "T"}}})
	s.write(storage.Write{Address: bob, State: []byte("one")})
	s.write(storage.Write{Address: bob, Version: 1, State: []byte{}})
	s.wantKey(ann, 1, []byte{})
	s.wantKey(bob, 2, []byte{})
	s.wantData(s.load(ann).Tells, "")
}

func testDeletion(s tester) {
	s.write(storage.Write{Address: bob, Reminders: newReminders(bob, map[string]int64{"a": 1})})
	s.write(storage.Write{Address: ann, State: []byte("one"), Reminders: newReminders(ann, map[string]int64{"a": 1, "b": 2}), Tells: []storage.Message{newTell(ann, "x")}})
	s.write(storage.Write{Address: ann, Version: 1, Delete: true, State: []byte("anew"), Reminders: newReminders(ann, map[string]int64{"b": 3})})
	s.wantKey(ann, 2, []byte("anew"))
	s.wantData(s.load(ann).Reminders, "b")

	s.write(storage.Write{Address: ann, Version: 2, Delete: true})
	s.wantKey(ann, 3, nil)
	s.wantData(s.load(ann).Reminders)
	s.wantData(s.load(ann).Tells, "x")
	s.wantData(s.load(bob).Reminders, "a")
	s.wantConflict(storage.Write{Address: ann, State: []byte("stale")})
}

func testConflict(s tester) {
	s.write(storage.Write{Address: ann, State: []byte("one"), Reminders: newReminders(ann, map[string]int64{"a": 1}), Tells: []storage.Message{newTell(ann, "x")}})
	before := s.load(ann)
	for version, deletes := range []bool{false, true} {
		stale := storage.Write{
			Address: ann, Version: 9, Delete: deletes, State: []byte("stale"), Consumed: []int64{before.LastTell},
			Reminders: newReminders(ann, map[string]int64{"b": 1}), Tells: []storage.Message{newTell(bob, "stale")},
			Answers: []storage.Answer{{IdempotencyKey: "i", Expires: 1}}, Failures: []storage.Failure{{Message: newTell(ann, "x")}},
		}
		stale.Reminders["a"] = nil
		valid := storage.Write{Address: bob, Version: int64(version), State: []byte("sound")}
		s.commit(storage.Batch{Writes: []*storage.Write{&valid, &stale}, Tells: []storage.Message{newTell(bob, "outside")}}, 1)
	}
	s.want("the key", s.load(ann), before)
	s.want("the answer", s.answer(ann, "i"), (*storage.Answer)(nil))
	s.want("the dead letters", len(s.setAside(0, 10)), 0)
	s.wantKey(bob, 2, []byte("sound"))
	s.wantData(s.load(bob).Tells, "outside", "outside")
}

// testRacingWriters has four writers write two keys at once, in opposite orders. The
// writer that wins a key leaves a tell to that key.
func testRacingWriters(s tester) {
	const rounds = 10
	for version := range int64(rounds) {
		var writers sync.WaitGroup
		for i := range 4 {
			batch := storage.Batch{Group: group}
			for _, key := range []storage.Address{ann, bob} {
				batch.Writes = append(batch.Writes, &storage.Write{Address: key, Version: version, Tells: []storage.Message{newTell(key, "won")}})
			}
			if i%2 == 0 {
				slices.Reverse(batch.Writes)
			}
			writers.Go(func() {
				if _, err := s.Commit(s.Context(), &batch); err != nil {
					s.Error(err)
				}
			})
		}
		writers.Wait()
	}
	for _, key := range []storage.Address{ann, bob} {
		s.wantKey(key, rounds, nil)
		s.want("the winners", len(s.load(key).Tells), rounds)
	}
}

func testKeys(s tester) {
	long := strings.Repeat("k", 1024)
	var batch storage.Batch
	for _, key := range []string{"é", "b", "", long, "B", `a'"\{,}`, "NULL"} {
		batch.Writes = append(batch.Writes, &storage.Write{Group: group, Key: key, State: []byte{}})
	}
	batch.Writes = append(batch.Writes, &storage.Write{Address: ann, Delete: true})
	s.commit(batch)
	for from, want := range map[string][]string{"": {"", "B", "NULL"}, "a": {`a'"\{,}`, "b", long}, "é": {"é"}} {
		got, err := s.Keys(s.Context(), group, from, 3)
		s.check(err)
		s.want("the keys", got, want)
	}
	got, err := s.Keys(s.Context(), "other", "", 3)
	s.check(err)
	s.want("another group's keys", len(got), 0)
}
