package gateway

import (
	"net/http"

	"github.com/turnpipe/turnpipe/internal/replay/explain"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/projections"
)

func (g *Gateway) showSources(w http.ResponseWriter, r *http.Request, name turn.Name) (err error) {
	var query explain.Query
	if find := r.URL.Query().Get("find"); find != "" {
		if query, err = explain.NewQuery(find); err != nil {
			return invalid("find", "%v", err)
		}
	}
	var target explain.Target
	err = g.Pipeline.View(r.Context(), name, func(state *projections.Session) (err error) {
		target, err = explain.Locate(state, r.PathValue("id"))
		return err
	})
	if err != nil {
		return err
	}
	explainer := explain.New(r.Context(), target, query)
	explainer.WithMessages = r.URL.Query().Get("messages") == "true"
	if _, err := g.Pipeline.Rewind(r.Context(), name, explainer.Observe); err != nil {
		return err
	}
	explanation, err := explainer.Result()
	if err != nil {
		return err
	}
	return sendJSON(w, explanation)
}
