package gateway

import (
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/turnpipe/turnpipe/internal/backend"
	"github.com/turnpipe/turnpipe/internal/wire"
)

// modelsFor returns the router that serves a request. That of a run was chosen for the request's API.
func (g *Gateway) modelsFor(r *http.Request, _ wire.API) *backend.Router {
	router := g.Models
	if call := runCallOf(r); call != nil {
		router = call.models
	}
	return router.ForTenant(callerOf(r).tenant, g.Usage)
}

// modelsAs returns the models as one request has them: with its headers and its own credentials,
// for the backend of its model. Answered is as in [backend.Caller].
func (g *Gateway) modelsAs(r *http.Request, api wire.API, model string, answered func(http.Header)) *backend.Router {
	header := r.Header.Clone()
	header.Del(tokenHeader)
	isOurs := func(token string) bool {
		_, granted := g.grantOf(token)
		return granted || connectionOf(r).ownerToken.Matches(token)
	}
	// A client may put its one key in several places, with a scheme before it or not.
	holdsToken := func(value string) bool {
		return isOurs(value[strings.LastIndexByte(value, ' ')+1:]) || isOurs(strings.TrimPrefix(value, "Bearer "))
	}
	maps.DeleteFunc(header, func(_ string, values []string) bool { return slices.ContainsFunc(values, holdsToken) })
	query := slices.DeleteFunc(strings.Split(r.URL.RawQuery, "&"), func(parameter string) bool {
		_, escaped, _ := strings.Cut(parameter, "=")
		value, _ := url.QueryUnescape(escaped) // a server could not read it either
		return holdsToken(value)
	})
	return g.modelsFor(r, api).For(&backend.Caller{API: api, Model: model, Header: header, Query: strings.Join(query, "&"), Answered: answered})
}
