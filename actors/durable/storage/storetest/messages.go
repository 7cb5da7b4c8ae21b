package storetest

import (
	"fmt"
	"strings"

	"github.com/curtain/curtain/actors/durable/storage"
)

func testTells(s tester) {
	full := storage.Message{To: ann, Origin: -1 << 62, IdempotencyKey: "i", Trace: "t=1", Type: "Ünïcode", Data: []byte("\x00a")}
	s.commit(storage.Batch{Tells: []storage.Message{full, newTell(annInOtherGroup, "other"), newTell(ann, "b")}})
	s.write(storage.Write{Address: bob, Tells: []storage.Message{newTell(ann, "d"), newTell(ann, "c")}})
	got := s.load(ann)
	s.wantData(got.Tells, "\x00a", "b", "d", "c")
	full.ID = got.Tells[0].ID
	s.want("the first tell", got.Tells[0], full)
	s.want("the last tell", got.LastTell, got.Tells[3].ID)

	s.write(storage.Write{Address: ann, Consumed: []int64{got.Tells[0].ID, got.Tells[3].ID}, Tells: []storage.Message{newTell(ann, "e")}})
	s.wantData(s.load(ann).Tells, "b", "d", "e")
	s.wantData(s.load(annInOtherGroup).Tells, "other")
	s.want("the last tell of a key with none", s.load(bob).LastTell, int64(0))
}

func testOrderedWrites(s tester) {
	foreign := func(to storage.Address) storage.Message { return storage.Message{To: to, Origin: origin + 1} }
	s.write(storage.Write{
		Address: ann, Ordered: true, Reminders: newReminders(ann, map[string]int64{"a": 1}),
		Tells: []storage.Message{newTell(ann, "own"), foreign(bob), foreign(annInOtherGroup)},
	})
	s.write(storage.Write{Address: ann, Version: 1, Ordered: true})
	s.wantConflict(storage.Write{Address: bob, Ordered: true})
	s.wantConflict(storage.Write{Address: bob, Ordered: true, State: []byte("one")})
	s.commit(storage.Batch{Writes: []*storage.Write{
		{Address: bob, Tells: []storage.Message{foreign(ann)}},
		{Address: ann, Version: 1, Ordered: true, State: []byte("two")},
	}})
	s.wantConflict(storage.Write{Address: ann, Version: 2, Ordered: true, State: []byte("three")})
	s.wantKey(ann, 2, []byte("two"))
}

func testPages(s tester) {
	var batch storage.Batch
	due := map[string]int64{}
	for i := range storage.PageRows + 1 {
		batch.Tells = append(batch.Tells, newTell(ann, fmt.Sprint(i)))
		due[fmt.Sprint(i)] = 1
	}
	for range 4 {
		batch.Tells = append(batch.Tells, newTell(bob, strings.Repeat("x", storage.PageBytes/3+1)))
	}
	batch.Writes = []*storage.Write{{Address: ann, Reminders: newReminders(ann, due)}}
	s.commit(batch)
	many, large := s.load(ann), s.load(bob)
	s.want("the lengths of the pages", []int{len(many.Tells), len(many.Reminders), len(large.Tells)}, []int{storage.PageRows, storage.PageRows, 3})
	s.wantData(many.Tells[:2], "0", "1")
	s.want("the last tell is beyond the page", many.LastTell > many.Tells[storage.PageRows-1].ID, true)
}

func testReminders(s tester) {
	s.write(storage.Write{Address: bob, Reminders: newReminders(bob, map[string]int64{"c": 1})})
	s.write(storage.Write{Address: ann, Reminders: newReminders(ann, map[string]int64{"a": 100, "b": 101, "c": 5, "d": 9})})
	s.wantData(s.load(ann).Reminders, "c", "d", "a")
	s.want("the first due time", s.load(ann).FirstDue, int64(5))

	replaced := storage.Message{To: ann, Reminder: "b", Due: 3, Every: 1 << 40, Trace: "t=1", Type: "U", Data: []byte("new")}
	s.write(storage.Write{Address: ann, Version: 1, Reminders: map[string]*storage.Message{"b": &replaced, "c": nil, "absent": nil}})
	got := s.load(ann)
	s.wantData(got.Reminders, "new", "d", "a")
	replaced.ID = got.Reminders[0].ID
	s.want("the reminder", got.Reminders[0], replaced)
	s.wantData(got.Tells)
	s.wantData(s.load(bob).Reminders, "c")
}

