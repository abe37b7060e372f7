package gateway

import (
	"net/http"

	"github.com/turnpipe/turnpipe/internal/backend"
	"github.com/turnpipe/turnpipe/internal/wire"
)

// modelsFor returns the router that serves a request. That of a run was chosen for the request's API.
func (g *Gateway) modelsFor(r *http.Request, _ wire.API) *backend.Router {
	if call := runCallOf(r); call != nil {
		return call.models
	}
	return g.Models
}

// modelsAs returns the models as one request has them: with its headers and its own credentials,
// for the backend of its model. Answered is as in [backend.Caller].
func (g *Gateway) modelsAs(r *http.Request, api wire.API, model string, answered func(http.Header)) *backend.Router {
	header := r.Header.Clone()
	header.Del(tokenHeader)
	for name, token := range offeredTokens(r) {
		if _, isOurs := g.grantOf(token); isOurs {
			header.Del(name)
		}
	}
	return g.modelsFor(r, api).For(&backend.Caller{API: api, Model: model, Header: header, Query: r.URL.RawQuery, Answered: answered})
}
