package codec

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// ErrorType is the name under which an error is encoded. No concrete type has it.
const ErrorType = "error"

const maxErrorText = 8 << 10

// A decodedError is what is left of an error that was stored or sent.
type decodedError struct {
	Text    string
	Matches []string `json:",omitempty"` // the texts of the sentinels in it
	known   []error
}

func (e *decodedError) Error() string   { return e.Text }
func (e *decodedError) Unwrap() []error { return e.known }

// ErrorText returns an error's text, cut to 8 KiB and fit for a database's text column.
func ErrorText(err error) string {
	text := fmt.Sprint(err) // which survives an Error method that panics
	text = strings.ReplaceAll(text[:min(len(text), maxErrorText)], "\x00", "\ufffd")
	return strings.ToValidUTF8(text, "\ufffd")
}

// EncodeError keeps an error's text, and which of the sentinels it matches.
func EncodeError(err error, sentinels []error) Value {
	e := decodedError{Text: ErrorText(err)}
	for _, sentinel := range sentinels {
		if errors.Is(err, sentinel) {
			e.Matches = append(e.Matches, sentinel.Error())
		}
	}
	data, _ := json.Marshal(e, jsontext.AllowInvalidUTF8(true)) // strings alone cannot fail
	return Value{ErrorType, data}
}

// DecodeError undoes [EncodeError].
func DecodeError(v Value, sentinels []error) error {
	e := new(decodedError)
	if err := json.Unmarshal(v.Data, e); err != nil {
		return fmt.Errorf("decode the actor's error: %w", err)
	}
	for _, sentinel := range sentinels {
		if slices.Contains(e.Matches, sentinel.Error()) {
			e.known = append(e.known, sentinel)
		}
	}
	return e
}
