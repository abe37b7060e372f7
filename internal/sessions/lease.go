package sessions

import (
	"context"
	"sync"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/projections"
)

// Lease lends a session to work that runs beside its turns. It is renewed until it
// is released, so it expires only if this process stops or stalls.
type Lease struct {
	ID string
	// Context ends when the lease does.
	Context context.Context

	session           *Session
	sessionID, engine string
	cancel            context.CancelCauseFunc
	// released is closed once the lease's end is in the log.
	released chan struct{}
}

// Guard is for the writes of the lease's work.
func (l *Lease) Guard() Guard { return Guard{SessionID: l.sessionID, Lease: l} }

// Lease accepts a lease, which the caller must release. Its context has ctx's values.
func (s *Session) Lease(ctx context.Context, engineID, purpose string, term time.Duration) (*Lease, error) {
	st, l := s.store, &Lease{engine: engineID, released: make(chan struct{})}
	err := s.Write(ctx, Guard{}, func(state *projections.Session) ([]events.Event, error) {
		if !state.Exists() {
			return nil, ErrDeleted
		}
		accepted := st.Event(&events.LeaseAccepted{Engine: engineID, Purpose: purpose, Holder: st.Holder, Expires: st.Expiry(term)})
		l.ID, l.sessionID = accepted.ID, state.ID
		return []events.Event{accepted}, nil
	})
	if err != nil {
		return nil, err
	}
	l.session = st.Open(s.Subject)
	l.Context, l.cancel = context.WithCancelCause(trace.ContextWithSpan(st.ctx, trace.SpanFromContext(ctx)))
	st.leases.held.Store(l, true)
	st.background.Go(func() { l.renew(term) })
	return l, nil
}

// renew ends the lease's work if it cannot go on.
func (l *Lease) renew(term time.Duration) {
	for ticks := time.Tick(term / 3); l.Context.Err() == nil; {
		select {
		case <-ticks:
			if l.session.Record(l.Context, l.Guard(), &events.LeaseRenewed{Lease: l.ID, Expires: l.session.store.Expiry(term)}) != nil {
				l.cancel(engine.ErrLeaseEnded)
			}
		case <-l.Context.Done():
		}
	}
}

// Release ends the lease. If its write fails, the lease expires instead.
func (l *Lease) Release() {
	s, st := l.session, l.session.store
	l.cancel(engine.ErrLeaseEnded)
	s.Report("release a lease", s.Write(context.WithoutCancel(l.Context), Guard{}, func(state *projections.Session) ([]events.Event, error) {
		for _, held := range state.Leases {
			if held.ID == l.ID {
				return []events.Event{st.Event(&events.LeaseReleased{Lease: l.ID, Expired: st.Now().After(held.Expires)})}, nil
			}
		}
		return nil, nil
	}))
	st.leases.held.Delete(l)
	close(l.released)
	s.Close()
}

// ReleaseAfter releases the lease once done is closed, or now if that is nil.
func (l *Lease) ReleaseAfter(done <-chan struct{}) {
	if done == nil {
		l.Release()
		return
	}
	l.session.store.Background(l.session.store.Go, func() {
		woken := l.session.waits()
		select {
		case <-done:
		case <-l.Context.Done():
		}
		woken()
		l.Release()
	})
}

// EndLeases ends the work of this process's leases on the session, and waits for their release.
func (s *Session) EndLeases(ctx context.Context) {
	s.store.leases.cancel(ctx, func(l *Lease) bool { return l.session == s })
}

// Leases counts those that this process holds.
func (st *Store) Leases() int { return len(st.leases.matching(anyLease)) }

func anyLease(*Lease) bool { return true }

// leases holds the leases of this process.
type leases struct{ held sync.Map }

func (ls *leases) matching(match func(*Lease) bool) (found []*Lease) {
	for held := range ls.held.Range {
		if l := held.(*Lease); match(l) {
			found = append(found, l)
		}
	}
	return found
}

// await returns once no lease matches, or ctx ends.
func (ls *leases) await(ctx context.Context, match func(*Lease) bool) {
	for found := ls.matching(match); len(found) > 0 && ctx.Err() == nil; found = ls.matching(match) {
		awaitReleases(ctx, found)
	}
}

// cancel ends the work of the leases that match, and waits for their release.
func (ls *leases) cancel(ctx context.Context, match func(*Lease) bool) {
	found := ls.matching(match)
	for _, l := range found {
		l.cancel(engine.ErrLeaseEnded)
	}
	awaitReleases(ctx, found)
}

func awaitReleases(ctx context.Context, all []*Lease) {
	for _, l := range all {
		select {
		case <-l.released:
		case <-ctx.Done():
		}
	}
}
