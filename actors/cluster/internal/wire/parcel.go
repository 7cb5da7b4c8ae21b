package wire

import (
	"bytes"
	"errors"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/asynkron/protoactor-go/remote"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

const maxSpare = 64 << 10

// A parcel is one message to Proto.Actor, whose cost per message is high. It
// takes frames for as long as it waits in the endpoint writer's queue.
type parcel struct {
	*wrapperspb.BytesValue // each frame after its length
	wire                   *Wire
	address                string
}

// Send queues a frame of up to [MaxFrame] bytes. It arrives, or the listener is told of a break.
func (w *Wire) Send(address string, frame []byte) {
	w.mu.Lock()
	p := w.parcels[address]
	fresh := p == nil || len(p.Value)+len(frame) > MaxFrame
	if fresh {
		p = &parcel{wrapperspb.Bytes(w.spare), w, address}
		w.spare = nil
		w.parcels[address] = p
	}
	p.Value = protowire.AppendBytes(p.Value, frame)
	w.mu.Unlock()
	if fresh {
		w.remote.SendMessage(actor.NewPID(address, inboxName), nil, p, nil, 0)
	}
}

// Serialize is called by the endpoint writer when the parcel's turn has come.
func (p *parcel) Serialize() (remote.RootSerialized, error) {
	p.wire.mu.Lock()
	defer p.wire.mu.Unlock()
	if p.wire.parcels[p.address] == p {
		delete(p.wire.parcels, p.address)
	}
	if cap(p.Value) <= maxSpare { // one copy costs less than growing the next from nothing
		p.Value, p.wire.spare = bytes.Clone(p.Value), p.Value[:0]
	}
	return p, nil
}

// Deserialize is never called: what arrives is a plain BytesValue.
func (*parcel) Deserialize() (remote.RootSerializable, error) { return nil, errors.ErrUnsupported }

// dropParcel keeps frames out of a parcel whose writer has gone.
func (w *Wire) dropParcel(event any) {
	if e, ok := event.(*remote.EndpointTerminatedEvent); ok {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.parcels, e.Address)
	}
}

// inbox hands frames over on the goroutine that reads their connection.
type inbox struct{ listener Listener }

func (i inbox) SendUserMessage(_ *actor.PID, message any) {
	parcel, _ := message.(*wrapperspb.BytesValue)
	for rest := parcel.GetValue(); len(rest) > 0; {
		frame, n := protowire.ConsumeBytes(rest)
		if n < 0 {
			return
		}
		i.listener.Receive(frame)
		rest = rest[n:]
	}
}

func (inbox) SendSystemMessage(*actor.PID, any) {}
func (inbox) Stop(*actor.PID)                   {}
