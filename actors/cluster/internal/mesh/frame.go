package mesh

import (
	"encoding/binary"
	"errors"

	"google.golang.org/protobuf/encoding/protowire"
)

// A Message is what a call takes to a key, or brings back.
type Message struct {
	Kind, Key               string
	Type                    string
	TraceParent, TraceState string
	Body                    []byte
}

type op byte

const (
	opTell    op = iota + 1
	opAsk        // answered when the actor has
	opStatus     // carries the sender's status, and is answered with the receiver's
	opRelease    // a status, answered when the key has been given up
	opSettle     // a status, answered when all that the sender outranks have been
	opCancel

	opAnswer
	opReport // an answer that is a status
	opNotHandled
	opUnknown
)

type frame struct {
	op       op
	id       uint64
	from, to uint64 // members, by their hashes
	Message
}

const fixedSize = 1 + 3*8

func (f *frame) texts() [5]*string {
	return [...]*string{&f.Kind, &f.Key, &f.Type, &f.TraceParent, &f.TraceState}
}

// encode appends the op, the three numbers, each text after its length, and the body.
func (f *frame) encode(b []byte) []byte {
	b = append(b, byte(f.op))
	for _, number := range [...]uint64{f.id, f.from, f.to} {
		b = binary.BigEndian.AppendUint64(b, number)
	}
	for _, text := range f.texts() {
		b = protowire.AppendString(b, *text)
	}
	return append(b, f.Body...)
}

var errMalformed = errors.New("malformed frame")

func (f *frame) decode(b []byte) error {
	if len(b) < fixedSize {
		return errMalformed
	}
	number := binary.BigEndian.Uint64
	f.op, f.id, f.from, f.to, b = op(b[0]), number(b[1:]), number(b[9:]), number(b[17:]), b[fixedSize:]
	for _, text := range f.texts() {
		var n int
		if *text, n = protowire.ConsumeString(b); n < 0 {
			return errMalformed
		}
		b = b[n:]
	}
	f.Body = b
	return nil
}
