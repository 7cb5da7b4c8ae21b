package durable_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/baggage"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/actors/durable"
	"github.com/curtain/curtain/actors/durable/sqlite"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/runtime/runtimetest"
)

// The files in testdata are what released versions wrote. Never change a file: add
// another file when the format gets a new version.
var newFixture = flag.String("fixture", "", "write a new fixture of the present format to this path")

// A sample is a state with a field of each kind.
type sample struct {
	Count   uint64
	Ratio   float64
	Text    string `json:"text"`
	Bytes   []byte
	At      time.Time
	For     time.Duration
	ByName  map[string][]int
	Next    *sample
	Wrapped *wrapperspb.StringValue
}

func newSample() sample {
	return sample{
		1<<64 - 1, 0.1, "ünï<\x00>", []byte{0xff}, time.Date(2000, 1, 2, 3, 4, 5, 6, time.UTC), time.Hour,
		map[string][]int{"empty": {}, "nil": nil, "some": {1}}, &sample{}, wrapperspb.String("proto"),
	}
}

// A fixtureProcess is a runtime with the two groups that a fixture holds.
type fixtureProcess struct {
	*runtimetest.Runtime
	journals *journals
	samples  *durable.Group[int, sample, *wrapperspb.BoolValue] // the message true sets the state, and false reads the state
}

// startFixtureProcess opens the database at path, and starts both groups.
func startFixtureProcess(t *testing.T, path string, extra extraStep) fixtureProcess {
	store := sqlite.New(path)
	p := fixtureProcess{Runtime: runtimetest.New(t), journals: newJournals(store, "journal", extra)}
	p.samples = durable.NewGroup(store, "sample", func(ctx context.Context, _ int, s *sample, set *wrapperspb.BoolValue) error {
		if !set.Value {
			return actors.Respond(ctx, *s)
		}
		*s = newSample()
		return nil
	})
	p.Add("store", store)
	p.Add("journals", p.journals)
	p.Add("samples", p.samples)
	check.NoError(t, p.Start(t.Context()))
	return p
}

// writeFixture puts something in every table and column. It runs at the fake clock's
// start, the first moment of 2000.
func writeFixture(t *testing.T, path string) {
	ctx, remind := t.Context(), reminderCommands()
	p := startFixtureProcess(t, path, func(ctx context.Context, key string, j *journal, e entry) error {
		if e.Text == "bad" {
			return errRejected
		}
		return remind(ctx, key, j, e)
	})
	_, err := ask(durable.WithIdempotencyKey(ctx, "once"), p.journals.Ref("ann"), "a")
	check.NoError(t, errors.Join(err, p.samples.Ref(-1).Tell(ctx, wrapperspb.Bool(true))))
	for _, text := range []string{"after 1m once", "every 40s tick"} {
		check.NoError(t, p.journals.Ref("reminded").Tell(ctx, entry{Text: text}))
	}
	check.NoError(t, errors.Join(p.journals.Ref("deleted").Tell(ctx, entry{Text: "a"}), p.journals.Delete(ctx, "deleted")))
	check.NoError(t, p.journals.Ref("failed").Tell(ctx, entry{Text: "bad"}))
	p.ExpectDeadLetter()

	check.NoError(t, p.Stop(ctx))
	tenant, err := baggage.Parse("tenant=acme")
	check.NoError(t, errors.Join(err, p.journals.Ref("ann").Tell(baggage.ContextWithBaggage(ctx, tenant), entry{Text: "b"})))
	check.NoError(t, errors.Join(p.journals.Ref("ann").Tell(ctx, entry{Text: "c"}), p.samples.Ref(2).Tell(ctx, wrapperspb.Bool(true))))
}

// wantFixtureContents checks everything that writeFixture stored.
func wantFixtureContents(t *testing.T, path string) {
	ctx, remind := t.Context(), reminderCommands()
	p := startFixtureProcess(t, path, func(ctx context.Context, key string, j *journal, e entry) error {
		if tenant := baggage.FromContext(ctx).Member("tenant").Value(); tenant != "" {
			j.Entries = append(j.Entries, tenant)
		}
		return remind(ctx, key, j, e)
	})
	want(t, "the remembered answer", mustAsk(t, durable.WithIdempotencyKey(ctx, "once"), p.journals.Ref("ann"), "a"), "a@0s")
	for _, key := range []int{-1, 2} {
		got, err := actors.Ask(ctx, p.samples.Ref(key), func(actors.Reply[sample]) *wrapperspb.BoolValue { return wrapperspb.Bool(false) })
		check.NoError(t, err)
		original := newSample()
		want(t, "the protobuf in the sample", got.Wrapped.GetValue(), original.Wrapped.GetValue())
		got.Wrapped, original.Wrapped = nil, nil
		want(t, "the sample", got, original)
	}
	letters, err := p.journals.DeadLetters(ctx, 0, 10)
	check.NoError(t, err)
	want(t, "dead letters", len(letters), 1)
	for _, letter := range letters {
		want(t, "the dead letter", fmt.Sprintln(letter.Key, letter.Reason, letter.At.UTC().Year()), "failed rejected 2000\n")
		check.NoError(t, p.journals.Resend(ctx, letter))
	}
	time.Sleep(90 * time.Second)
	keys, cursor, err := p.journals.Keys(ctx, "", 10)
	check.NoError(t, err)
	want(t, "the keys", keys, []string{"ann", "failed", "reminded"})
	want(t, "the cursor", cursor, "")
	for key, journal := range map[string]string{"ann": "a@0s b acme@0s c@0s", "failed": "bad@0s", "reminded": "tick@40s once@1m0s tick@1m20s", "deleted": ""} {
		want(t, key, mustAsk(t, ctx, p.journals.Ref(key), ""), journal)
	}
	want(t, "deleted keys", query(t, path, "SELECT key FROM curtain_keys WHERE state IS NULL AND version > 0"), "deleted")
}

func TestWhatEachReleaseStoredCanStillBeRead(t *testing.T) {
	present := filepath.Join(t.TempDir(), "present.db")
	if *newFixture != "" {
		present = *newFixture
	}
	synctest.Test(t, func(t *testing.T) { writeFixture(t, present) })
	fixtures, err := filepath.Glob("testdata/*.db")
	if err != nil || len(fixtures) == 0 {
		t.Fatalf("no fixtures: %v", err)
	}
	for _, fixture := range append(fixtures, present) {
		onFakeTime(t, func(t *testing.T, path string) {
			data, err := os.ReadFile(fixture)
			check.NoError(t, errors.Join(err, os.WriteFile(path, data, 0o600)))
			wantFixtureContents(t, path)
		})
	}
}
