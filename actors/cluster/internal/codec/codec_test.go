package codec_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/actors/cluster/internal/codec"
)

type (
	tree struct {
		Name     string
		Children []*tree
	}
	withReply struct {
		N     int
		Reply actors.Reply[int]
	}
	embedsReply struct {
		N int
		actors.Reply[int]
	}
	explosive struct{}
)

func (*explosive) MarshalJSON() ([]byte, error) { panic("on the way out") }
func (*explosive) UnmarshalJSON([]byte) error   { panic("on the way in") }

func TestValuesArriveAsTheyWereSent(t *testing.T) {
	for replies, values := range [][]any{
		{
			uint64(math.MaxUint64), "\ufffd and \\ufffd", []byte{0xff}, map[int]string{1: "a"},
			time.Unix(1, 2).UTC(), netip.MustParseAddr("::1"), &tree{"root", []*tree{{Name: "leaf"}}},
		},
		{withReply{N: 1}, &withReply{N: 1}, embedsReply{N: 1}, actors.Reply[int]{}},
	} {
		for _, sent := range values {
			set, err := codec.NewSet(reflect.TypeOf(sent))
			name, data, encoding := set.Encode(sent)
			bound := 0
			got, decoding := set.Decode(name, data, func(any) { bound++ })
			if err := errors.Join(err, encoding, decoding); err != nil || !reflect.DeepEqual(got, sent) || bound != replies {
				t.Errorf("%#v came as %#v, with %d replies: %v", sent, got, bound, err)
			}
		}
	}
}

func TestWhatWouldNotArriveAsItWasSentIsRefused(t *testing.T) {
	for want, value := range map[string]any{
		"not exported":         struct{ n int }{1},
		"interface {} cannot":  struct{ V any }{1},
		"error cannot":         map[string][]error{},
		"func() cannot":        struct{ F func() }{},
		"NaN":                  math.NaN(),
		"UTF-8":                []string{"\\\xff"},
		"one Reply":            struct{ A, B actors.Reply[int] }{},
		"field Reply of":       []withReply{},
		"inside another value": []actors.Reply[int]{},
		"on the way out":       explosive{},
		"limit of 1 MiB":       strings.Repeat("x", codec.MaxSize),
	} {
		if _, _, err := codec.Encode(value); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%T: got %v, want %q in it", value, err, want)
		}
	}
}

func TestAnotherAskersReplyIsRefused(t *testing.T) {
	var refusal error
	ctx, cancel := context.WithCancel(t.Context())
	unstarted := actors.New(func() actors.Actor[withReply] { return nil })
	_, _ = actors.Ask(ctx, unstarted, func(r actors.Reply[int]) withReply {
		defer cancel()
		_, _, refusal = codec.Encode(withReply{Reply: r})
		return withReply{}
	})
	if refusal == nil {
		t.Error("it was encoded, and its asker would wait in vain")
	}
}

func TestASetDecodesOnlyItsOwnTypes(t *testing.T) {
	set, err := codec.NewSet(reflect.TypeFor[json.Marshaler]())
	if err := errors.Join(err, set.Add(reflect.TypeFor[*explosive]())); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{"*explosive": "on the way in", "tree": "expected", "google.protobuf.Any": "expected"} {
		if _, err := set.Decode(name, []byte("{}"), nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestAKeyHasOneSpelling(t *testing.T) {
	if text, err := codec.EncodeKey(time.Second); text != "1000000000" || err != nil {
		t.Errorf("got %q, %v", text, err)
	}
	for _, text := range []string{"01", "+1", "", "4294967297"} {
		if key, err := codec.DecodeKey[int32](text); err == nil {
			t.Errorf("%q was taken for %d", text, key)
		}
	}
}

func ExampleEncodeError() {
	known := []error{io.EOF}
	err := codec.DecodeError(codec.EncodeError(fmt.Errorf("read: %w", io.EOF), known), known)
	fmt.Println(err, errors.Is(err, io.EOF))
	// Output: read: EOF true
}
