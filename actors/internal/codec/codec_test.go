package codec_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"math/big"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/actors/internal/codec"
	"github.com/curtain/curtain/actors/internal/proxy"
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
	money struct {
		Cents    int
		Currency string
	}
	invoice struct {
		Order
		Total money
		Tip   *money
		Count int64 `json:"count,string"`
	}
	Order      struct{ ID int }
	Customer   struct{ ID int }
	panicky    struct{}
	encodeOnly int
	renamed    struct{ N int }
)

func (m money) IsZero() bool                    { return m.Cents == 0 }
func (*panicky) MarshalJSON() ([]byte, error)   { panic("while encoding") }
func (*panicky) UnmarshalJSON([]byte) error     { panic("while decoding") }
func (encodeOnly) MarshalText() ([]byte, error) { return []byte("one"), nil }
func (renamed) MessageName() string             { return "original" }

// wantError checks that err is an error whose text contains want.
func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got the error %v, want %q in it", err, want)
	}
}

// roundTrip encodes a value, and decodes it as the same type.
func roundTrip[T any](t *testing.T, sent T) (got T) {
	t.Helper()
	v, err := codec.Encode(sent)
	if err := errors.Join(err, codec.Decode(v, &got)); err != nil {
		t.Fatal(err)
	}
	return got
}

func TestValuesArriveAsTheyWereSent(t *testing.T) {
	type optional struct {
		Text *string `json:",omitempty"`
	}
	for _, sent := range []any{
		uint64(math.MaxUint64), "\ufffd and \\ufffd and \x00", []byte{0xff}, [2]byte{1, 2}, map[int]string{1: "a"},
		[]int{}, []int(nil), map[string]int{}, (*tree)(nil), time.Minute, time.Unix(1, 2).UTC(),
		netip.MustParseAddr("::1"), big.NewInt(7), &tree{"root", []*tree{{Name: "leaf"}}}, optional{new("")},
		[]invoice{{Order{1}, money{0, "EUR"}, &money{}, 3}, {}},
	} {
		got := reflect.New(reflect.TypeOf(sent))
		v, err := codec.Encode(sent)
		if err := errors.Join(err, codec.Decode(v, got.Interface())); err != nil || !reflect.DeepEqual(got.Elem().Interface(), sent) {
			t.Errorf("%#v came as %#v, by way of %s: %v", sent, got.Elem(), v.Data, err)
		}
	}
}

func TestATimeKeepsItsInstantWhateverItsOffset(t *testing.T) {
	sent := time.Date(1880, 1, 1, 0, 0, 0, 0, time.FixedZone("LMT", 3208))
	if got := roundTrip(t, sent); !got.Equal(sent) {
		t.Errorf("%v came as %v", sent, got)
	}
}

func TestTheEncodingIsFixed(t *testing.T) {
	for want, value := range map[string]any{
		`tree {"Name":"a"}`:            &tree{Name: "a"},
		`map[string]int {"a":1,"b":0}`: map[string]int{"b": 0, "a": 1},
		`Duration 1000`:                time.Microsecond,
		`[]uint8 "/w=="`:               []byte{0xff},
		`original {}`:                  renamed{},
		`invoice {"ID":1,"Total":{"Currency":"EUR"},"count":"3"}`: invoice{Order{1}, money{0, "EUR"}, nil, 3},
		"google.protobuf.StringValue \n\x01a":                     wrapperspb.String("a"),
	} {
		if v, err := codec.Encode(value); err != nil || v.Type+" "+string(v.Data) != want {
			t.Errorf("got %s %s, %v, want %s", v.Type, v.Data, err, want)
		}
	}
	if got := []int{codec.Shard(""), codec.Shard("a"), codec.Shard("abc")}; !reflect.DeepEqual(got, []int{0x99, 0x5b, 0x99}) {
		t.Errorf("the shards are %x", got)
	}
}

func TestWhatWouldNotArriveWholeIsRefused(t *testing.T) {
	type (
		stamped struct {
			time.Time
			Note string
		}
		ambiguous struct {
			Order
			Customer
		}
		shadowed struct {
			Order
			ID string
		}
		besideProto struct {
			*wrapperspb.StringValue
			Note string
		}
	)
	cycle := &tree{}
	cycle.Children = []*tree{cycle}
	for _, c := range []struct {
		value any
		want  string
	}{
		{struct{ n int }{1}, "field n of"},
		{struct{ V any }{1}, "interface {} cannot"},
		{map[string][]error{}, "error cannot"},
		{map[Order]int{}, "map's key"},
		{struct{ F func() }{}, "func() cannot"},
		{stamped{}, "field Time of"},
		{ambiguous{}, "two fields named ID"},
		{shadowed{}, "two fields named ID"},
		{besideProto{}, "field StringValue of"},
		{struct{ *Order }{}, "field Order of"},
		{encodeOnly(1), "no method to decode"},
		{struct{ Ratio float64 }{math.NaN()}, "Ratio"},
		{tree{Name: "\xff"}, `UTF-8 within "/Name"`},
		{wrapperspb.String("\xff"), "UTF-8"},
		{struct{ A, B actors.Reply[int] }{}, "field B of"},
		{[]withReply{}, "one Reply"},
		{[]actors.Reply[int]{}, "one Reply"},
		{panicky{}, "while encoding"},
		{cycle, "cycle"},
		{strings.Repeat("x", codec.MaxSize), "limit of 1 MiB"},
	} {
		_, err := codec.Encode(c.value)
		wantError(t, err, c.want)
	}
}

