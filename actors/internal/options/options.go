// Package options holds what an actors.Option sets, so that the packages
// beneath actors can read the options that they are given.
package options

import (
	"errors"
	"time"

	"github.com/curtain/curtain/internal/engine"
	"github.com/curtain/curtain/phases"
)

// Values are an actor's settings. They never change once the actor exists.
type Values struct {
	Capacity    int32
	Overflow    engine.Overflow
	Policy      *phases.Policy // nil if none was given
	IdleTimeout time.Duration  // zero for none
	AskTimeout  time.Duration  // zero for none
	Restricted  error          // if set, After, Every, Pipe, Become and Watch fail with it
	DeepStack   bool           // its handler encodes or decodes: see [engine.DeepStack]
	Err         error          // what is wrong with the options; the actor's start reports it
}

// Apply returns base with the options applied.
func Apply[Option ~func(*Values)](base Values, opts []Option) Values {
	for _, opt := range opts {
		if opt == nil {
			base.Err = errors.Join(base.Err, errors.New("an option is nil"))
		} else {
			opt(&base)
		}
	}
	return base
}
