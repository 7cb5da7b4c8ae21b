package durable

import (
	"context"
	"fmt"
	"time"

	"github.com/curtain/curtain/actors/durable/storage"
	"github.com/curtain/curtain/phases"
)

// mostCounted keeps the live view cheap, however much is stored.
const mostCounted = 100

// Details counts what the whole group has stored, for the live view.
func (g *Group[K, S, M]) Details(ctx context.Context) ([]phases.Detail, error) {
	c, now := g.core, time.Now().UnixMicro()
	return c.list(ctx, mostCounted, func(ctx context.Context) ([]phases.Detail, error) {
		earliest, err := c.store.Earliest(ctx, c.name)
		if err != nil {
			return nil, err
		}
		due, later := 0, 0
		for shard, first := range earliest {
			if first <= now && due <= mostCounted {
				page, err := c.store.Schedule(ctx, c.name, shard, storage.Entry{Due: -1}, mostCounted+1)
				if err != nil {
					return nil, err
				}
				for _, entry := range page {
					if entry.Due <= now {
						due++
					}
				}
			}
			if later <= mostCounted {
				page, err := c.store.Schedule(ctx, c.name, shard, storage.Entry{Due: now, Key: "\U0010FFFF"}, mostCounted+1)
				if err != nil {
					return nil, err
				}
				later += len(page)
			}
		}
		failures, err := c.store.SetAside(ctx, c.name, 0, mostCounted+1)
		return []phases.Detail{counted("stored messages due", due), counted("reminders to come", later), counted("dead letters", len(failures))}, err
	})
}

func counted(name string, n int) phases.Detail {
	if n > mostCounted {
		return phases.Detail{Name: name, Value: fmt.Sprint("over ", mostCounted)}
	}
	return phases.Detail{Name: name, Value: fmt.Sprint(n)}
}
