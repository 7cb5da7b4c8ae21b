//go:build !wasm

// Command bank makes transfers between durable accounts in a child process, and
// kills that process again and again. It repeats each transfer that got no answer,
// under its idempotency key, and then audits the accounts.
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
)

const (
	accounts       = 20
	openingBalance = 1000
	kills          = 10
	inFlight       = 50 // how many transfers may be unanswered at once
	childVariable  = "BANK_DATABASE"
)

func main() {
	log.SetFlags(0)
	var err error
	if path := os.Getenv(childVariable); path != "" {
		err = serve(context.Background(), path)
	} else {
		err = demonstrate(context.Background())
	}
	if err != nil {
		log.Fatal(err)
	}
}

func name(account int) string { return fmt.Sprint("account-", account) }

func demonstrate(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "bank")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	c := &client{path: filepath.Join(dir, "bank.db"), unanswered: map[int]string{}}
	if _, err := changeAll(ctx, c.path, Change{Amount: openingBalance}); err != nil {
		return err
	}
	for kill := 1; kill <= kills; kill++ {
		if err := c.run(ctx, 100+rand.IntN(200)); err != nil {
			return err
		}
		fmt.Printf("kill %2d: %4d transfers acknowledged so far, and %2d to repeat\n", kill, c.acknowledged, len(c.unanswered))
	}
	if err := c.run(ctx, 0); err != nil {
		return err
	}

	total, err := changeAll(ctx, c.path, Change{})
	if err != nil {
		return err
	}
	if len(c.unanswered) > 0 || total != (Account{accounts * openingBalance, c.acknowledged, c.acknowledged}) {
		return fmt.Errorf("acknowledged %d, with %d unanswered, but the accounts add up to %+v", c.acknowledged, len(c.unanswered), total)
	}
	fmt.Printf("acknowledged %d, applied %d, money conserved\n", c.acknowledged, total.Received)
	return nil
}

// changeAll opens the bank in this process, asks every account, and adds up their answers.
func changeAll(ctx context.Context, path string, c Change) (total Account, err error) {
	b, err := openBank(ctx, path)
	for i := 0; i < accounts && err == nil; i++ {
		var a Account
		a, err = b.ask(ctx, name(i), c)
		total = Account{total.Balance + a.Balance, total.Sent + a.Sent, total.Received + a.Received}
	}
	return total, errors.Join(err, b.Close(ctx))
}

// A client sends transfers to one child after another.
type client struct {
	path         string
	lastID       int
	unanswered   map[int]string // the line of each transfer, by id
	acknowledged int
}

// run starts a child, and repeats the unanswered transfers. It then makes new transfers, and kills the
// child after killAfter answers. If killAfter is 0, the child gets no new transfers and exits in
// order.
func (c *client) run(ctx context.Context, killAfter int) error {
	self, err := os.Executable()
	child := exec.CommandContext(ctx, self)
	child.Env, child.Stderr = append(child.Environ(), childVariable+"="+c.path), os.Stderr
	in, inErr := child.StdinPipe()
	out, outErr := child.StdoutPipe()
	if err := errors.Join(err, inErr, outErr, child.Start()); err != nil {
		return err
	}
	for _, line := range c.unanswered {
		fmt.Fprintln(in, line)
	}
	if killAfter == 0 {
		in.Close()
	}
	for answers, answered := bufio.NewScanner(out), 0; ; {
		for answered < killAfter && len(c.unanswered) < inFlight {
			fmt.Fprintln(in, c.newTransfer())
		}
		if !answers.Scan() {
			break
		}
		err = errors.Join(err, c.record(answers.Text()))
		answered++
		if answered == killAfter {
			err = errors.Join(err, child.Process.Kill()) // SIGKILL
		}
	}
	if exit := child.Wait(); killAfter == 0 {
		err = errors.Join(err, exit)
	}
	return err
}

func (c *client) newTransfer() (line string) {
	c.lastID++
	c.unanswered[c.lastID] = fmt.Sprint(c.lastID, " ", name(rand.IntN(accounts)), " ", name(rand.IntN(accounts)), " ", 1+rand.IntN(100))
	return c.unanswered[c.lastID]
}

// record takes the child's answer, which is false for a transfer that would have overdrawn.
func (c *client) record(answer string) error {
	var id int
	var made bool
	if _, err := fmt.Sscan(answer, &id, &made); err != nil {
		return err
	}
	delete(c.unanswered, id)
	if made {
		c.acknowledged++
	}
	return nil
}
