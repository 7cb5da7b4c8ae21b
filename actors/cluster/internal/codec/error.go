package codec

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
)

// ErrorType is the name under which an error travels. No concrete type has it.
const ErrorType = "error"

const maxErrorText = 8 << 10

type farError struct {
	Text    string
	Matches []string // the texts of the sentinels in it
	known   []error
}

func (e *farError) Error() string   { return e.Text }
func (e *farError) Unwrap() []error { return e.known }

// EncodeError keeps an error's text, and which of the sentinels it matches.
func EncodeError(err error, sentinels []error) []byte {
	far := farError{Text: fmt.Sprint(err)} // which survives an Error method that panics
	far.Text = far.Text[:min(len(far.Text), maxErrorText)]
	for _, sentinel := range sentinels {
		if errors.Is(err, sentinel) {
			far.Matches = append(far.Matches, sentinel.Error())
		}
	}
	data, _ := json.Marshal(far) // it cannot fail
	return data
}

// DecodeError undoes EncodeError.
func DecodeError(data []byte, sentinels []error) error {
	far := new(farError)
	if err := json.Unmarshal(data, far); err != nil {
		return fmt.Errorf("decode the actor's error: %w", err)
	}
	for _, sentinel := range sentinels {
		if slices.Contains(far.Matches, sentinel.Error()) {
			far.known = append(far.known, sentinel)
		}
	}
	return far
}
