package registry

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/bus"
	"github.com/turnpipe/turnpipe/internal/bus/protocol"
	"github.com/turnpipe/turnpipe/internal/sessions/peers"
	"github.com/turnpipe/turnpipe/legacy"
	"github.com/turnpipe/turnpipe/store"
)

// Builtin makes a plugin that runs in this process. It has one of the two factories.
type Builtin struct {
	ID     string
	Engine func() (engine.Engine, error)
	Memory func() (engine.Memory, error)
	// Shipped marks one that comes with the gateway. Its index is this node's own. It gives its id up
	// to a plugin that is installed or configured under it, and to any other while that has a worker.
	Shipped bool
}

// Config holds a registry's parts.
type Config struct {
	// Host reaches remote workers, and Local the built-in plugins. They may be one.
	Host, Local *bus.Host
	Peers       *peers.Peers
	Control     *store.Control
	Builtins    []Builtin
	// Changed is called after a change to a plugin, here or on another gateway.
	Changed func(id string, credentials bool)
	Metrics prometheus.Registerer
	Logger  *slog.Logger
}

// Settings are the operator's choices.
type Settings struct {
	// Engine and Memory are the slots as configured, and Generation orders
	// configurations.
	Engine, Memory string
	Generation     int
	// Commands lists the plugins that the node runs as commands.
	Commands []string
	// Strict fails a turn where legacy would stand in for a broken engine.
	Strict bool
	// Cooldown, if set, ends a quarantine.
	Cooldown time.Duration
}

// Registry is safe for concurrent use.
type Registry struct {
	cfg    Config
	legacy *bus.Client

	quarantinesTotal, fallbacksTotal *prometheus.CounterVec

	// changeMu lets one change at a time go to the control log, and guards factories.
	changeMu sync.Mutex

	mu       sync.Mutex
	settings Settings
	shared   shared
	// changed is when this gateway last saw the shared state change, or started.
	changed     time.Time
	builtins    map[string]loaded
	quarantines map[string]map[scope]*Quarantine
}

// loaded is a built-in plugin, or why it could not be made.
type loaded struct {
	Builtin
	client *bus.Client
	err    error
}

// Start loads the built-in plugins. [Registry.Configure] must come next.
func Start(ctx context.Context, cfg Config) (r *Registry, err error) {
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return promauto.With(cfg.Metrics).NewCounterVec(prometheus.CounterOpts{Namespace: "pipeline", Name: name, Help: help}, labels)
	}
	r = &Registry{
		cfg: cfg, builtins: map[string]loaded{}, quarantines: map[string]map[scope]*Quarantine{},
		quarantinesTotal: counter("engine_quarantines_total", "Quarantines.", "engine", "operation", "cause"),
		fallbacksTotal:   counter("engine_fallbacks_total", "Operations that legacy served for another engine.", "engine"),
	}
	if r.legacy, err = cfg.Local.Run(ctx, legacy.Engine{}); err != nil {
		return nil, err
	}
	r.builtins[engine.LegacyID] = loaded{Builtin: Builtin{ID: engine.LegacyID}, client: r.legacy}
	for _, b := range cfg.Builtins {
		if _, taken := r.builtins[b.ID]; taken {
			return nil, fmt.Errorf("the id %q is taken by another built-in plugin", b.ID)
		}
		if err := r.load(ctx, b); err != nil {
			return nil, err
		}
	}
	r.answerPeers()
	return r, nil
}

// load runs a factory. Only a failure of the bus is an error: the plugin's own
// quarantines it.
func (r *Registry) load(ctx context.Context, b Builtin) error {
	l := loaded{Builtin: b}
	if l.client, l.err = r.create(ctx, b); errors.Is(l.err, bus.ErrBus) {
		return l.err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.builtins[b.ID] = l; l.err != nil {
		r.quarantine(b.ID, everyone, 0, "factory", l.err)
	}
	return nil
}

func (r *Registry) create(ctx context.Context, b Builtin) (client *bus.Client, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
		}
	}()
	if b.Memory != nil {
		m, err := b.Memory()
		if err != nil {
			return nil, err
		}
		return r.cfg.Local.RunMemory(ctx, m)
	}
	e, err := b.Engine()
	if err != nil {
		return nil, err
	}
	if id := e.Info().ID; id != b.ID {
		return nil, fmt.Errorf("invalid registration: the plugin %q made an engine with the id %q", b.ID, id)
	}
	return r.cfg.Local.Run(ctx, e)
}

// builtin returns the built-in plugin that has the id now. The caller holds mu.
func (r *Registry) builtin(id string) (loaded, bool) {
	b, found := r.builtins[id]
	if !b.Shipped {
		return b, found
	}
	reserved, remote := r.shared.Plugins[id].Secret != nil || slices.Contains(r.settings.Commands, id), r.cfg.Host.Remote(id)
	return b, !reserved && (remote == nil || remote.Workers() == 0)
}

// ForgetHere has this node's shipped engines drop a deleted session. The call that they are
// owed reaches only one node's.
func (r *Registry) ForgetHere(ctx context.Context, sessionID string) {
	r.mu.Lock()
	builtins := slices.Collect(maps.Values(r.builtins))
	r.mu.Unlock()
	for _, b := range builtins {
		if b.Shipped && b.client != nil && b.client.Has(protocol.OnSessionDeleted) {
			params := engine.SessionDeletedParams{Call: engine.Call{SessionID: sessionID}}
			req := bus.Request{Method: protocol.OnSessionDeleted, SessionID: sessionID, Params: params, Timeout: time.Second}
			if err := b.client.Call(ctx, req, &struct{}{}); err != nil && ctx.Err() == nil {
				r.cfg.Logger.Warn("an engine could not drop a deleted session", "engine", b.ID, "error", err)
			}
		}
	}
}

// lookup returns a plugin's client, which is nil if it has none, and why it cannot
// be called. The caller holds mu.
func (r *Registry) lookup(id string) (*bus.Client, error) {
	if b, builtin := r.builtin(id); builtin {
		return b.client, b.err
	}
	switch c := r.cfg.Host.Remote(id); {
	case c != nil && c.Problem() != nil:
		return c, c.Problem()
	case c == nil || c.Workers() == 0:
		return c, bus.ErrMissing
	default:
		return c, nil
	}
}