func testSchedule(s tester) {
	zoe := storage.Address{Group: group, Key: "Zoe", Shard: ann.Shard}
	s.write(storage.Write{Address: bob, Reminders: newReminders(bob, map[string]int64{"a": 1 << 50, "b": 1 << 51})})
	s.write(storage.Write{
		Address: ann, Reminders: newReminders(ann, map[string]int64{"a": 9, "b": 5}),
		Tells: []storage.Message{newTell(ann, "x"), newTell(ann, "y"), newTell(zoe, "x"), newTell(storage.Address{Group: "other", Shard: 9}, "x"), newTell(annInOtherGroup, "x")},
	})
	earliest, err := s.Earliest(s.Context(), group)
	s.check(err)
	s.want("the earliest", earliest, map[int]int64{ann.Shard: 0, bob.Shard: 1 << 50})

	after := storage.Entry{Due: -1}
	for _, want := range [][]storage.Entry{{{Key: "Zoe"}, {Key: "ann"}}, {{Due: 5, Key: "ann"}, {Due: 9, Key: "ann"}}, {}} {
		page, err := s.Schedule(s.Context(), group, ann.Shard, after, 2)
		s.check(err)
		if s.want("the page", page, want); len(page) > 0 {
			after = page[1]
		}
	}
}

func testAnswers(s tester) {
	first := storage.Answer{IdempotencyKey: "first", Digest: -1 << 63, Expires: 10, Type: "T", Data: []byte("\x00")}
	s.write(storage.Write{Address: ann, Answers: []storage.Answer{first, {IdempotencyKey: "second", Expires: 10}, {IdempotencyKey: "third", Expires: 21}}})
	s.want("the answer", s.answer(ann, "first"), &first)
	s.want("another key has it", s.answer(bob, "first") != nil || s.answer(annInOtherGroup, "first") != nil, false)

	again := storage.Answer{IdempotencyKey: "first", Digest: 2, Expires: 30, Type: "U", Data: []byte("again")}
	s.commit(storage.Batch{Now: 20, Writes: []*storage.Write{{Address: ann, Version: 1, Answers: []storage.Answer{first, again}}}})
	s.want("the answer that was replaced", s.answer(ann, "first"), &again)
	s.want("the expired and the live answer are kept", []bool{s.answer(ann, "second") != nil, s.answer(ann, "third") != nil}, []bool{false, true})
}

func testDeadLetters(s tester) {
	full := storage.Failure{To: ann, Reminder: "r", IdempotencyKey: "i", Trace: "t=1", Type: "T", Data: []byte("a"), Digest: -1 << 62, At: 1 << 50, Error: "no"}
	s.write(storage.Write{Address: ann, Failures: []storage.Failure{full, {Message: newTell(ann, "b")}, {Message: newTell(ann, "c")}}, Tells: []storage.Message{newTell(ann, "x")}})
	page := s.setAside(0, 2)
	s.want("the page's length", len(page), 2)
	full.ID = page[0].ID
	s.want("the dead letter", page[0], full)
	last := s.setAside(page[1].ID, 2)
	s.want("the last page's length", len(last), 1)

	_, err := s.Commit(s.Context(), &storage.Batch{Group: "other", Resend: []int64{page[1].ID}, Discard: []int64{page[1].ID}})
	s.check(err)
	for range 2 {
		s.commit(storage.Batch{Resend: []int64{full.ID, full.ID}, Discard: []int64{last[0].ID}})
	}
	s.want("what is left", s.setAside(0, 10), page[1:])
	got := s.load(ann).Tells
	s.wantData(got, "x", "a")
	s.want("the tell", got[1], storage.Message{To: ann, ID: got[1].ID, IdempotencyKey: "i", Trace: "t=1", Type: "T", Data: []byte("a")})

	s.write(storage.Write{Address: ann, Version: 1, Failures: []storage.Failure{full}})
	s.want("dead letters with a new ID", len(s.setAside(last[0].ID, 10)), 1)
}

func testRepeatedDeadLetters(s tester) {
	letter := func(to storage.Address, idempotencyKey string, digest int64) storage.Failure {
		return storage.Failure{To: to, IdempotencyKey: idempotencyKey, Digest: digest, Data: []byte("a")}
	}
	s.write(storage.Write{Address: bob, Failures: []storage.Failure{letter(bob, "i", 1)}})
	s.write(storage.Write{Address: ann, Failures: []storage.Failure{letter(ann, "i", 2), letter(ann, "j", 1), letter(ann, "i", 1), letter(ann, "i", 1)}})
	all, answers := s.setAside(0, 10), []storage.Answer{{IdempotencyKey: "i", Digest: 1}}

	_, err := s.Commit(s.Context(), &storage.Batch{Group: group, Writes: []*storage.Write{{Address: ann, Version: 9, Answers: answers}}})
	s.check(err)
	s.want("the letters after a conflict", s.setAside(0, 10), all)
	s.write(storage.Write{Address: ann, Version: 1, Answers: answers})
	s.want("the letters of other calls", s.setAside(0, 10), all[:3])
}
