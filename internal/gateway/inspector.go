package gateway

import (
	"net/http"

	"github.com/turnpipe/turnpipe/internal/inspector"
)

// routeInspector adds the page, which holds no data and so needs no token, and the routes
// that it reads a session through.
func (g *Gateway) routeInspector() {
	for pattern, file := range inspector.Routes() {
		g.route(pattern, methods{"GET": func(w http.ResponseWriter, r *http.Request) error {
			file.ServeHTTP(w, r)
			return nil
		}}.serve)
	}
}
