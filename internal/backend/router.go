package backend

import (
	"cmp"
	"context"
	"log/slog"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/internal/usage"
	"github.com/turnpipe/turnpipe/internal/wire"
)

// Router sends each call to its model's backend. It is safe for concurrent use.
type Router struct {
	*backends
	// caller is set in a router of [Router.For].
	caller *Caller
	// tenant and meter are set in a router of [Router.ForTenant].
	tenant string
	meter  *usage.Meter
}

// backends is what all requests share of a router.
type backends struct {
	// Upstream serves the models that name none of Named.
	Upstream *Client
	Named    map[string]Backend

	routes      atomic.Pointer[Routes]
	logger      *slog.Logger
	lessons     *lessons
	truncations prometheus.Counter
	discoveries *discoveries
}

// NewRouter returns a router that has yet to be given its backends.
func NewRouter(routes Routes, metrics prometheus.Registerer, logger *slog.Logger) *Router {
	r := &Router{backends: &backends{logger: logger, truncations: promauto.With(metrics).NewCounter(prometheus.CounterOpts{
		Namespace: "pipeline", Name: "truncated_prompts_total", Help: "Prompts that a server seems to have cut without saying so.",
	})}}
	r.lessons, r.discoveries = newLessons(), newDiscoveries()
	r.SetRoutes(routes)
	return r
}

// SetRoutes changes the routes for the calls that start from now on.
func (r *Router) SetRoutes(routes Routes) { r.routes.Store(&routes) }

// Routes returns those in force, which the caller must not change.
func (r *Router) Routes() *Routes { return r.routes.Load() }

// For returns the router for one request, and for the calls that it leads to.
func (r *Router) For(caller *Caller) *Router {
	copied := *r
	copied.caller = caller
	return &copied
}

func (r *Router) backend(target turn.Target) Backend {
	found := cmp.Or(r.Named[target.Backend], Backend(r.Upstream))
	client, overHTTP := found.(*Client)
	if !overHTTP {
		return found
	}
	if target.Renderer == responsesRenderer {
		client = client.forResponses()
	}
	if r.caller != nil {
		if own, _ := r.Routes().Model(r.caller.Model); own.Target.Backend == target.Backend {
			return client.as(r.caller)
		}
	}
	return client
}

// Describe returns a model with its configured limits, lowered to what its server has told and
// what it has been seen to take. Either takes the place of a guess.
func (r *Router) Describe(name string) turn.Model {
	routes := r.Routes()
	limits, listed := routes.Model(name)
	limits.Target = r.chooseAPI(name, limits.Target)
	b := r.backend(limits.Target)
	m := turn.Model{
		Limits: limits, Listed: listed, Backend: cmp.Or(limits.Target.Backend, b.Name()), API: string(b.API()),
		Capabilities: b.Capabilities(), IsProgram: b.API() == APICommand,
	}
	if !listed && routes.OnlyListed {
		_, m.Unserved = routes.route(name)
	}
	m.Summary, m.MaxWait = routes.Summary, routes.MaxRetryWait
	if m.IsProgram && m.Summary.Model == "" && len(m.Summary.Fallbacks) == 0 {
		m.Threshold.Off = true // there is nothing to summarise with
	}
	seen, now := r.lessons.of(r.tenant, name), r.discoveries.now()
	told := r.told(b, name, limits.Target)
	window := lowest(told.window, lowest(seen.window.at(now), seen.cut.window.at(now)))
	if m.Guessed && window > 0 {
		m.Window, m.Guessed = window, false
	}
	m.Window, m.MaxOutput = lowest(m.Window, window), lowest(m.MaxOutput, lowest(told.maxOutput, seen.maxOutput.at(now)))
	m.NeedsOutputCap, m.Refused = seen.needsOutputCap.at(now), seen.refused.at(now)
	return m
}

// Complete calls a model. A reply that cannot be stored is the provider's failure.
func (r *Router) Complete(ctx context.Context, target turn.Target, call wire.Call) (wire.Reply, error) {
	b := r.backend(target)
	reply, err := r.completeCounted(ctx, b, call)
	if d := r.discoveryOf(b, call.Model, target); d != nil {
		d.noteCall(err)
	}
	if !reply.Usage.Summed {
		r.noteRead(call.Model, reply.Usage.Input)
	}
	return reply, err
}

// Passage returns the client to pass a request with no session to, and the name that
// the model has there, if that differs. The client is nil for a backend that speaks
// another API, to which the request has to be translated.
func (r *Router) Passage(api wire.API, model string) (client *Client, name string, err error) {
	limits, err := r.Routes().route(model)
	client, overHTTP := r.backend(limits.Target).(*Client)
	if overHTTP && api.Name() == string(APIResponses) {
		client = client.forResponses()
	}
	if err != nil || !overHTTP || string(client.API()) != api.Name() {
		client = nil
	}
	return client, limits.Target.Name, err
}

// InferencePassage is like [Router.Passage] for one of [InferenceRoutes]. Those
// are never translated, so it refuses a backend that cannot have them.
func (r *Router) InferencePassage(route, model string) (client *Client, name string, err error) {
	limits, err := r.Routes().route(model)
	if err != nil {
		return nil, "", err
	}
	backend := r.backend(r.chooseAPI(model, limits.Target))
	client, overHTTP := backend.(*Client)
	if !overHTTP || !client.HasInferenceRoutes() {
		return nil, "", turn.Refuse(turn.CodeUnsupported, "model",
			"the backend of the model %.80q (%s) serves only chat: %s needs a server with the api openai or responses",
			model, cmp.Or(limits.Target.Backend, backend.Name()), route)
	}
	return client, limits.Target.Name, nil
}
