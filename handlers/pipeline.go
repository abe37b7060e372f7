// Package handlers runs turns. It is the shell around the pure turn machine: it
// queues a session's requests, appends what the machine decides to the log, and
// makes the calls that it asks for, with a file for each lifecycle point.
//
// It is the gateway's own. Its arguments are internal types, so other programs
// reach it over HTTP, and engines over the bus.
package handlers

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/oklog/ulid/v2"
	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel/trace"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/peers"
	"github.com/turnpipe/turnpipe/internal/registry"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/internal/wire"
)

// ErrUnavailable marks a failure of the log or the bus. The request can be sent again.
var ErrUnavailable = errors.New("the gateway cannot serve this now")

// Models are the models that a host can call.
type Models interface {
	Describe(name string) turn.Model
	// Complete returns ctx's error, the relay's own, or a [*wire.Failure]. Chunks may have been relayed before it.
	Complete(ctx context.Context, target turn.Target, call wire.Call) (wire.Reply, error)
	Learn(name string, lesson turn.Lesson)
}

// Config holds a pipeline's parts.
type Config struct {
	// Holder names this process in claims and leases. It is never reused.
	Holder string
	Shards []Shard
	Peers  *peers.Peers
	// DrainTimeout is how long another gateway's uninstall waits for the leases of this one.
	DrainTimeout time.Duration
	Models       Models
	Engines      *registry.Registry
	Settings     Settings
	Metrics      prometheus.Registerer
	Logger       *slog.Logger
	// Tracer is nil unless traces are wanted.
	Tracer trace.Tracer
}

// Pipeline serves every session. It is safe for concurrent use.
type Pipeline struct {
	cfg      Config
	env      turn.Env
	current  atomic.Pointer[Settings]
	sessions *cache
	leases   leases
	metrics  *metrics
	// These keep a full disk from filling the operator's log too.
	writeErrors, workErrors repeats

	// ctx bounds the work that outlives its request, and background counts it.
	ctx        context.Context
	stop       context.CancelFunc
	background sync.WaitGroup
}

// Start returns a pipeline that is following the log, and finishing the work that
// an earlier process left.
func Start(ctx context.Context, cfg Config) (*Pipeline, error) {
	ends := make([]uint64, len(cfg.Shards))
	for i, sh := range cfg.Shards {
		var err error
		if ends[i], err = sh.Log.End(ctx); err != nil {
			return nil, err
		}
	}
	p := &Pipeline{
		cfg:      cfg,
		env:      turn.Env{Holder: cfg.Holder, Now: time.Now, NewID: func() string { return ulid.Make().String() }},
		sessions: newCache(cfg.Settings.CacheBytes),
	}
	p.metrics = newMetrics(p)
	p.Reconfigure(cfg.Settings)
	p.ctx, p.stop = context.WithCancel(context.WithoutCancel(ctx))
	for i, sh := range cfg.Shards {
		p.background.Go(func() { p.project(sh) })
		p.background.Go(func() { p.flush(sh) })
		p.background.Go(func() {
			if sh.Views.Await(p.ctx, ends[i]) == nil {
				p.background.Go(func() { p.expire(sh) })
				p.sweep(sh)
			}
		})
	}
	p.answerPeers()
	return p, nil
}

// Ready returns why a turn could not be served at once, or nil: the log takes writes,
// and the projections get to its end before ctx does.
func (p *Pipeline) Ready(ctx context.Context) error {
	for _, sh := range p.cfg.Shards {
		if err := sh.Log.Writable(ctx); err != nil {
			return err
		}
		if err := sh.catchUp(ctx, events.AllSubjects); err != nil {
			return err
		}
	}
	return nil
}

// Close waits for the leases that are held until ctx ends, and then cancels all
// background work. Requests must have ended. What is left owed is in the log, for
// the next process.
func (p *Pipeline) Close(ctx context.Context) {
	p.leases.await(ctx, func(*lease) bool { return true })
	p.stop()
	p.background.Wait()
}

// every calls do at each interval until the pipeline closes.
func (p *Pipeline) every(interval time.Duration, what string, do func() error) {
	var errs repeats
	for ticks := time.Tick(interval); ; {
		if err := do(); errs.isNews(err) && p.ctx.Err() == nil {
			p.cfg.Logger.Error("could not "+what, "error", err)
		}
		select {
		case <-ticks:
		case <-p.ctx.Done():
			return
		}
	}
}

// report logs why background work has failed. An engine's failure has been logged already.
func (p *Pipeline) report(s *session, what string, err error) {
	if _, engines := errors.AsType[*engineFailure](err); !engines && p.ctx.Err() == nil && p.workErrors.isNews(err) {
		p.cfg.Logger.Warn("could not "+what+" yet", "subject", s.subject, "error", err)
	}
}

// repeats lets an error be logged once, however long it lasts.
type repeats struct{ last atomic.Value }

// isNews takes each outcome, and is true of an error that differs from the one before.
func (r *repeats) isNews(err error) bool {
	if err == nil {
		r.last.Store("")
		return false
	}
	return r.last.Swap(err.Error()) != err.Error()
}
