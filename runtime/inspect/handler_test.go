package inspect_test

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/internal/testenv"
	"github.com/curtain/curtain/pause"
	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/runtime"
	"github.com/curtain/curtain/runtime/health"
	"github.com/curtain/curtain/runtime/httpserver"
	"github.com/curtain/curtain/runtime/inspect"
	"github.com/curtain/curtain/runtime/internal/servertest"
)

var screenshot = flag.String("screenshot", "", "the `file` for a picture of the page")

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type order struct{ card string }

const (
	payload = "4111-1111"
	markup  = "<img src=x onerror=document.title=1>"
)

// beginHungShutdown begins to close a service whose API cannot drain. It returns the URL of the live
// view once the view shows the API's stop.
func beginHungShutdown(t *testing.T) string {
	ctx := t.Context()
	rt := servertest.NewRuntime(t, runtime.WithStopTimeout(time.Minute), runtime.WithShutdownBudget(2*time.Minute), runtime.WithPhaseName(10, "background"))
	gate := servertest.NewGate()
	probes := health.New(health.Port(servertest.Loopback))
	t.Cleanup(gate.Open)
	probes.Handle("/debug/curtain", inspect.Handler(rt))
	api := httpserver.New(&http.Server{Addr: servertest.Loopback, Handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _ = gate.Wait(r.Context()) })})
	carts := actors.NewGroup(func(string) actors.Actor[order] {
		return actors.Func[order](func(ctx context.Context, _ order) error { return gate.Wait(ctx) })
	})
	rt.Add("health", probes)
	rt.Add("db", runtime.Resource(nil, func(context.Context) error { return nil }))
	rt.Add("mailer<img>", runtime.Hooks{}, runtime.Phase(10))
	rt.Add("indexer", runtime.Hooks{}, runtime.Phase(10))
	rt.Add("carts", carts, runtime.DependsOn("db"))
	rt.Add("api", api)
	rt.Add("feed", runtime.Hooks{OnStop: func(context.Context) error { return fmt.Errorf("refused %s", markup) }}, runtime.Phase(api.Phase()+1))
	check.NoError(t, rt.Start(ctx))
	check.NoError(t, rt.Hold(ctx, "reindexing", pause.Only("indexer")))
	for _, key := range []string{"alice", "alice", "alice", markup} {
		check.NoError(t, carts.Ref(key).Tell(ctx, order{payload}))
	}
	go servertest.Get(servertest.NewClient(t), "http://"+api.Addr().String()+"/export?card="+payload)
	for range 3 {
		gate.AwaitArrival()
	}
	servertest.BeginClose(rt)
	url := "http://" + probes.Addr().String() + "/debug/curtain"
	client := servertest.NewClient(t)
	for page := ""; !strings.Contains(page, "stop api"); time.Sleep(time.Millisecond) {
		_, page = servertest.Get(client, url)
	}
	return url
}

// expectShows fails the test unless the text has every part, and does not have a message's payload.
func expectShows(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %s in:\n%.3000s", part, text)
		}
	}
	check.Equal(t, "shows a payload", strings.Contains(text, payload), false)
}

func TestTheJSONSaysWhyAShutdownHangs(t *testing.T) {
	_, body := servertest.Get(servertest.NewClient(t), beginHungShutdown(t)+"?format=json")
	check.Equal(t, "is JSON", json.Valid([]byte(body)), true)
	expectShows(t, body,
		`"state":"closing"`,
		`"holds":[{"reason":"reindexing","only":["indexer"]`,
		`{"name":"api","state":"stopping","pauseable":false,"doing":"1 request active: GET /export"`,
		`{"path":"carts/alice","depth":1,"state":"running","mail":2`,
		`"timeoutMs":60000.000,"outcome":"running"`,
		`"outcome":"error","error":"refused `,
		`"worstCaseMs":120000.000,"budgetMs":120000.000`,
	)
}

