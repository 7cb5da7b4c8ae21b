package testenv

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os/exec"
	"testing"
	"time"
)

//go:embed jaeger.yaml
var jaegerConfig string

// A Collector is a Jaeger v2 that runs for one test. Spans can be read back as soon as an exporter has
// flushed them.
type Collector struct {
	HTTP, GRPC string // values for OTEL_EXPORTER_OTLP_ENDPOINT
	query      string
}

// Jaeger starts the program jaeger on free loopback ports, and kills the process when the test ends.
func Jaeger(t testing.TB) *Collector {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), Program(t, "jaeger"), "--config", "env:CONFIG")
	addrs := FreeAddrs(t, 4)
	cmd.Env = append(cmd.Environ(), "CONFIG="+jaegerConfig,
		"OTLP_HTTP="+addrs[0], "OTLP_GRPC="+addrs[1], "QUERY_HTTP="+addrs[2], "QUERY_GRPC="+addrs[3])
	var log bytes.Buffer
	cmd.Stdout, cmd.Stderr = &log, &log
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		_ = cmd.Wait() // the test's context kills Jaeger, so the error says nothing
	}()
	t.Cleanup(func() { <-exited })

	for !allListening(addrs) {
		select {
		case <-exited:
			t.Fatalf("jaeger did not start:\n%s", &log)
		case <-time.After(20 * time.Millisecond):
		}
	}
	return &Collector{HTTP: "http://" + addrs[0], GRPC: "http://" + addrs[1], query: "http://" + addrs[2]}
}

// Trace returns the spans of one trace, or nil if Jaeger does not know the id.
func (c *Collector) Trace(t testing.TB, id string) Spans {
	t.Helper()
	return c.get(t, "/api/v3/traces/"+id)
}

// Search returns the spans of every trace in which a service has a span of that name.
func (c *Collector) Search(t testing.TB, service, name string) Spans {
	t.Helper()
	now := time.Now().UTC()
	return c.get(t, "/api/v3/traces?"+url.Values{
		"query.service_name":   {service},
		"query.operation_name": {name},
		"query.start_time_min": {now.Add(-time.Hour).Format(time.RFC3339)},
		"query.start_time_max": {now.Add(time.Hour).Format(time.RFC3339)},
		"query.num_traces":     {"10000"},
	}.Encode())
}

// get returns the spans with which Jaeger's query API answers a path.
func (c *Collector) get(t testing.TB, path string) Spans {
	t.Helper()
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}} // leaves no goroutine
	resp, err := client.Get(c.query + path)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusNotFound {
		return nil
	}
	var answer jaegerAnswer
	if err := json.NewDecoder(resp.Body).Decode(&answer); err != nil || resp.StatusCode != http.StatusOK {
		t.Fatalf("GET %s: %s: %s (%v)", path, resp.Status, answer.Error, err)
	}
	return answer.spans()
}

// jaegerAnswer is the part of OTLP's JSON that tests look at.
type jaegerAnswer struct {
	Error  json.RawMessage
	Result struct {
		ResourceSpans []struct {
			Resource   struct{ Attributes keyValues }
			ScopeSpans []struct {
				Spans []struct {
					TraceID, SpanID, ParentSpanID, Name string

					Status     struct{ Code int }
					Attributes keyValues
					Events     []struct{ Attributes keyValues }
				}
			}
		}
	}
}

type keyValues []struct {
	Key   string
	Value map[string]any // one entry, keyed by the type
}

func (kvs keyValues) text() map[string]string {
	m := map[string]string{}
	for _, kv := range kvs {
		for _, v := range kv.Value {
			m[kv.Key] = fmt.Sprint(v)
		}
	}
	return m
}

func (a *jaegerAnswer) spans() Spans {
	const statusError = 2
	var spans Spans
	for _, r := range a.Result.ResourceSpans {
		service := r.Resource.Attributes.text()["service.name"]
		for _, scope := range r.ScopeSpans {
			for _, s := range scope.Spans {
				for _, e := range s.Events {
					s.Attributes = append(s.Attributes, e.Attributes...)
				}
				spans = append(spans, Span{
					TraceID: s.TraceID, ID: s.SpanID, ParentID: s.ParentSpanID, Service: service,
					Name: s.Name, Failed: s.Status.Code == statusError, Attributes: s.Attributes.text(),
				})
			}
		}
	}
	return spans
}
