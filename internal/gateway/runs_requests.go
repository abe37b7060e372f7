package gateway

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/turnpipe/turnpipe/internal/backend"
)

const (
	providerHeader = "X-Run-Provider"
	// maxNesting bounds the runs that one request is led through.
	maxNesting = 32
)

// runPath has a run's id, a provider's name, and what the client has added to its base URL.
var runPath = regexp.MustCompile(`^/run/([^/]+)/([^/]+)/auto(/.*)?$`)

// recordedRoutes are those that the gateway serves itself, with the API that each belongs to.
var recordedRoutes = map[string]backend.API{
	"/chat/completions": backend.APIOpenAI, "/responses": backend.APIResponses,
	"/messages": backend.APIAnthropic, "/messages/count_tokens": backend.APIAnthropic,
}

// runCall is in the context of a request that came under a run's base URL, which stands for a token.
type runCall struct {
	tenant string
	models *backend.Router
}

type runCallKey struct{}

// runCallOf returns nil for any other request.
func runCallOf(r *http.Request) *runCall {
	call, _ := r.Context().Value(runCallKey{}).(*runCall)
	return call
}

// destination is where a run's request goes: to a router, or else to a provider.
type destination struct {
	models *backend.Router
	// base is the provider's URL, and tail what the client has added to it.
	base *url.URL
	tail string
	// runs are the request's own run, and the outer ones that it is led through.
	runs []*run
}

// serveRun hands a request under a run's base URL to the same route under /auto, with the run's
// models. The provider gets the routes that call no model as they came, and nothing is stored.
func (g *Gateway) serveRun(w http.ResponseWriter, r *http.Request) error {
	parts := runPath.FindStringSubmatch(r.URL.EscapedPath())
	if parts == nil || !isFromThisMachine(r) {
		return noSuchRoute(w, r)
	}
	current := g.runs.get(parts[1])
	if current == nil {
		return errRunEnded()
	}
	if err := current.checkUser(r); err != nil {
		return err
	}
	call := &runCall{tenant: current.tenant}
	r = r.Clone(context.WithValue(r.Context(), runCallKey{}, call))
	route := strings.TrimPrefix(parts[3], "/v1")
	api, recorded := recordedRoutes[route]
	if recorded && r.Method != http.MethodPost {
		call.models = g.Models // the route only refuses it, as it does a WebSocket
		return g.serveAsAuto(w, r, route)
	}
	to, err := g.destinationOf(r, current, parts[2], parts[3])
	if err != nil {
		return err
	}
	r.Header.Del(providerHeader)
	call.models = to.models
	switch {
	case to.models != nil:
	case !recorded:
		return g.guarded(g.relayTo(to))(w, r)
	default:
		if call.models, err = current.models.Provider(to.url(route).String(), api); err != nil {
			return invalid(providerHeader, "the run's provider: %v", err)
		}
	}
	if recorded {
		for _, through := range to.runs {
			through.calls.Add(1)
		}
	}
	return g.serveAsAuto(w, r, route)
}

func (g *Gateway) serveAsAuto(w http.ResponseWriter, r *http.Request, route string) error {
	route, _ = url.PathUnescape(route) // the server has parsed the path once
	r.URL = &url.URL{Path: autoBase + cmp.Or(route, "/"), RawQuery: r.URL.RawQuery}
	g.mux.ServeHTTP(w, r)
	return nil
}

// errRunEnded invites a retry, since a run opens again after its gateway restarts.
func errRunEnded() error {
	return refuse(http.StatusServiceUnavailable, "run_ended", "", "the base URL is that of a `pipeline run` which has ended")
}

// destinationOf follows a provider that is this gateway, as it is for a run inside another. To
// call it would record the request twice, and leave it waiting for its own session.
func (g *Gateway) destinationOf(r *http.Request, current *run, name, tail string) (destination, error) {
	var runs []*run
	for range maxNesting {
		runs = append(runs, current)
		provider, known := current.providers[name]
		if !known {
			return destination{}, refuse(http.StatusNotFound, "not_found", "", "the run has no provider %.80q", name)
		}
		if upstream := current.models.Upstream(); upstream != nil {
			return destination{models: upstream, runs: runs}, nil
		}
		address := cmp.Or(provider.URL, r.Header.Get(providerHeader))
		if r.Header.Get("Chatgpt-Account-Id") != "" {
			address = cmp.Or(provider.AccountURL, address)
		}
		base, err := url.Parse(address)
		if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" {
			return destination{}, invalid("providers", "the base URL that the command has for %s is no http:// or https:// URL", name)
		}
		if !isThisGateway(r, address) {
			return destination{base: base, tail: tail, runs: runs}, nil
		}
		parts := runPath.FindStringSubmatch(base.Path)
		if parts == nil {
			return destination{models: g.Models, runs: runs}, nil
		}
		if open := g.runs.get(parts[1]); open != nil {
			current.outer.Store(parts[1], open)
		}
		outer, _ := current.outer.Load(parts[1])
		if outer == nil {
			return destination{}, refuse(http.StatusGone, "run_ended", "", "the base URL that the command has for %s is that of a run which has ended", name)
		}
		current, name = outer.(*run), parts[2]
	}
	return destination{}, invalid("providers", "the run's provider leads through more than %d other runs", maxNesting)
}

// url returns the provider's URL for the request, less a route at its end. It does not double a /v1.
func (d destination) url(route string) *url.URL {
	tail := strings.TrimSuffix(d.tail, route)
	if strings.HasSuffix(strings.TrimRight(d.base.Path, "/"), "/v1") {
		tail = strings.TrimPrefix(tail, "/v1")
	}
	return d.base.JoinPath(tail)
}

// routeRuns is outside [Gateway.route], since a request is counted and traced as the route that it is handed to.
func (g *Gateway) routeRuns() {
	g.runs = newRunTable(g.Runs.Stop)
	g.mux.HandleFunc("/run/", func(w http.ResponseWriter, r *http.Request) {
		if err := g.serveRun(w, r); err != nil {
			g.sendError(w, r, err)
		}
	})
}
