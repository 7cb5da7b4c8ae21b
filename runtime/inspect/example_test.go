package inspect_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/curtain/curtain/runtime"
	"github.com/curtain/curtain/runtime/inspect"
)

func Example() {
	ctx, rt := context.Background(), runtime.New()
	handler := inspect.Handler(rt)
	rt.Add("mailer", runtime.Hooks{}, runtime.Phase(10))
	rt.Add("indexer", runtime.Hooks{}, runtime.Phase(10))
	rt.Add("poller", runtime.Hooks{})
	if err := rt.Start(ctx); err != nil {
		log.Fatal(err)
	}

	answer := httptest.NewRecorder()
	handler.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/?format=json", nil))
	var view struct {
		State    string
		Shutdown struct {
			Order []struct {
				Name       string
				Components []string
			}
			WorstCaseMs float64
		}
	}
	if err := json.NewDecoder(answer.Body).Decode(&view); err != nil {
		log.Fatal(err)
	}
	fmt.Println(view.State, view.Shutdown.Order, view.Shutdown.WorstCaseMs)
	fmt.Println("closed:", rt.Close(ctx))
	// Output:
	// running [{phase default [poller]} {phase 10 [indexer mailer]}] 20000
	// closed: <nil>
}
