//go:build unix

package postgres_test

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/curtain/curtain/actors/durable/postgres"
	"github.com/curtain/curtain/actors/durable/storage"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/internal/testenv"
)

// A droppingConn drops each write for which drop returns true.
type droppingConn struct {
	net.Conn
	drop func(net.Conn) bool
}

func (c droppingConn) Write(p []byte) (int, error) {
	if c.drop(c.Conn) {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

func TestConnectionsThatHaveGoneSilentHoldUpOnlyTheirOwnReads(t *testing.T) {
	const silentReads = 4
	var silence atomic.Bool // the next write is dropped
	silenced := make(chan net.Conn)
	config, err := pgxpool.ParseConfig(testenv.Postgres(t).URL + "&pool_max_conns=16")
	check.NoError(t, err)
	config.ConnConfig.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		return droppingConn{conn, func(conn net.Conn) bool {
			drop := silence.Swap(false)
			if drop {
				silenced <- conn
			}
			return drop
		}}, err
	}
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	check.NoError(t, err)
	defer pool.Close()
	store := postgres.New(pool)
	check.NoError(t, store.Init(t.Context()))
	load := func(ctx context.Context) error {
		_, err := store.Load(ctx, storage.Address{Group: "g", Key: "k"}, 1)
		return err
	}

	var stuck sync.WaitGroup
	defer stuck.Wait()
	patience, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for range silentReads {
		silence.Store(true)
		stuck.Go(func() { _ = load(t.Context()) }) // it ends when its connection is closed
		defer (<-silenced).Close()
		check.NoError(t, load(patience))
	}
}
