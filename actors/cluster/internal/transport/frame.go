// Package transport carries calls between nodes, over gRPC.
//
// A caller has one stream to each node that it calls, a [Link], and the answers
// come back on it. Each of gRPC's messages is a batch of all the frames that
// were waiting. The transport repeats nothing, and keeps no order between calls
// that are in flight together.
package transport

import (
	"context"
	"encoding/binary"
	"errors"
	"time"

	"google.golang.org/grpc"
)

// A Kind is what a call asks for.
type Kind uint8

// The kinds of call.
const (
	Tell    Kind = iota + 1
	TryTell      // a Tell that does not wait for room
	Ask
	Wake    // a message has been stored for the key; it gets no answer
	abandon // no one waits any more for the answer to the call with this ID
)

// A Call is a message for one key.
type Call struct {
	Kind       Kind
	Group, Key string
	Token      int64             // of the holder that the caller takes the node to be
	Headers    map[string]string // the trace, and whatever else comes from the caller's context
	Type       string
	Body       []byte

	// Deadline, if not zero, is when the caller gives up. It stays on the
	// caller's side, and spares most asks a context and a timer of their own.
	Deadline time.Time
}

// Bound returns a context that also ends at the call's deadline.
func (c *Call) Bound(ctx context.Context) (context.Context, context.CancelFunc) {
	if c.Deadline.IsZero() {
		return context.WithCancel(ctx)
	}
	return context.WithDeadline(ctx, c.Deadline)
}

// A Status is how a call went.
type Status uint8

// The statuses. With all but Done, the answer's body is an error or empty.
const (
	Done    Status = iota + 1
	Failed         // the error is the actor's or its mailbox's
	Unknown        // the call may have been handled, or may yet be

	// The rest say that the call was not handled, and never will be.
	Refused // and sending it again is for the caller's caller to decide
	Passed  // the key has gone on to the shard's next holder
	Later   // the node cannot take it now
	Busy    // the mailbox is still full
	goodbye // the stream ends, and this is true of every call that has had no answer
)

// An Answer is the outcome of a call.
type Answer struct {
	Status Status
	Type   string
	Body   []byte
	Err    error // why there was no answer, if this one was made on the caller's side
}

// Limits on size, in bytes.
const (
	// batchSize is the size past which a batch takes no further frame.
	batchSize = 256 << 10
	// maxBatch leaves room for the largest frame, which has a body of 1 MiB, at the end of a batch.
	maxBatch = 2 << 20
	// window is how much gRPC lets a stream have in flight.
	window = 4 << 20
)

const (
	serviceName = "curtain.cluster.v2.Node" // a change to the frames needs a new name
	method      = "/" + serviceName + "/Calls"

	clusterHeader  = "curtain-cluster"
	callbackHeader = "curtain-call-back"
)

var callsStream = grpc.StreamDesc{StreamName: "Calls", ClientStreams: true, ServerStreams: true}

func appendText[T string | []byte](b []byte, text T) []byte {
	return append(binary.AppendUvarint(b, uint64(len(text))), text...)
}

func (c *Call) append(b []byte, id uint64) []byte {
	b = binary.AppendUvarint(binary.AppendUvarint(b, id), uint64(c.Kind))
	b = binary.AppendUvarint(appendText(appendText(b, c.Group), c.Key), uint64(c.Token))
	b = binary.AppendUvarint(b, uint64(len(c.Headers)))
	for name, value := range c.Headers {
		b = appendText(appendText(b, name), value)
	}
	return appendText(appendText(b, c.Type), c.Body)
}

func (a *Answer) append(b []byte, id uint64) []byte {
	b = binary.AppendUvarint(binary.AppendUvarint(b, id), uint64(a.Status))
	return appendText(appendText(b, a.Type), a.Body)
}

var errMalformed = errors.New("a malformed frame")

// A reader takes frames from a stream's batches. After an error it gives zeros.
type reader struct {
	rest []byte
	err  error
	// Most frames name the same group and type as the last, so those strings are shared.
	group, typ string
}

func (r *reader) more() bool { return len(r.rest) > 0 }

func (r *reader) fail() { r.rest, r.err = nil, errMalformed }

func (r *reader) number(most uint64) uint64 {
	n, size := binary.Uvarint(r.rest)
	if size <= 0 || n > most {
		r.fail()
		return 0
	}
	r.rest = r.rest[size:]
	return n
}

func (r *reader) bytes() []byte {
	n := r.number(maxBatch)
	if n > uint64(len(r.rest)) {
		r.fail()
		return nil
	}
	b := r.rest[:n:n]
	r.rest = r.rest[n:]
	return b
}

func (r *reader) shared(last *string) string {
	if b := r.bytes(); string(b) != *last {
		*last = string(b)
	}
	return *last
}

func (r *reader) call() (id uint64, c Call) {
	const maxInt64, maxHeaderCount = 1<<63 - 1, 16
	id, c.Kind = r.number(maxInt64), Kind(r.number(uint64(abandon)))
	c.Group, c.Key, c.Token = r.shared(&r.group), string(r.bytes()), int64(r.number(maxInt64))
	if n := r.number(maxHeaderCount); n > 0 {
		c.Headers = make(map[string]string, n)
		for range n {
			name := string(r.bytes())
			c.Headers[name] = string(r.bytes())
		}
	}
	c.Type, c.Body = r.shared(&r.typ), r.bytes()
	if c.Kind == 0 {
		r.fail()
	}
	return id, c
}

func (r *reader) answer() (id uint64, a Answer) {
	id, a.Status = r.number(1<<63-1), Status(r.number(uint64(goodbye)))
	a.Type, a.Body = r.shared(&r.typ), r.bytes()
	if a.Status == 0 {
		r.fail()
	}
	return id, a
}
