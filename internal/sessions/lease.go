package sessions

import (
	"context"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/projections"
)

// briefTime is how long a lease may last without being in the log.
const briefTime = 10 * time.Millisecond

// Lease lends a session to work that runs beside its turns. It is renewed until it
// is released, so it expires only if this process stops or stalls.
type Lease struct {
	ID string
	// Context ends when the lease does.
	Context context.Context

	session           *Session
	sessionID, engine string
	cancel            context.CancelCauseFunc
	// released is closed once the lease's end is in the log, or its beginning no longer needs to be.
	released chan struct{}
}

// Guard is for the writes of the lease's work.
func (l *Lease) Guard() Guard { return Guard{SessionID: l.sessionID, Lease: l} }

// Lease accepts a lease, which the caller must release. Its context has ctx's values.
func (s *Session) Lease(ctx context.Context, engineID, purpose string, term time.Duration) (*Lease, error) {
	return s.lease(ctx, engineID, purpose, term, false)
}

// BriefLease is [Session.Lease] for work that follows a turn, and is usually over in less time
// than a write takes. Its acceptance is a note at first, and if that is still unwritten when the
// work ends, so is its release.
//
// That is safe while this host is the session's holder and owes the engine calls: another then
// asks for a hand-over before it starts any work, and the note is written before the answer.
// Anything that is written under the lease has the note before it in its frame.
func (s *Session) BriefLease(ctx context.Context, engineID, purpose string, term time.Duration) (*Lease, error) {
	return s.lease(ctx, engineID, purpose, term, true)
}

func (s *Session) lease(ctx context.Context, engineID, purpose string, term time.Duration, brief bool) (*Lease, error) {
	st, l := s.store, &Lease{engine: engineID, released: make(chan struct{})}
	err := s.Write(ctx, Guard{}, func(state *projections.Session) ([]events.Event, error) {
		if !state.Exists() {
			return nil, ErrDeleted
		}
		accepted := st.Event(&events.LeaseAccepted{Engine: engineID, Purpose: purpose, Holder: st.Holder, Expires: st.Expiry(term)})
		l.ID, l.sessionID = accepted.ID, state.ID
		if _, owed := state.Owed[engineID]; brief && owed && state.Holder == st.Holder {
			s.Notes = append(s.Notes, accepted)
			return nil, nil
		}
		return []events.Event{accepted}, nil
	})
	if err != nil {
		return nil, err
	}
	l.session = st.Open(s.Subject)
	l.Context, l.cancel = context.WithCancelCause(trace.ContextWithSpan(st.ctx, trace.SpanFromContext(ctx)))
	st.leases.held.Store(l, true)
	st.background.Go(func() { l.keep(term) })
	return l, nil
}

// keep brings the lease into the log if it lasts, and renews it. It ends the lease's work if it cannot.
func (l *Lease) keep(term time.Duration) {
	s, outlasted := l.session, time.After(briefTime)
	for ticks := time.Tick(term / 3); l.Context.Err() == nil; {
		var err error
		select {
		case <-outlasted:
			err = s.saveNotedLeases(l.Context)
		case <-ticks:
			err = s.Record(l.Context, l.Guard(), &events.LeaseRenewed{Lease: l.ID, Expires: s.store.Expiry(term)})
		case <-l.Context.Done():
		}
		if err != nil {
			l.cancel(engine.ErrLeaseEnded)
		}
	}
}

// notedLeases returns those that the notes accept and do not release. The caller holds the state lock.
func (s *Session) notedLeases() (open []projections.Lease) {
	for _, note := range s.Notes {
		switch d := note.Data.(type) {
		case *events.LeaseAccepted:
			open = append(open, projections.Lease{ID: note.ID, LeaseAccepted: *d})
		case *events.LeaseReleased:
			open = slices.DeleteFunc(open, func(l projections.Lease) bool { return l.ID == d.Lease })
		}
	}
	return open
}

func (s *Session) saveNotedLeases(ctx context.Context) error {
	noted := false
	s.Read(func(*projections.Session) { noted = len(s.notedLeases()) > 0 })
	if !noted {
		return nil
	}
	return s.SaveNotes(ctx)
}

// among finds the lease in a list.
func (l *Lease) among(leases []projections.Lease) (_ projections.Lease, found bool) {
	for _, held := range leases {
		if held.ID == l.ID {
			return held, true
		}
	}
	return projections.Lease{}, false
}

// holds is for a look or a decision.
func (l *Lease) holds(state *projections.Session, now time.Time) bool {
	noted, isNoted := l.among(l.session.notedLeases())
	return isNoted && now.Before(noted.Expires) || state.Holds(l.ID, now)
}

// Release ends the lease. If its write fails, the lease expires instead.
func (l *Lease) Release() {
	s, st := l.session, l.session.store
	l.cancel(engine.ErrLeaseEnded)
	release := func(held projections.Lease) events.Event {
		return st.Event(&events.LeaseReleased{Lease: l.ID, Expired: st.Now().After(held.Expires)})
	}
	s.Report("release a lease", s.Write(context.WithoutCancel(l.Context), Guard{}, func(state *projections.Session) ([]events.Event, error) {
		if held, isWritten := l.among(state.Leases); isWritten {
			return []events.Event{release(held)}, nil
		}
		if held, isNoted := l.among(s.notedLeases()); isNoted {
			s.Notes = append(s.Notes, release(held))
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
