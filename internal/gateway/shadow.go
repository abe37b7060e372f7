package gateway

import (
	"context"
	"net/http"

	"github.com/turnpipe/turnpipe/internal/shadow"
)

const askShadow = "shadow"

func (g *Gateway) showOwnShadow(w http.ResponseWriter, r *http.Request) error {
	return g.showShadow(w, r, shadow.Query{Tenant: &callerOf(r).tenant, Key: r.URL.Query().Get("key")})
}

func (g *Gateway) showAllShadow(w http.ResponseWriter, r *http.Request) error {
	return g.showShadow(w, r, shadow.Query{})
}

func (g *Gateway) showShadow(w http.ResponseWriter, r *http.Request, query shadow.Query) error {
	own, err := shadow.Gather(query, g.Shadow.Page)
	if err != nil {
		return err
	}
	others, _ := askOthers(r.Context(), g.Peers, func(ctx context.Context, holder string) (shadow.Findings, error) {
		return shadow.Gather(query, func(q shadow.Query) (page shadow.Findings, err error) {
			err = g.Peers.Ask(ctx, holder, askShadow, q, &page)
			return page, err
		})
	})
	return sendJSON(w, shadow.Merge(own, others...))
}
