// Package handlers is the host of a session. It is the shell around the pure turn machine: it
// writes what the machine decides to a journal, and makes the calls that it asks for, with a file
// for each lifecycle point. Live turns, what-if and tests all run it, on JetStream or in memory.
//
// It is the gateway's own. Its arguments are internal types, so other programs
// reach it over HTTP, and engines over the bus.
package handlers

import (
	lru "github.com/hashicorp/golang-lru/v2"

	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel/trace"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/bus"
	"github.com/turnpipe/turnpipe/internal/registry"
	"github.com/turnpipe/turnpipe/internal/sessions"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/legacy"
)

// Models are the models that a host can call.
type Models interface {
	// Discover asks a model's server for its limits, unless Describe has them already. It may wait for a bounded time.
	Discover(ctx context.Context, name string)
	Describe(name string) turn.Model
	// Complete returns ctx's error, the relay's own, or a [*wire.Failure]. Chunks may have been relayed before it.
	Complete(ctx context.Context, target turn.Target, call wire.Call) (wire.Reply, error)
	Learn(name string, lesson turn.Lesson)
}

// Engines are the plugins that a host can call. [registry.Registry] describes the methods.
type Engines interface {
	EngineOf(events.OwnEngine) (id string, isOwn bool)
	Resolve(ctx context.Context, tenant string, own events.OwnEngine, began string) (registry.Choice, error)
	Ready(id, tenant string) (registry.Choice, bool)
	StandIn(failed registry.Choice, reason string, broken bool) (registry.Choice, error)
	Quarantine(c *bus.Client, tenant, operation string, cause error, source registry.Source) *registry.Quarantine
	EraseCauses(isDeleted func(registry.Source) bool)
	Quarantined(id, tenant string) *registry.Quarantine
	Disabled(id string) bool
	HasMemory() bool
	Memory(ctx context.Context, tenant string) *bus.Client
}

// Config holds a pipeline's parts.
type Config struct {
	World   sessions.World
	Journal sessions.Journal
	// Models returns the models as a tenant has them.
	Models  func(tenant string) Models
	Engines Engines
	Logger  *slog.Logger
	Settings
	// The rest are optional.
	Peers sessions.Peers
	// DrainTimeout is how long another gateway's uninstall waits for the leases of this one.
	DrainTimeout time.Duration
	// Summarise runs the built-in summariser.
	Summarise func(legacy.Summariser, context.Context, legacy.Job) (legacy.Summary, error)
	Metrics   prometheus.Registerer
	Tracer    trace.Tracer
}

// Settings are the operator's choices.
type Settings struct {
	// MaxWaiting bounds the requests that wait for one session.
	MaxWaiting int
	// CacheBytes bounds the memory of the sessions that no request is using.
	CacheBytes int
	// TrimBytes is as in [sessions.Config].
	TrimBytes int
	// CallTimeout bounds most lifecycle calls. MaintainTimeout bounds bootstrap and
	// foreground maintenance, and CompactTimeout the summariser and background work.
	CallTimeout, MaintainTimeout, CompactTimeout time.Duration
	// LeaseTerm is how long a lease lasts unless its holder renews it.
	LeaseTerm time.Duration
	// TurnIdleTimeout is how long a tool loop waits for its results.
	TurnIdleTimeout time.Duration
	// Retention, if set, is how long an idle session is kept.
	Retention time.Duration
	// IdleFlush is how long a session's notes wait for a frame to ride on.
	IdleFlush time.Duration
}

// Pipeline serves every session, and reads them as its store does. It is safe for concurrent use.
type Pipeline struct {
	*sessions.Store
	cfg     Config
	current atomic.Pointer[Settings]
	metrics *metrics
	// unsendable holds the latest questions that were refused. It is in no log, since a refusal stores nothing.
	unsendable  *lru.Cache[turn.Question, struct{}]
	completions completionStreaks
}

// New returns a pipeline that works only on request, until [Pipeline.Sweep].
func New(ctx context.Context, cfg Config) *Pipeline {
	if cfg.Summarise == nil {
		cfg.Summarise = legacy.Summariser.Summarise
	}
	const maxUnsendable = 4096
	p := &Pipeline{cfg: cfg}
	p.unsendable, _ = lru.New[turn.Question, struct{}](maxUnsendable) // only a size of 0 is an error
	p.Store = sessions.New(ctx, sessions.Config{
		World: cfg.World, Journal: cfg.Journal, Peers: cfg.Peers, Writing: p.observeWrite,
		CacheBytes: cfg.CacheBytes, TrimBytes: cfg.TrimBytes, DrainTimeout: cfg.DrainTimeout, Logger: cfg.Logger,
	})
	p.metrics = newMetrics(p)
	p.Reconfigure(cfg.Settings)
	return p
}

// Reconfigure changes the settings for the work that starts from now on. CacheBytes
// stays as it was.
func (p *Pipeline) Reconfigure(s Settings) { p.current.Store(&s) }

func (p *Pipeline) settings() *Settings { return p.current.Load() }

// session is a session with its host.
type session struct {
	*sessions.Session
	p *Pipeline
	caller
}

// caller is what a request lends to the model calls that it leads to.
type caller struct {
	// models is nil where there is no request, until [session.lend] has found the session's tenant.
	models Models
	// streams says that they are to be streamed too. The backends of agents' subscriptions take nothing else.
	streams bool
}

func callerOf(models Models, req *wire.Request) caller {
	return caller{models, req.Stream && req.API != wire.Common()}
}

// open returns the subject's session, which the caller must close.
func (p *Pipeline) open(subject string) *session {
	return &session{Session: p.Open(subject), p: p}
}

// keep opens the session again, for work that outlasts the request.
func (s *session) keep() *session { return &session{s.p.Open(s.Subject), s.p, s.caller} }

// report logs why background work has failed. An engine's failure has been logged already.
func (s *session) report(what string, err error) {
	if !isEngineFailure(err) {
		s.Report(what, err)
	}
}

func isEngineFailure(err error) bool {
	_, is := errors.AsType[*engineFailure](err)
	return is
}

func isRefusal(err error) bool {
	_, is := errors.AsType[*turn.Refusal](err)
	return is
}
