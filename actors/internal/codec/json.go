package codec

import (
	jsonv1 "encoding/json"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"reflect"
	"time"

	"google.golang.org/protobuf/proto"
)

var strict = json.JoinOptions(
	json.RejectUnknownMembers(true),
	json.OmitZeroStructFields(true),
	json.Deterministic(true),
	json.FormatNilMapAsNull(true),
	json.FormatNilSliceAsNull(true),
	jsonv1.FormatDurationAsNano(true),
	jsonv1.OmitEmptyWithLegacySemantics(true), // which keeps a pointer to an empty value
)

// options returns the options for the type that was checked. A function of our
// own slows every field, so a type gets only those that it needs.
func (c *checker) options() json.Options {
	options := strict
	var own []*json.Marshalers
	if c.hasProto {
		own = append(own, json.MarshalToFunc(writeProto))
		options = json.JoinOptions(options, json.WithUnmarshalers(json.UnmarshalFromFunc(readProto)))
	}
	if c.hasTime {
		own = append(own, json.MarshalToFunc(writeTime))
	}
	if len(c.layouts) > 0 {
		own = append(own, json.MarshalToFunc(c.writeStruct))
	}
	if own == nil {
		return options
	}
	return json.JoinOptions(options, json.WithMarshalers(json.JoinMarshalers(own...)))
}

// writeProto writes a protobuf message inside a JSON value as its bytes.
func writeProto(enc *jsontext.Encoder, m proto.Message) error {
	data, err := marshalProto(m)
	if err != nil {
		return err
	}
	return json.MarshalEncode(enc, data)
}

func readProto(dec *jsontext.Decoder, m proto.Message) error {
	var data []byte
	if err := json.UnmarshalDecode(dec, &data); err != nil {
		return err
	}
	return unmarshalProto(data, m)
}

// writeTime writes a time in UTC if its offset has seconds, as historical ones
// do. RFC 3339 would drop those, and so move the instant.
func writeTime(enc *jsontext.Encoder, t *time.Time) error {
	if _, offset := t.Zone(); offset%60 == 0 {
		return errors.ErrUnsupported // which asks for the usual encoding
	}
	return json.MarshalEncode(enc, t.UTC())
}

// writeStruct leaves out only the fields that are truly zero. The library would
// trust an IsZero method, and so drop the currency from a sum of no euros.
func (c *checker) writeStruct(enc *jsontext.Encoder, pointer any) error {
	v := reflect.ValueOf(pointer).Elem()
	fields, ok := c.layouts[v.Type()]
	if !ok {
		return errors.ErrUnsupported
	}
	if err := enc.WriteToken(jsontext.BeginObject); err != nil {
		return err
	}
	for _, f := range fields {
		value := v.FieldByIndex(f.index)
		if value.IsZero() {
			continue
		}
		if err := enc.WriteToken(jsontext.String(f.name)); err != nil {
			return err
		}
		if err := json.MarshalEncode(enc, value.Addr().Interface(), json.StringifyNumbers(f.quoted)); err != nil {
			return err
		}
	}
	return enc.WriteToken(jsontext.EndObject)
}
