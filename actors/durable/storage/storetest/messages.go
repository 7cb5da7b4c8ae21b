package storetest

import (
	"fmt"
	"strings"

	"github.com/curtain/curtain/actors/durable/storage"
)

func tells(s store) {
	full := storage.Message{To: ann, Origin: -1 << 62, IdempotencyKey: "i", Trace: "t=1", Type: "Ünïcode", Data: []byte("\x00a")}
	s.commit(storage.Batch{Tells: []storage.Message{full, tell(otherAnns, "other"), tell(ann, "b")}})
	s.write(storage.Write{Address: bob, Tells: []storage.Message{tell(ann, "d"), tell(ann, "c")}})
	got := s.load(ann)
	s.wantData(got.Tells, "\x00a", "b", "d", "c")
	full.ID = got.Tells[0].ID
	s.want("the first tell", got.Tells[0], full)
	s.want("the last tell", got.LastTell, got.Tells[3].ID)

	s.write(storage.Write{Address: ann, Consumed: []int64{got.Tells[0].ID, got.Tells[3].ID}, Tells: []storage.Message{tell(ann, "e")}})
	s.wantData(s.load(ann).Tells, "b", "d", "e")
	s.wantData(s.load(otherAnns).Tells, "other")
	s.want("the last tell of a key with none", s.load(bob).LastTell, int64(0))
}

func ordered(s store) {
	foreign := func(to storage.Address) storage.Message { return storage.Message{To: to, Origin: origin + 1} }
	s.write(storage.Write{
		Address: ann, Ordered: true, Reminders: remind(ann, map[string]int64{"a": 1}),
		Tells: []storage.Message{tell(ann, "own"), foreign(bob), foreign(otherAnns)},
	})
	s.write(storage.Write{Address: ann, Version: 1, Ordered: true})
	s.write(storage.Write{Address: bob, Ordered: true}, 0)
	s.write(storage.Write{Address: bob, Ordered: true, State: []byte("one")}, 0)
	s.commit(storage.Batch{Writes: []*storage.Write{
		{Address: bob, Tells: []storage.Message{foreign(ann)}},
		{Address: ann, Version: 1, Ordered: true, State: []byte("two")},
	}})
	s.write(storage.Write{Address: ann, Version: 2, Ordered: true, State: []byte("three")}, 0)
	s.wantKey(ann, 2, []byte("two"))
}

func pages(s store) {
	var batch storage.Batch
	due := map[string]int64{}
	for i := range storage.PageRows + 1 {
		batch.Tells = append(batch.Tells, tell(ann, fmt.Sprint(i)))
		due[fmt.Sprint(i)] = 1
	}
	for range 4 {
		batch.Tells = append(batch.Tells, tell(bob, strings.Repeat("x", storage.PageBytes/3+1)))
	}
	batch.Writes = []*storage.Write{{Address: ann, Reminders: remind(ann, due)}}
	s.commit(batch)
	many, large := s.load(ann), s.load(bob)
	s.want("the lengths of the pages", []int{len(many.Tells), len(many.Reminders), len(large.Tells)}, []int{storage.PageRows, storage.PageRows, 3})
	s.wantData(many.Tells[:2], "0", "1")
	s.want("the last tell is beyond the page", many.LastTell > many.Tells[storage.PageRows-1].ID, true)
}

func reminders(s store) {
	s.write(storage.Write{Address: bob, Reminders: remind(bob, map[string]int64{"c": 1})})
	s.write(storage.Write{Address: ann, Reminders: remind(ann, map[string]int64{"a": 100, "b": 101, "c": 5, "d": 9})})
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

func schedule(s store) {
	zoe := storage.Address{Group: group, Key: "Zoe", Shard: ann.Shard}
	s.write(storage.Write{Address: bob, Reminders: remind(bob, map[string]int64{"a": 1 << 50, "b": 1 << 51})})
	s.write(storage.Write{
		Address: ann, Reminders: remind(ann, map[string]int64{"a": 9, "b": 5}),
		Tells: []storage.Message{tell(ann, "x"), tell(ann, "y"), tell(zoe, "x"), tell(storage.Address{Group: "other", Shard: 9}, "x"), tell(otherAnns, "x")},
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

func answers(s store) {
	first := storage.Answer{IdempotencyKey: "first", Digest: -1 << 63, Expires: 10, Type: "T", Data: []byte("\x00")}
	s.write(storage.Write{Address: ann, Answers: []storage.Answer{first, {IdempotencyKey: "second", Expires: 10}, {IdempotencyKey: "third", Expires: 21}}})
	s.want("the answer", s.answer(ann, "first"), &first)
	s.want("another key has it", s.answer(bob, "first") != nil || s.answer(otherAnns, "first") != nil, false)

	again := storage.Answer{IdempotencyKey: "first", Digest: 2, Expires: 30, Type: "U", Data: []byte("again")}
	s.commit(storage.Batch{Now: 20, Writes: []*storage.Write{{Address: ann, Version: 1, Answers: []storage.Answer{first, again}}}})
	s.want("the answer that was replaced", s.answer(ann, "first"), &again)
	s.want("the expired and the live answer are kept", []bool{s.answer(ann, "second") != nil, s.answer(ann, "third") != nil}, []bool{false, true})
}

func deadLetters(s store) {
	full := storage.Failure{Message: storage.Message{To: ann, Reminder: "r", IdempotencyKey: "i", Trace: "t=1", Type: "T", Data: []byte("a")}, At: 1 << 50, Error: "no"}
	s.write(storage.Write{Address: ann, Failures: []storage.Failure{full, {Message: tell(ann, "b")}, {Message: tell(ann, "c")}}, Tells: []storage.Message{tell(ann, "x")}})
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

func keys(s store) {
	long := strings.Repeat("k", 1024)
	var batch storage.Batch
	for _, key := range []string{"é", "b", "", long, "B", `a'"\{,}`, "NULL"} {
		batch.Writes = append(batch.Writes, &storage.Write{Address: storage.Address{Group: group, Key: key}, State: []byte{}})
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
