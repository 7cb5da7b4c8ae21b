package mesh

import (
	"encoding/binary"
	"errors"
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
	from, to string
	Message
}

func (f *frame) texts() [7]*string {
	return [...]*string{&f.from, &f.to, &f.Kind, &f.Key, &f.Type, &f.TraceParent, &f.TraceState}
}

// encode gives the op, the id, each text after its length, and the body.
func (f *frame) encode() []byte {
	size := 1 + binary.MaxVarintLen64 + len(f.Body)
	for _, text := range f.texts() {
		size += 2 + len(*text)
	}
	b := binary.AppendUvarint(append(make([]byte, 0, size), byte(f.op)), f.id)
	for _, text := range f.texts() {
		b = append(binary.AppendUvarint(b, uint64(len(*text))), *text...)
	}
	return append(b, f.Body...)
}

var errMalformed = errors.New("malformed frame")

func (f *frame) decode(b []byte) error {
	if len(b) == 0 {
		return errMalformed
	}
	id, n := binary.Uvarint(b[1:])
	if n <= 0 {
		return errMalformed
	}
	f.op, f.id, b = op(b[0]), id, b[1+n:]
	for _, text := range f.texts() {
		size, n := binary.Uvarint(b)
		if n <= 0 || size > uint64(len(b)-n) {
			return errMalformed
		}
		end := n + int(size)
		*text, b = string(b[n:end]), b[end:]
	}
	f.Body = b
	return nil
}
