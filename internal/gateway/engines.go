package gateway

import (
	"net/http"

	"github.com/turnpipe/turnpipe/engine"
)

// Engine describes an engine and how it is doing.
type Engine struct {
	engine.Info
	Selected bool   `json:"selected"`
	State    string `json:"state"`
}

func (g *Gateway) listEngines(w http.ResponseWriter, _ *http.Request) error {
	return sendJSON(w, Page[Engine]{Data: []Engine{{Info: g.Pipeline.Engine(), Selected: true, State: "ready"}}})
}