func TestAFieldThatTheReaderLacksIsRefusedOnceItIsUsed(t *testing.T) {
	type newer struct {
		Amount int
		DryRun bool
	}
	var older struct{ Amount int }
	unused, _ := codec.Marshal(&newer{Amount: 100})
	if err := codec.Unmarshal(unused, &older); err != nil || older.Amount != 100 {
		t.Errorf("got %v, %v", older, err)
	}
	used, _ := codec.Marshal(&newer{Amount: 100, DryRun: true})
	wantError(t, codec.Unmarshal(used, &older), "DryRun")
}

func TestARetiredFieldIsDropped(t *testing.T) {
	var account struct {
		Balance int
		Fax     codec.Retired
	}
	err := codec.Unmarshal([]byte(`{"Balance":1,"Fax":{"Number":"555"}}`), &account)
	if data, _ := codec.Marshal(&account); err != nil || string(data) != `{"Balance":1}` {
		t.Errorf("got %s, %v", data, err)
	}
}

// withUnknownField gives a protobuf a field that its type does not declare.
func withUnknownField[M proto.Message](m M, number protowire.Number) M {
	m.ProtoReflect().SetUnknown(protowire.AppendVarint(protowire.AppendTag(nil, number, protowire.VarintType), 1))
	return m
}

func TestAProtobufsUnknownFieldIsRefusedUnlessItIsReserved(t *testing.T) {
	list := &structpb.ListValue{Values: []*structpb.Value{withUnknownField(structpb.NewBoolValue(true), 99)}}
	nested := &structpb.Struct{Fields: map[string]*structpb.Value{"a": structpb.NewListValue(list)}}
	data, _ := codec.Marshal(nested)
	wantError(t, codec.Unmarshal(data, new(structpb.Struct)), "no field number 99")

	const reserved = 38
	if got := roundTrip(t, withUnknownField(new(descriptorpb.FileOptions), reserved)); proto.Size(got) != 0 {
		t.Errorf("the reserved field was kept: %v", got)
	}
}

func TestAProtobufArrivesInsideAStructAndAsAnInterface(t *testing.T) {
	type parcel struct{ Full, Empty, Absent *wrapperspb.StringValue }
	got := roundTrip(t, parcel{Full: wrapperspb.String("a"), Empty: wrapperspb.String("")})
	if got.Full.GetValue() != "a" || got.Empty == nil || got.Absent != nil {
		t.Errorf("got %v", got)
	}
	if got := roundTrip[proto.Message](t, wrapperspb.Bool(true)); !proto.Equal(got, wrapperspb.Bool(true)) {
		t.Errorf("got %v", got)
	}
}

// wantReplyBound encodes a message, and decodes it as an ask. It checks that the decoded
// Reply answers the ask, and that a Reply is never part of the encoding. replyOf finds the
// Reply in a message.
func wantReplyBound[M any](t *testing.T, msg M, replyOf func(*M) *actors.Reply[int]) {
	t.Helper()
	var answer any
	receiver := proxy.NewCall()
	receiver.OnAnswer = func(value any, _ error) { answer = value }
	set, err := codec.NewSet[M]()
	v, encoding := set.Encode(msg)
	got, decoding := set.Decode(v, receiver)
	if err := errors.Join(err, encoding, decoding); err != nil {
		t.Fatal(err)
	}
	_, err = set.Encode(got)
	wantError(t, err, "another's Reply")
	if replyOf(&got).Send(7); answer != 7 {
		t.Errorf("%T: the answer is %v", msg, answer)
	}
	answered := *replyOf(&got)
	if again, err := set.Encode(got); err != nil || !bytes.Equal(again.Data, v.Data) || *replyOf(&got) != answered {
		t.Errorf("%T, once answered: the message is encoded as %s, or was changed: %v", msg, again.Data, err)
	}
}

func TestAReplyIsBoundOnArrivalAndNeverTravels(t *testing.T) {
	wantReplyBound(t, withReply{N: 1}, func(m *withReply) *actors.Reply[int] { return &m.Reply })
	wantReplyBound(t, &withReply{N: 1}, func(m **withReply) *actors.Reply[int] { return &(*m).Reply })
	wantReplyBound(t, actors.Reply[int]{}, func(m *actors.Reply[int]) *actors.Reply[int] { return m })
}

func TestASetTakesOnlyItsOwnTypes(t *testing.T) {
	set, err := codec.NewSet[json.Marshaler]()
	if err := errors.Join(err, set.Add(&panicky{})); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{"panicky": "while decoding", "tree": "expected", "google.protobuf.Any": "expected"} {
		_, err := set.Decode(codec.Value{Type: name, Data: []byte("{}")}, nil)
		wantError(t, err, want)
	}
	_, err = set.Encode(time.Now())
	wantError(t, err, "Carries time.Time")
	_, err = set.Encode(nil)
	wantError(t, err, "nil")

	anything, _ := codec.NewSet[any]()
	wantError(t, anything.Add(tree{}, &tree{}), "one name")
}

func TestAMessageMayBeAPointerTypeWithAName(t *testing.T) {
	type orderRef *Order
	set, err := codec.NewSet[orderRef]()
	encoded, encodeErr := set.Encode(&Order{ID: 7})
	got, decodeErr := set.Decode(encoded, nil)
	if err := errors.Join(err, encodeErr, decodeErr); err != nil || got.ID != 7 {
		t.Errorf("got %v, %v", got, err)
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
