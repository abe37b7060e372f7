package handlers

import (
	"context"
	"sync"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/projections"
)

// The purposes of a lease.
const (
	purposeCompact  = "compact"
	purposeMaintain = "maintain"
)

// lease lends a session to work that runs beside its turns. It is renewed until it
// is released, so it expires only if this process stops or stalls.
type lease struct {
	session               *session
	id, sessionID, engine string
	// ctx ends when the lease does, and released is closed once that is in the log.
	ctx      context.Context
	cancel   context.CancelCauseFunc
	released chan struct{}
}

func (l *lease) hold() hold { return hold{sessionID: l.sessionID, lease: l} }

// lease accepts a lease, which the caller must release.
func (s *session) lease(ctx context.Context, engineID, purpose string) (*lease, error) {
	p, term := s.p, s.p.settings().LeaseTerm
	l := &lease{engine: engineID, released: make(chan struct{})}
	err := s.write(ctx, func(state *projections.Session) ([]events.Event, error) {
		if !state.Exists() {
			return nil, errDeleted
		}
		accepted := p.env.Event(&events.LeaseAccepted{Engine: engineID, Purpose: purpose, Holder: p.env.Holder, Expires: expiry(term)})
		l.id, l.sessionID = accepted.ID, state.ID
		return []events.Event{accepted}, nil
	})
	if err != nil {
		return nil, err
	}
	l.session = p.open(s.subject)
	l.ctx, l.cancel = context.WithCancelCause(trace.ContextWithSpan(p.ctx, trace.SpanFromContext(ctx)))
	p.leases.add(l)
	p.background.Go(func() { l.renew(term) })
	return l, nil
}

func expiry(term time.Duration) time.Time {
	return time.Now().Add(term).UTC().Truncate(time.Millisecond)
}

// renew ends the lease's work if it cannot go on.
func (l *lease) renew(term time.Duration) {
	for ticks := time.Tick(term / 3); l.ctx.Err() == nil; {
		select {
		case <-ticks:
			if l.session.record(l.ctx, l.hold(), &events.LeaseRenewed{Lease: l.id, Expires: expiry(term)}) != nil {
				l.cancel(engine.ErrLeaseEnded)
			}
		case <-l.ctx.Done():
		}
	}
}

// release ends the lease. If its write fails, the lease expires instead.
func (l *lease) release() {
	s, p := l.session, l.session.p
	l.cancel(engine.ErrLeaseEnded)
	p.report(s, "release a lease", s.write(context.WithoutCancel(l.ctx), func(state *projections.Session) ([]events.Event, error) {
		for _, held := range state.Leases {
			if held.ID == l.id {
				return []events.Event{p.env.Event(&events.LeaseReleased{Lease: l.id, Expired: p.lapsed(held)})}, nil
			}
		}
		return nil, nil
	}))
	p.leases.remove(l)
	close(l.released)
	s.close()
}

// releaseAfter releases the lease once done is closed, or now if that is nil.
func (l *lease) releaseAfter(done <-chan struct{}) {
	if done == nil {
		l.release()
		return
	}
	l.session.p.background.Go(func() {
		select {
		case <-done:
		case <-l.ctx.Done():
		}
		l.release()
	})
}

// leases holds the leases of this process.
type leases struct {
	mu   sync.Mutex
	held map[*lease]bool
}

func (ls *leases) add(l *lease) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.held == nil {
		ls.held = map[*lease]bool{}
	}
	ls.held[l] = true
}

func (ls *leases) remove(l *lease) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	delete(ls.held, l)
}

func (ls *leases) matching(match func(*lease) bool) (found []*lease) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for l := range ls.held {
		if match(l) {
			found = append(found, l)
		}
	}
	return found
}

// await returns once no lease matches, or ctx ends.
func (ls *leases) await(ctx context.Context, match func(*lease) bool) {
	for found := ls.matching(match); len(found) > 0 && ctx.Err() == nil; found = ls.matching(match) {
		awaitReleases(ctx, found)
	}
}

// cancel ends the work of the leases that match, and waits for their release.
func (ls *leases) cancel(ctx context.Context, match func(*lease) bool) {
	found := ls.matching(match)
	for _, l := range found {
		l.cancel(engine.ErrLeaseEnded)
	}
	awaitReleases(ctx, found)
}

func awaitReleases(ctx context.Context, all []*lease) {
	for _, l := range all {
		select {
		case <-l.released:
		case <-ctx.Done():
		}
	}
}
