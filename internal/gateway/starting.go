package gateway

import (
	"cmp"
	"net/http"
)

// ServeStarting answers for a node that is alive and cannot serve yet.
func ServeStarting(w http.ResponseWriter, r *http.Request, why string) {
	if r.URL.Path == "/healthz" {
		_ = health(w, r) // it cannot fail
		return
	}
	e := &apiError{status: http.StatusServiceUnavailable, code: "not_ready", message: "the gateway is starting: " + cmp.Or(why, "try again")}
	w.Header().Set("Retry-After", "1")
	send(w, e.status, e.body())
}
