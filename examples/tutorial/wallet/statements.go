package wallet

import (
	"context"
	"fmt"
	"io"
	"log"
	"time"

	"github.com/curtain/curtain/pause/schedule"
	"github.com/curtain/curtain/runtime"
)

// Statements returns a component that writes out every balance at 03:00 UTC.
func (ws *Wallets) Statements(out io.Writer) runtime.Component {
	return runtime.Func(schedule.Cron("0 3 * * *", time.UTC, func(ctx context.Context) error {
		if err := ws.writeStatements(ctx, out); err != nil {
			log.Print("statements: ", err) // to return the error would close the service
		}
		return nil
	}))
}

func (ws *Wallets) writeStatements(ctx context.Context, out io.Writer) error {
	for cursor := ""; ; {
		owners, next, err := ws.Keys(ctx, cursor, 100)
		if err != nil {
			return err
		}
		for _, owner := range owners {
			balance, err := ws.Balance(ctx, owner)
			if err != nil {
				return err
			}
			fmt.Fprintf(out, "%q has %d\n", owner, balance)
		}
		cursor = next
		if cursor == "" {
			return nil
		}
	}
}
