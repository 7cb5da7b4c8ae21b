package pause

import (
	"context"

	"github.com/curtain/curtain/phases"
)

// A Holder is a *runtime.Runtime, as that which sets a hold sees it.
type Holder interface {
	Hold(ctx context.Context, reason string, opts ...Option) error
	Release(ctx context.Context, reason string) error
	Holds() []Hold
	State() phases.State
	Flush(ctx context.Context) error
}
