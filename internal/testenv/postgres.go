//go:build unix

package testenv

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

// A Database is a PostgreSQL server on loopback, with data of its own. Its
// programs come from the PATH; Debian keeps them in /usr/lib/postgresql/*/bin.
type Database struct {
	URL string

	dir, port string
	server    *exec.Cmd
	exited    chan struct{}
}

// Postgres starts a server, which is closed when the test ends.
func Postgres(t testing.TB) *Database {
	t.Helper()
	Program(t, "initdb")
	db, err := NewDatabase()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := db.Close(); err != nil {
			t.Error(err)
		}
	})
	return db
}

// nobody is the user for whom root runs the server, which refuses to run as root.
const nobody = 65534

// NewDatabase starts a server, which the caller must close.
func NewDatabase() (*Database, error) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	defer free.Close()
	db := &Database{URL: "postgres://postgres@" + free.Addr().String() + "/postgres?sslmode=disable"}
	db.port = fmt.Sprint(free.Addr().(*net.TCPAddr).Port)
	if db.dir, err = os.MkdirTemp("", "postgres"); err != nil {
		return nil, err
	}
	if os.Geteuid() == 0 {
		err = os.Chown(db.dir, nobody, nobody)
	}
	if out, failure := db.command("initdb", "--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync").CombinedOutput(); failure != nil {
		err = errors.Join(err, fmt.Errorf("initdb: %w\n%s", failure, out))
	}
	if err = errors.Join(err, free.Close()); err == nil {
		err = db.Start()
	}
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

// command prepares one of PostgreSQL's programs to work on this database.
func (db *Database) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir = db.dir
	cmd.Env = append(cmd.Environ(), "PGDATA="+filepath.Join(db.dir, "data"), "PGHOST=127.0.0.1", "PGPORT="+db.port, "PGUSER=postgres")
	if os.Geteuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	return cmd
}

// Start starts a server that has been stopped, and waits until the server accepts connections.
func (db *Database) Start() error {
	var log bytes.Buffer
	server := db.command("postgres", "-c", "listen_addresses=127.0.0.1", "-c", "unix_socket_directories=")
	exited := make(chan struct{})
	server.Stdout, server.Stderr = &log, &log
	if err := server.Start(); err != nil {
		return err
	}
	db.server, db.exited = server, exited
	go func() {
		defer close(exited)
		_ = server.Wait() // only a signal ends the server
	}()
	for db.command("pg_isready", "--quiet").Run() != nil {
		select {
		case <-exited:
			return fmt.Errorf("postgres did not start:\n%s", &log)
		case <-time.After(20 * time.Millisecond):
		}
	}
	return nil
}

// Stop ends the server in order, without waiting for its clients.
func (db *Database) Stop() { db.signal(syscall.SIGINT) }

// Crash ends the server at once, so that its next start has to recover from the log.
func (db *Database) Crash() { db.signal(syscall.SIGQUIT) }

// signal sends the server a signal, and waits for the server to exit.
func (db *Database) signal(s os.Signal) {
	if db.server != nil {
		_ = db.server.Process.Signal(s) // the server may have ended already
		<-db.exited
	}
}

// Close ends the server, and removes its data.
func (db *Database) Close() error {
	db.Crash()
	return os.RemoveAll(db.dir)
}
