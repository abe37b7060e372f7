// Package shadow tries an engine on live traffic (X7). It reruns each session's log behind the turns, on a host in
// memory, and measures the prompts that the engine would have led to. It has no way to write to a session.
package shadow

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/bus"
	"github.com/turnpipe/turnpipe/internal/registry"
	"github.com/turnpipe/turnpipe/internal/replay/whatif"
	"github.com/turnpipe/turnpipe/internal/work"
	"github.com/turnpipe/turnpipe/projections"
)

const (
	// maxSessions bounds those that wait, and those whose scores are kept.
	maxSessions = 10_000
	// maxLogBytes bounds the logs whose reruns are in memory, each of which takes about four times its log.
	maxLogBytes = 64 << 20
	// A session that the engine has failed is tried again at its first turn after retryAfter.
	retryAfter = 10 * time.Minute
	// idleFor is the pause while no session waits, and while the engine is away.
	idleFor = 200 * time.Millisecond
	// maxRest bounds the rest after a part whose time went in waiting for the engine.
	maxRest = 5 * time.Second
)

// Log is all that a shadow can do with sessions.
type Log interface {
	Head(subject string) (projections.Head, error)
	// Advance folds the next of the frames that s lacks.
	Advance(ctx context.Context, s *projections.Session, head projections.Head, observe func(events.Event) error) error
}

// Config holds a shadow's parts.
type Config struct {
	Log Log
	// Holder is this gateway. It shadows the sessions that it served last.
	Holder string
	// Engines is only asked for a client, so a shadow's failure quarantines nothing.
	Engines interface {
		Ready(id, tenant string) (registry.Choice, bool)
	}
	Logger *slog.Logger
}

// Shadow is safe for concurrent use. It does nothing until it has an engine.
type Shadow struct {
	mu     sync.Mutex
	engine string
	// waiting holds the subjects of the sessions that have changed, and results what is known of each.
	waiting *simplelru.LRU[string, struct{}]
	results *simplelru.LRU[string, Result]

	// Only [Shadow.Run] uses what follows.
	Config
	reruns *simplelru.LRU[string, *rerun]
	bytes  int
}

// rerun is a session as far as it has been followed.
type rerun struct {
	*whatif.Live
	client   *bus.Client
	recorded projections.Session
	// bytes is what it counts for in [Shadow.bytes].
	bytes int
}

// New returns a shadow with no engine.
func New() *Shadow {
	s := &Shadow{}
	// These fail only for a size below 1.
	s.waiting, _ = simplelru.NewLRU[string, struct{}](maxSessions, nil)
	s.results, _ = simplelru.NewLRU[string, Result](maxSessions, nil)
	s.reruns, _ = simplelru.NewLRU(maxSessions, func(_ string, r *rerun) {
		s.bytes -= r.bytes
		r.Close()
	})
	return s
}

// Select changes the engine, and forgets what the last one scored. The empty id is none.
func (s *Shadow) Select(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if id != s.engine {
		s.engine = id
		s.waiting.Purge()
		s.results.Purge()
	}
}

// Changed takes note of a session's new frame. It never waits for the engine.
func (s *Shadow) Changed(subject string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.engine != "" && !s.waiting.Contains(subject) {
		s.waiting.Add(subject, struct{}{})
	}
}

// Run takes the sessions in turn, a part of a log at a time, until ctx ends. After each part it rests
// for as long as that took, so it uses at most half of one processor.
func (s *Shadow) Run(ctx context.Context, cfg Config) {
	s.Config = cfg
	defer s.reruns.Purge()
	for pause, last := time.Duration(0), ""; work.Sleep(ctx, pause) == nil; {
		s.mu.Lock()
		engine := s.engine
		subject, _, waits := s.waiting.RemoveOldest()
		s.mu.Unlock()
		if engine != last {
			s.reruns.Purge()
		}
		start := time.Now()
		pause, last = idleFor, engine
		if waits && s.visit(ctx, engine, subject) {
			pause = min(time.Since(start), maxRest)
		}
	}
}

// visit returns false if the session has to wait for the engine.
func (s *Shadow) visit(ctx context.Context, engine, subject string) (visited bool) {
	head, err := s.Log.Head(subject)
	if err != nil {
		s.Logger.Warn("the shadow engine skips a session that cannot be read", "subject", subject, "error", err)
		return true
	}
	if r, has := s.reruns.Peek(subject); has && r.recorded.ID != head.ID {
		s.reruns.Remove(subject)
	}
	earlier := s.resultFor(subject, head.ID)
	if !head.Exists() || head.Err() != nil || head.Holder != s.Holder || time.Since(earlier.failedAt) < retryAfter {
		return true
	}
	choice, ready := s.Engines.Ready(engine, head.Tenant)
	if !ready {
		s.Changed(subject)
		return false
	}
	result := Result{Tenant: head.Tenant, Key: head.Key, SessionID: head.ID, UpdatedAt: head.Updated}
	totals, more, err := s.advance(ctx, choice.Client, head)
	result.Scores = totals.Scores
	if err != nil && ctx.Err() == nil {
		s.reruns.Remove(subject)
		result.Failure, result.failedAt = registry.Brief(err), time.Now()
		s.Logger.Warn("the shadow engine failed", "engine", engine, "session", head.ID, "cause", result.Failure)
	}
	if more && err == nil {
		s.Changed(subject)
	}
	// A rerun that has had to start again keeps its earlier scores until it has caught up with them.
	if result.Recorded.Steps < earlier.Recorded.Steps {
		result.Scores = earlier.Scores
	}
	s.keep(engine, subject, result)
	return true
}

func (s *Shadow) advance(ctx context.Context, client *bus.Client, head projections.Head) (_ whatif.Totals, more bool, err error) {
	r, has := s.reruns.Get(head.Subject)
	if !has || r.client != client {
		s.reruns.Remove(head.Subject)
		r = &rerun{client: client}
		if r.Live, err = whatif.StartLive(ctx, whatif.Options{Engine: client}); err != nil {
			return whatif.Totals{}, false, err
		}
		s.reruns.Add(head.Subject, r)
	}
	if r.bytes > maxLogBytes {
		return r.Totals(), false, fmt.Errorf("only the first %d MiB of a session's log are rerun", maxLogBytes>>20)
	}
	err = s.Log.Advance(ctx, &r.recorded, head, func(e events.Event) error { return r.Observe(&r.recorded, e) })
	s.bytes += r.recorded.Bytes - r.bytes
	r.bytes = r.recorded.Bytes
	for s.bytes > maxLogBytes && s.reruns.Len() > 1 {
		s.reruns.RemoveOldest()
	}
	return r.Totals(), r.recorded.Version < head.Version, err
}
