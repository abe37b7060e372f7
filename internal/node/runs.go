package node

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/spf13/pflag"

	"github.com/turnpipe/turnpipe/internal/backend"
	"github.com/turnpipe/turnpipe/internal/gateway"
	"github.com/turnpipe/turnpipe/internal/turn"
)

// providerWindow is the window of a run's own provider, unless one is set or the threshold is a share of it.
// The agent knows the real one and compacts by it, so the gateway waits until the provider refuses a prompt.
const providerWindow = 2_000_000

// maxProviders bounds the providers that one run keeps connections and learned limits for.
const maxProviders = 32

type providerAddress struct {
	url string
	api backend.API
}

// runModels implements [gateway.RunModels].
type runModels struct {
	// upstream is nil if the run keeps its providers, and client is nil unless the run has opened it.
	upstream *backend.Router
	client   *backend.Client

	routes    backend.Routes
	config    backend.Config
	providers *lru.Cache[providerAddress, *backend.Router]
	logger    *slog.Logger
}

// openRun makes a run's routers. Of the gateway's backends and keys it has none, unless it asks for them.
func (n *Node) openRun(req gateway.RunRequest) (gateway.RunModels, error) {
	var c Config
	settings := c.settings()
	c.Upstream.IdleTimeout = n.cfg.Upstream.IdleTimeout
	c.Routes = n.routesForRun(req)
	for _, name := range slices.Sorted(maps.Keys(req.Settings)) {
		if err := n.applyToRun(&c, settings.Lookup(name), name, req); err != nil {
			return nil, err
		}
	}
	m := &runModels{routes: c.Routes, config: c.Upstream, logger: n.logger}
	m.providers, _ = lru.NewWithEvict(maxProviders, func(_ providerAddress, r *backend.Router) { r.Upstream.Close() }) // fails only for a size below 1
	switch {
	case req.GatewayModels:
		m.upstream = backend.NewRouter(pinModel(c.Routes, req.Model), nil, n.logger)
		m.upstream.Upstream, m.upstream.Named = n.Models.Upstream, n.Models.Named
	case c.Upstream.BaseURL != "":
		if err := c.settleUpstream(func(string) string { return "" }); err != nil {
			return nil, err
		}
		routes, err := routesTo(c.Routes, c.Upstream.API, c.UpstreamProfile)
		if err != nil {
			return nil, fmt.Errorf("upstream: %w", err)
		}
		if m.client, err = backend.New(c.Upstream); err != nil {
			return nil, err
		}
		m.upstream = backend.NewRouter(pinModel(routes, req.Model), nil, n.logger)
		m.upstream.Upstream = m.client
	case req.Model != "":
		return nil, errors.New("--model names a model of --upstream: without that, give the command its own option for a model")
	}
	return m, nil
}

// routesForRun returns what a run's settings are laid over. The sizes and summary models of a
// gateway that has backends describe those, and so are not used for any other.
func (n *Node) routesForRun(req gateway.RunRequest) backend.Routes {
	routes := *n.Models.Routes()
	routes.Models = maps.Clone(routes.Models)
	if req.GatewayModels {
		return routes
	}
	if n.cfg.hasBackends() {
		routes = backend.Routes{Limits: turn.DefaultLimits, MaxRetryWait: routes.MaxRetryWait, Summary: turn.SummarySettings{Guidance: routes.Summary.Guidance}}
	}
	isRelative := routes.Limits.Threshold.Percent > 0 || strings.HasSuffix(req.Settings["compact-threshold"], "%")
	if req.Settings["upstream"] == "" && routes.Limits.Window == turn.DefaultLimits.Window && !isRelative {
		routes.Limits.Window = providerWindow
	}
	return routes
}

func (c *Config) hasBackends() bool { return c.Upstream.BaseURL != "" || len(c.Backends) > 0 }

// applyToRun sets one of a run's own settings, for the listed models too. Any other it only checks.
func (n *Node) applyToRun(c *Config, setting *pflag.Flag, name string, req gateway.RunRequest) error {
	value := req.Settings[name]
	switch {
	case setting == nil:
		return fmt.Errorf("this gateway has no setting %.64q", name)
	case !IsRunSetting(name):
		return n.checkShared(setting, value)
	case req.GatewayModels && strings.HasPrefix(name, "upstream"):
		return fmt.Errorf("--%s cannot apply to the gateway's own backends", name)
	}
	if err := set(setting, "--"+name, value); err != nil {
		return err
	}
	for model, limits := range c.Routes.Models {
		own := pflag.NewFlagSet(model, pflag.ContinueOnError)
		LimitFlags(own, &limits)
		if own.Lookup(name) != nil {
			_ = own.Set(name, value) // the same value has just been accepted
			c.Routes.Models[model] = limits
		}
	}
	return nil
}

// routesTo sends every model to a router's Upstream, under its own name.
func routesTo(routes backend.Routes, api backend.API, profile string) (backend.Routes, error) {
	target, err := Backend{HTTP: backend.Config{API: api}}.target("", profile)
	routes.Limits.Target = target
	routes.Models = maps.Clone(routes.Models)
	for model, limits := range routes.Models {
		limits.Target = target
		routes.Models[model] = limits
	}
	return routes, err
}

// pinModel has one model answer for all but the summary models.
func pinModel(routes backend.Routes, model string) backend.Routes {
	if model == "" {
		return routes
	}
	pinned := routes
	pinned.OnlyListed, pinned.Models = false, map[string]turn.Limits{}
	for _, name := range append([]string{model, routes.Summary.Model}, routes.Summary.Fallbacks...) {
		if name != "" {
			pinned.Models[name], _ = routes.Model(name)
		}
	}
	pinned.Limits = pinned.Models[model]
	pinned.Limits.Target.Name = cmp.Or(pinned.Limits.Target.Name, model)
	return pinned
}

func (m *runModels) Upstream() *backend.Router { return m.upstream }

func (m *runModels) Provider(url string, api backend.API) (*backend.Router, error) {
	address := providerAddress{url, api}
	config := backend.Config{API: api, BaseURL: url, ClientKey: true, IdleTimeout: m.config.IdleTimeout}
	if router, open := m.providers.Get(address); open {
		return router, nil
	}
	routes, err := routesTo(m.routes, api, "")
	if err != nil {
		return nil, err
	}
	routes.NoDiscovery = true // the agent sizes its own prompts
	router := backend.NewRouter(routes, nil, m.logger)
	if router.Upstream, err = backend.New(config); err != nil {
		return nil, err
	}
	if earlier, raced, _ := m.providers.PeekOrAdd(address, router); raced {
		return earlier, nil
	}
	return router, nil
}

func (m *runModels) Close() {
	m.providers.Purge()
	if m.upstream != nil {
		m.upstream.Close()
	}
	if m.client != nil {
		m.client.Close()
	}
}
