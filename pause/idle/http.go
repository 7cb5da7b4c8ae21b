package idle

import "net/http"

// Middleware counts each request as work, and has one that arrives in an idle
// pause wait for the wake. When [Watch.Begin] fails, as under another hold, it
// answers 503 with Retry-After. Leave health probes and the routes that lift
// holds outside it. Like [http.Handle], it panics if next is nil.
func (w *Watch) Middleware(next http.Handler) http.Handler {
	if next == nil {
		panic("idle: the handler given to Middleware is nil")
	}
	return http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		end, err := w.Begin(r.Context())
		if err != nil {
			rw.Header().Set("Retry-After", "1")
			http.Error(rw, "the service is paused", http.StatusServiceUnavailable)
			return
		}
		defer end()
		next.ServeHTTP(rw, r)
	})
}
