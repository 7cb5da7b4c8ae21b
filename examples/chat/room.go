package main

import (
	"context"

	"github.com/curtain/curtain/actors"
)

type member = *actors.Ref[sessionMessage]

type roomMessage interface{ forRoom() }

type (
	join struct {
		member member
		name   string
	}
	leave struct{ member member }
	say   string
)

func (join) forRoom()  {}
func (leave) forRoom() {}
func (say) forRoom()   {}

// A room starts with its first message, and stops when it has been empty for a while.
type room struct{ names map[member]string }

func newRoom(string) actors.Actor[roomMessage] { return &room{names: map[member]string{}} }

func (r *room) Receive(ctx context.Context, msg roomMessage) error {
	switch msg := msg.(type) {
	case join:
		if _, present := r.names[msg.member]; !present {
			r.names[msg.member] = msg.name
			r.broadcast(ctx, "* "+msg.name+" joined")
			return actors.Watch(ctx, msg.member, func(error) roomMessage { return leave{msg.member} })
		}
	case leave:
		name := r.names[msg.member]
		delete(r.names, msg.member)
		r.broadcast(ctx, "* "+name+" left")
	case say:
		r.broadcast(ctx, string(msg))
	}
	return nil
}

// broadcast never waits: a member that is far behind, or leaving, misses the line.
func (r *room) broadcast(ctx context.Context, line string) {
	for m := range r.names {
		_ = m.TryTell(ctx, heard(line))
	}
}
