package codec_test

import (
	"encoding/json/v2"
	"math"
	"testing"

	"github.com/curtain/curtain/actors/internal/codec"
	"github.com/curtain/curtain/internal/check"
)

func TestAnIntegerIsWrittenAsJSONWritesIt(t *testing.T) {
	for _, n := range []int64{0, 1, -1, 1 << 53, math.MaxInt64, math.MinInt64} {
		got, err := codec.Marshal(&n)
		want, jsonErr := json.Marshal(n)
		check.NoError(t, err, jsonErr)
		if string(got) != string(want) {
			t.Errorf("%d was written as %s, want %s", n, got, want)
		}
	}
}

func TestAnIntegerIsReadOrRefusedAsJSONWould(t *testing.T) {
	for _, text := range []string{
		"0", "-128", "127", "128", "-129", "-0", "+1", "01", " 1", "1\n", "1.0", "1e2", "1_0", "0x1", `"1"`, "null", "", "99999999999999999999",
	} {
		var got, want int8
		err, jsonErr := codec.Unmarshal([]byte(text), &got), json.Unmarshal([]byte(text), &want)
		if got != want || (err == nil) != (jsonErr == nil) {
			t.Errorf("%q was read as %d (%v), want %d (%v)", text, got, err, want, jsonErr)
		}
	}
}

// A switchState is an integer with an encoding of its own.
type switchState int

func (s switchState) MarshalText() ([]byte, error) { return []byte([]string{"off", "on"}[s]), nil }

func (s *switchState) UnmarshalText(text []byte) error {
	*s = map[string]switchState{"off": 0, "on": 1}[string(text)]
	return nil
}

func TestAnIntegerKeepsAnEncodingOfItsOwn(t *testing.T) {
	data, err := codec.Marshal(new(switchState(1)))
	check.NoError(t, err)
	if got := roundTrip(t, switchState(1)); string(data) != `"on"` || got != 1 {
		t.Errorf("it was written as %s, and came back as %d", data, got)
	}
}

func TestAnAnswerThatFailsToDecodeIsLeftZero(t *testing.T) {
	var got money
	err := codec.Decode(codec.Value{Type: "money", Data: []byte(`{"Cents":1,"Tax":2}`)}, &got)
	if wantError(t, err, "Tax"); got != (money{}) {
		t.Errorf("the answer is %+v", got)
	}
}