// browse returns the page's DOM in Chromium after two refreshes.
func browse(t *testing.T, url string, args ...string) string {
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Second)
	defer cancel()
	dom, err := exec.CommandContext(ctx, testenv.Program(t, "chromium"), append(args,
		"--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking", "--user-data-dir="+t.TempDir(),
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--virtual-time-budget=2500", "--dump-dom", url)...).Output()
	check.NoError(t, err)
	return string(dom)
}

func TestThePageShowsAHungShutdownInChromium(t *testing.T) {
	var args []string
	if *screenshot != "" {
		args = []string{"--screenshot=" + *screenshot, "--window-size=1100,1000"}
	}
	dom := browse(t, beginHungShutdown(t), args...)
	expectShows(t, dom, "Under way: close", "stop api", "1 request active: GET /export", "reindexing", "Shutdown order", "carts/alice", "mailer&lt;img", "refused &lt;img", `role="alert" hidden`)
	check.Equal(t, "a name became markup", strings.Contains(dom, "<img"), false)
}

func TestThePageRefreshesAndOutlivesTheProcess(t *testing.T) {
	rt := servertest.NewRuntime(t)
	handler := inspect.Handler(rt)
	var loads atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch loads.Add(1) {
		case 1:
		case 2:
			rt.Abort()
		default:
			panic(http.ErrAbortHandler)
		}
		handler.ServeHTTP(w, r)
	}))
	defer server.Close()
	expectShows(t, browse(t, server.URL), "Last operation: close", `role="alert">`)
}

func request(h http.Handler, method, target string) *httptest.ResponseRecorder {
	answer := httptest.NewRecorder()
	h.ServeHTTP(answer, httptest.NewRequest(method, target, nil))
	return answer
}

// viewOfLargeGroup returns the live view of a runtime whose one group has that many members.
func viewOfLargeGroup(t testing.TB, members int) http.Handler {
	group := actors.NewGroup(func(int) actors.Actor[int] {
		return actors.Func[int](func(context.Context, int) error { return nil })
	})
	rt := servertest.StartAsAPI(t, group)
	for key := range members {
		check.NoError(t, group.Ref(key).Tell(t.Context(), 0))
	}
	return inspect.Handler(rt)
}

func TestManyActorsAreCountedAndNotListed(t *testing.T) {
	page := request(viewOfLargeGroup(t, 100_000), http.MethodGet, "/").Body.String()
	expectShows(t, page, "and 99981 more actors", "</html>")
	check.Equal(t, "is under 20 kB", len(page) < 20_000, true)
}

func BenchmarkPageOf100000Actors(b *testing.B) {
	h := viewOfLargeGroup(b, 100_000)
	for b.Loop() {
		request(h, http.MethodGet, "/")
	}
}

// A hangingExplainer blocks in Explain until its gate opens.
type hangingExplainer struct {
	runtime.Hooks
	gate *servertest.Gate
}

func (m hangingExplainer) Explain() string { return fmt.Sprint(m.gate.Wait(context.Background())) }

func TestAStuckComponentAmongManyIsShownEvenIfItCannotExplain(t *testing.T) {
	rt, gate := servertest.NewRuntime(t), servertest.NewGate()
	defer gate.Open()
	h := inspect.Handler(rt)
	for i := range 301 {
		var c runtime.Component = runtime.Hooks{}
		if i == 150 {
			c = hangingExplainer{runtime.Hooks{OnStop: gate.Wait}, gate}
		}
		rt.Add(fmt.Sprint("c", i), c, runtime.Phase(1))
	}
	check.NoError(t, rt.Start(t.Context()))
	servertest.BeginClose(rt)
	gate.AwaitArrival()
	for page := ""; !strings.Contains(page, `"stop c150"`) || !strings.Contains(page, `{"name":"c150","state":"stopping"`) || strings.Count(page, `"omitted":201`) < 2; {
		page = request(h, http.MethodGet, "/?format=json").Body.String()
		check.Equal(t, "answered before the stop's deadline", rt.State(), phases.StateClosing)
		if t.Failed() {
			t.Fatal(page)
		}
	}
}

func TestTheViewIsReadOnlyAndNeedsARuntime(t *testing.T) {
	check.Equal(t, "POST", request(inspect.Handler(servertest.NewRuntime(t)), http.MethodPost, "/").Code, http.StatusMethodNotAllowed)
	expectShows(t, request(inspect.Handler(nil), http.MethodGet, "/").Body.String(), "the runtime is nil")
}
