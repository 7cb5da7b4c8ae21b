//go:build unix

package tutorial

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/curtain/curtain/actors/cluster/etcd/etcdtest"
	"github.com/curtain/curtain/internal/testenv"
)

func TestStep1FinishesARequestBeforeItClosesTheJournal(t *testing.T) {
	step := build(t, "1-components")
	s := step.run()
	answer := make(chan string, 1)
	go func() { answer <- call("POST", s.api+"/wallets/ann/deposit?amount=100", "") }()
	s.awaitLog("charging the card")

	s.interrupt()

	expect(t, <-answer, "accepted")
	if journal, err := os.ReadFile(filepath.Join(step.dir, "journal.txt")); string(journal) != "\"ann\" \"100\"\n" {
		t.Errorf("the journal has %q, %v", journal, err)
	}
}

func TestStep2KeepsABalanceForEachOwner(t *testing.T) {
	s := build(t, "2-actors").run()
	expect(t, call("POST", s.api+"/wallets/ann/deposit?amount=100", ""), "balance 100")
	expect(t, call("POST", s.api+"/wallets/ann/deposit?amount=-5", ""), "a deposit must be positive")
	expect(t, call("POST", s.api+"/wallets/ann/deposit?amount=20", ""), "balance 120")
	expect(t, call("POST", s.api+"/wallets/bob/deposit?amount=7", ""), "balance 7")
	s.interrupt()
}

func TestStep3KeepsBalancesAnswersAndRemindersThroughAKill(t *testing.T) {
	step := build(t, "3-durable")
	s := step.run()
	expect(t, call("POST", s.api+"/wallets/ann/deposit?amount=100", ""), "accepted")
	expect(t, call("POST", s.api+"/wallets/ann/transfer?to=bob&amount=70", "rent"), "balance 30")
	expect(t, call("POST", s.api+"/wallets/ann/transfer?to=bob&amount=70", ""), `ask wallet "ann": not enough money`)
	expect(t, call("POST", s.api+"/wallets/bob/bonus?amount=50&for=1s", ""), "accepted")
	expect(t, call("POST", s.api+"/wallets/eve/bonus?amount=50&for=1h", ""), "accepted")

	s.kill()
	s = step.run()

	expect(t, call("POST", s.api+"/wallets/ann/transfer?to=bob&amount=70", "rent"), "balance 30")
	expect(t, call("GET", s.api+"/wallets/eve", ""), "balance 50")
	s.awaitBalance("bob", "balance 70") // his bonus has expired
	s.interrupt()
}

func TestStep4TakesDepositsInAPauseAndAnswersAfterIt(t *testing.T) {
	step := build(t, "4-pause")
	step.hasAdmin = true
	s := step.run()
	expect(t, call("PUT", s.admin+"/maintenance", ""), "paused")
	expect(t, call("GET", s.admin+"/readyz", ""), "paused")
	expect(t, call("POST", s.api+"/wallets/eve/deposit?amount=5", ""), "accepted")
	balance := make(chan string, 1)
	go func() { balance <- call("GET", s.api+"/wallets/eve", "") }()

	expect(t, call("DELETE", s.admin+"/maintenance", ""), "resumed")

	expect(t, <-balance, "balance 5")
	s.interrupt()
}

func TestStep5ShowsItsShutdownInJaeger(t *testing.T) {
	jaeger := testenv.Jaeger(t)
	step := build(t, "5-tracing")
	step.hasAdmin = true
	step.env = []string{"OTEL_SERVICE_NAME=wallets", "OTEL_EXPORTER_OTLP_ENDPOINT=" + jaeger.HTTP}

	step.run().interrupt()

	spans := jaeger.Search(t, "wallets", "close")
	spans.Named(t, "close").Expect(t, "curtain.trigger", "signal SIGINT")
	spans.Expect(t,
		"close",
		"close › phase readiness",
		"close › phase readiness › stop admin",
		"close › phase ingress",
		"close › phase ingress › stop api",
		"close › phase default",
		"close › phase default › stop statements",
		"close › phase default › stop wallets",
		"close › destroy",
		"close › destroy › destroy store",
		"close › destroy › destroy admin",
	)
}

func TestStep6KeepsEveryWalletThroughALeaveAndAKill(t *testing.T) {
	testenv.Program(t, "etcd")
	step := build(t, "6-cluster")
	etcd, err := etcdtest.Start(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(etcd.Close)
	step.hasAdmin, step.args, step.env = true, []string{"-etcd", etcd.Endpoint}, []string{"OTEL_TRACES_EXPORTER=none"}
	a, b, c := step.run(), step.run(), step.run()

	const payers = 20 // enough for every node to own some
	for i := range payers {
		wallet := fmt.Sprint("/wallets/payer-", i)
		expect(t, call("POST", a.api+wallet+"/deposit?amount=100", ""), "accepted")
		expect(t, call("POST", b.api+wallet+"/transfer?to=joe&amount=70", ""), "balance 30")
	}

	a.interrupt()
	b.kill()

	for i := range payers {
		expect(t, call("GET", fmt.Sprint(c.api, "/wallets/payer-", i), ""), "balance 30")
	}
	c.awaitBalance("joe", fmt.Sprint("balance ", 70*payers))
	c.interrupt()
}
