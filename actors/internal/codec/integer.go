package codec

import (
	"reflect"
	"strconv"
)

// isInteger reports whether JSON has a t as a plain signed number. That is the commonest
// answer, and strconv writes and reads it in a fraction of the time that an encoder takes to set up.
func isInteger(t reflect.Type) bool {
	return reflect.Zero(t).CanInt() && !implements(t, encoders...) && !implements(t, decoders...)
}

func formatInteger(v reflect.Value) []byte { return strconv.AppendInt(nil, v.Int(), 10) }

// parseInteger reads only what formatInteger writes, and leaves all else for JSON to judge.
func parseInteger(data []byte, into reflect.Value) bool {
	var canonical [20]byte
	n, _ := strconv.ParseInt(string(data), 10, 64) // checked below
	if string(strconv.AppendInt(canonical[:0], n, 10)) != string(data) || into.OverflowInt(n) {
		return false
	}
	into.SetInt(n)
	return true
}
