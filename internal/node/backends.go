package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/turnpipe/turnpipe/internal/backend"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/internal/wire"
)

const compatibleProfile = "compatible"

// The first of each is the default, for a URL that is no well-known provider's.
var (
	httpAPIs = []string{string(backend.APIOpenAI), string(backend.APIAnthropic), string(backend.APIResponses)}
	profiles = []string{compatibleProfile, "openai", "mistral", "qwen", "gemini", "deepseek"}
)

// Backend is a named place where models are served.
type Backend struct {
	// HTTP holds the API of any backend. Command is for the API command alone.
	HTTP    backend.Config
	Command backend.CommandConfig
	// Profile holds for each of its models that has none of its own.
	Profile string
}

// withDefaults fills in an API and a profile that are not set, from the URL.
func (b Backend) withDefaults() Backend {
	provider := backend.ProviderAt(b.HTTP.BaseURL)
	if b.HTTP.API == "" && b.Profile == "" {
		b.HTTP.API, b.HTTP.AlsoResponses = provider.API, provider.AlsoResponses
	}
	b.HTTP.API = cmp.Or(b.HTTP.API, backend.APIOpenAI)
	if b.HTTP.API == provider.API {
		b.Profile = cmp.Or(b.Profile, provider.Profile)
	}
	b.Profile = cmp.Or(b.Profile, compatibleProfile)
	return b
}

// open makes no connection.
func (b Backend) open(name string) (backend.Backend, error) {
	if b.HTTP.API == backend.APICommand {
		return backend.NewCommand(name, b.Command), nil
	}
	return backend.New(b.HTTP)
}

// target addresses a backend. The empty profile is the backend's own.
func (b Backend) target(name, profile string) (turn.Target, error) {
	renderer, err := rendererFor(b.HTTP.API, cmp.Or(profile, b.Profile))
	return turn.Target{Backend: name, Renderer: renderer}, err
}

// rendererFor gives the empty name for the compatible renderer.
func rendererFor(api backend.API, profile string) (name string, err error) {
	switch plain := profile == "" || profile == compatibleProfile; {
	case api == backend.APICommand && plain:
		name = "text/1"
	case api != "" && api != backend.APIOpenAI:
		if name = wire.LatestRenderer(string(api)); !plain {
			return "", fmt.Errorf("a profile is for the api openai, not %s", api)
		}
	case profile == "openai":
		name = "openai-strict/1"
	case !plain:
		name = wire.LatestRenderer(profile)
	}
	_, err = wire.RendererNamed(name)
	return name, err
}

// backend takes the empty name for the upstream.
func (c *Config) backend(name string) (Backend, bool) {
	if name == "" {
		return Backend{HTTP: c.Upstream, Profile: c.UpstreamProfile}.withDefaults(), true
	}
	b, known := c.Backends[name]
	return b, known
}

// settleUpstream gives the upstream its defaults and its headers, once everything has been read.
func (c *Config) settleUpstream(getenv func(string) string) error {
	upstream, _ := c.backend("")
	c.Upstream, c.UpstreamProfile = upstream.HTTP, upstream.Profile
	return c.settleHeaders(getenv)
}

// setDefault gives a backend the models that name none.
func (c *Config) setDefault(name string, b Backend) (err error) {
	switch other := c.Routes.Limits.Target.Backend; {
	case other != "":
		return fmt.Errorf("%q is the default already", other)
	case c.Upstream.BaseURL != "":
		return errors.New("it cannot be the default while upstream is set, which takes the same models")
	}
	c.Routes.Limits.Target, err = b.target(name, "")
	return err
}

// hasNoDefault says that a model is served only if it names a backend. The offline
// model is for a gateway with no real one.
func (c *Config) hasNoDefault() bool {
	return len(c.Backends) > 0 && c.Upstream.BaseURL == "" && c.Routes.Limits.Target.Backend == ""
}

// settleRoutes decides where the unlisted models go, once everything has been read.
func (c *Config) settleRoutes() (err error) {
	c.Routes.OnlyListed = c.hasNoDefault()
	upstream, _ := c.backend("")
	target, err := upstream.target("", "")
	switch {
	case c.Upstream.BaseURL == "" && (c.Upstream.API != backend.APIOpenAI || c.UpstreamProfile != compatibleProfile):
		return errors.New("upstream-api and upstream-profile describe upstream, which is not set")
	case err != nil:
		return fmt.Errorf("upstream: %w", err)
	case c.Routes.Limits.Target.Backend == "":
		c.Routes.Limits.Target = target
	}
	for _, model := range append([]string{c.Routes.Summary.Model}, c.Routes.Summary.Fallbacks...) {
		if _, listed := c.Routes.Model(model); model != "" && !listed && c.Routes.OnlyListed {
			return fmt.Errorf("the summary model %q has no backend: list it under models", model)
		}
	}
	return nil
}

func (n *Node) openBackends() (err error) {
	n.metrics = prometheus.NewRegistry()
	n.Models = backend.NewRouter(n.cfg.Routes, n.metrics, n.logger)
	if n.Models.Upstream, err = backend.New(n.cfg.Upstream); err != nil {
		return err
	}
	n.onStop(infallibly(n.Models.Upstream.Close))
	n.onStop(infallibly(n.Models.Close))
	n.Models.Named = map[string]backend.Backend{}
	for name, b := range n.cfg.Backends {
		if n.Models.Named[name], err = b.open(name); err != nil {
			return fmt.Errorf("the backend %q: %w", name, err)
		}
		n.onStop(infallibly(n.Models.Named[name].Close))
	}
	return nil
}

// Probe warns of each backend that cannot be reached. One may well start after its
// gateway, so that is no reason to stop.
func (n *Node) Probe(ctx context.Context) {
	var probing sync.WaitGroup
	probe := func(logger *slog.Logger, b backend.Backend) {
		probing.Go(func() {
			if err := b.Probe(ctx); err != nil && ctx.Err() == nil {
				logger.Warn(err.Error())
			}
		})
	}
	probe(n.logger, n.Models.Upstream)
	for name, b := range n.Models.Named {
		probe(n.logger.With("backend", name), b)
	}
	probing.Wait()
}

// reloadPipeline applies the pipeline's settings. Backends are fixed at the start, and
// models that were written for other backends must not reach these, so then they wait too.
func (n *Node) reloadPipeline(cfg *Config) (needRestart []string) {
	routes := cfg.Routes
	if !n.cfg.sameBackends(cfg) {
		old := n.Models.Routes()
		routes.Limits.Target, routes.Models, routes.OnlyListed = old.Limits.Target, old.Models, old.OnlyListed
		routes.Summary.Model, routes.Summary.Fallbacks = old.Summary.Model, old.Summary.Fallbacks
		needRestart = []string{"backends", "models", "summary-model", "summary-fallbacks"}
	}
	n.Models.SetRoutes(routes)
	n.pipeline.Reconfigure(cfg.Pipeline)
	return needRestart
}

func (c *Config) sameBackends(other *Config) bool {
	if c.Upstream.API != other.Upstream.API || c.Upstream.AlsoResponses != other.Upstream.AlsoResponses {
		return false
	}
	return len(c.Backends)+len(other.Backends) == 0 ||
		reflect.DeepEqual(c.Backends, other.Backends) && c.Upstream.BaseURL == other.Upstream.BaseURL
}
