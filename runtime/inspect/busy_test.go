package inspect_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/runtime"
	"github.com/curtain/curtain/runtime/inspect"
	"github.com/curtain/curtain/runtime/internal/servertest"
)

type shownComponent struct {
	Details []phases.Detail
	Omitted int
	Actors  []struct {
		Path  string
		ForMs float64
	}
}

// firstPhaseComponents returns the components of the first phase in the JSON view.
func firstPhaseComponents(t *testing.T, rt *runtime.Runtime) []shownComponent {
	w := httptest.NewRecorder()
	inspect.Handler(rt).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/?format=json", nil))
	var view struct {
		Phases []struct{ Components []shownComponent }
	}
	check.NoError(t, json.Unmarshal(w.Body.Bytes(), &view))
	return view.Phases[0].Components
}

func TestTheBusiestActorsComeFirstWithTheirTimeAtTheirMessage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rt := servertest.NewRuntime(t)
		g := actors.NewGroup(func(int) actors.Actor[time.Duration] {
			return actors.Func[time.Duration](func(_ context.Context, d time.Duration) error { time.Sleep(d); return nil })
		})
		rt.Add("g", g)
		check.NoError(t, rt.Start(t.Context()))
		for key := range 200 {
			check.NoError(t, g.Ref(key).Tell(t.Context(), 0))
		}
		check.NoError(t, g.Ref(199).Tell(t.Context(), 9*time.Second))
		time.Sleep(5500 * time.Millisecond)
		for key := 100; key < 150; key++ {
			check.NoError(t, g.Ref(key).Tell(t.Context(), time.Second))
		}
		check.NoError(t, errors.Join(g.Ref(150).Tell(t.Context(), time.Second), g.Ref(150).Tell(t.Context(), time.Second)))
		synctest.Wait()
		c := firstPhaseComponents(t, rt)[0]
		if got := fmt.Sprint(c.Actors[:2], len(c.Actors), c.Omitted); got != "[{g/199 4500} {g/150 0}] 20 181" {
			t.Errorf("got %s", got)
		}
		check.NoError(t, rt.Close(t.Context()))
	})
}

// A detailedComponent gives the view details of its own.
type detailedComponent struct {
	runtime.Hooks
	details func(context.Context) ([]phases.Detail, error)
}

func (d detailedComponent) Details(ctx context.Context) ([]phases.Detail, error) {
	return d.details(ctx)
}

func TestAComponentsOwnDetailsAreShownAndCannotHangTheView(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rt := servertest.NewRuntime(t)
		rt.Add("fine", detailedComponent{details: func(context.Context) ([]phases.Detail, error) {
			return []phases.Detail{{Name: "backlog", Value: "7"}}, nil
		}})
		rt.Add("broken", detailedComponent{details: func(context.Context) ([]phases.Detail, error) { panic("boom") }})
		rt.Add("hung", detailedComponent{details: func(ctx context.Context) ([]phases.Detail, error) { <-ctx.Done(); return nil, nil }})
		check.NoError(t, rt.Start(t.Context()))
		all := firstPhaseComponents(t, rt)
		if got := fmt.Sprint(all[0].Details, all[1].Details, all[2].Details); got != "[{backlog 7}] [{details panic: boom}] [{details no answer yet}]" {
			t.Errorf("got %s", got)
		}
		time.Sleep(time.Minute)
	})
}
