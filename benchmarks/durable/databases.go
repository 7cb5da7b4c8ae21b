//go:build unix

package main

import (
	"context"
	"database/sql"
	"errors"
	"os"
	"path/filepath"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/curtain/curtain/actors/durable"
	"github.com/curtain/curtain/actors/durable/postgres"
	"github.com/curtain/curtain/actors/durable/sqlite"
	"github.com/curtain/curtain/internal/testenv"
)

// The statements of the actors that are written by hand.
const (
	createRow = "INSERT INTO accounts VALUES ($1, 0, NULL)"
	updateRow = "UPDATE accounts SET state = $1, version = version + 1 WHERE key = $2 AND version = $3"

	// The service that is written by hand has no actors, and leaves the adding to the database.
	createBalances = "CREATE TABLE balances (key integer PRIMARY KEY, balance integer)"
	depositRow     = "INSERT INTO balances VALUES ($1, 1) ON CONFLICT (key) DO UPDATE SET balance = balances.balance + 1 RETURNING balance"
)

var errConflict = errors.New("the version has changed")

// A database has a durable store, and a table for the actors that are written by hand.
type database struct {
	store   durable.Store
	create  func(ctx context.Context, key string) error
	update  func(ctx context.Context, state []byte, key string, version int) error
	deposit func(ctx context.Context, key int) (balance int, err error)
	close   func() error

	// dropConnections closes idle connections that keep the contexts of their last
	// statements, and with those contexts the actors of a closed runtime.
	dropConnections func()
}

func openSQLite(ctx context.Context) (*database, error) {
	dir, err := os.MkdirTemp("", "durable")
	if err != nil {
		return nil, err
	}
	db, err := sql.Open("sqlite", filepath.Join(dir, "by-hand.db")+"?_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)&_pragma=fullfsync(1)")
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1) // so that writers queue, and do not sleep on SQLite's lock
	if _, err := db.ExecContext(ctx, "CREATE TABLE accounts (key text PRIMARY KEY, version integer, state blob); "+createBalances); err != nil {
		return nil, err
	}
	deposit, err := db.PrepareContext(ctx, depositRow)
	if err != nil {
		return nil, err
	}
	update, err := db.PrepareContext(ctx, updateRow)
	store := sqlite.New(filepath.Join(dir, "durable.db"))
	return &database{
		store: store,
		create: func(_ context.Context, key string) error {
			_, err := db.Exec(createRow, key)
			return err
		},
		update: func(_ context.Context, state []byte, key string, version int) error {
			result, err := update.Exec(state, key, version)
			if err != nil {
				return err
			}
			if rows, _ := result.RowsAffected(); rows != 1 {
				return errConflict
			}
			return nil
		},
		deposit: func(_ context.Context, key int) (balance int, err error) {
			err = deposit.QueryRow(key).Scan(&balance)
			return balance, err
		},
		close:           func() error { return errors.Join(db.Close(), store.Destroy(ctx), os.RemoveAll(dir)) },
		dropConnections: func() {},
	}, err
}

func openPostgres(ctx context.Context) (*database, error) {
	server, err := testenv.NewDatabase()
	if err != nil {
		return nil, err
	}
	pool, err := pgxpool.New(ctx, server.URL+"&pool_max_conns=10")
	if err == nil {
		_, err = pool.Exec(ctx, `CREATE TABLE accounts (key text COLLATE "C" PRIMARY KEY, version bigint, state bytea); `+createBalances)
	}
	if err != nil {
		return nil, errors.Join(err, server.Close())
	}
	return &database{
		store: postgres.New(pool),
		create: func(ctx context.Context, key string) error {
			_, err := pool.Exec(ctx, createRow, key)
			return err
		},
		update: func(ctx context.Context, state []byte, key string, version int) error {
			tag, err := pool.Exec(ctx, updateRow, state, key, version)
			if err == nil && tag.RowsAffected() != 1 {
				return errConflict
			}
			return err
		},
		deposit: func(ctx context.Context, key int) (balance int, err error) {
			err = pool.QueryRow(ctx, depositRow, key).Scan(&balance)
			return balance, err
		},
		close:           func() error { pool.Close(); return server.Close() },
		dropConnections: pool.Reset,
	}, nil
}
