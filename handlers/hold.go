package handlers

import (
	"context"
	"time"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/projections"
)

// hold is the right to write to a session for an engine: a claim, which lasts
// until the next one, or a lease. The zero value is the right to read.
type hold struct {
	sessionID string
	epoch     uint64
	lease     string
}

func claimOn(state *projections.Session) hold { return hold{sessionID: state.ID, epoch: state.Epoch} }

func (h hold) validIn(state *projections.Session) bool {
	if h.lease != "" {
		return state.Holds(h.lease)
	}
	return state.Exists() && h == claimOn(state)
}

// writeUnder is [session.write], unless the hold has ended.
func (s *session) writeUnder(ctx context.Context, h hold, decide decision) error {
	return s.write(ctx, func(state *projections.Session) ([]events.Event, error) {
		if !h.validIn(state) {
			return nil, engine.ErrLeaseEnded
		}
		return decide(state)
	})
}

// claim takes the session under a new epoch. The caller has the floor.
func (s *session) claim(ctx context.Context) (h hold, err error) {
	err = s.writeIdle(ctx, func(state *projections.Session) ([]events.Event, error) {
		if !state.Exists() {
			return nil, notFound(s.name)
		}
		h = hold{sessionID: state.ID, epoch: state.Epoch + 1}
		return []events.Event{s.p.env.Event(&events.Claimed{Holder: s.p.env.Holder})}, nil
	})
	return h, err
}

// lease lends the session to work that may run beside its turns. The caller has
// the floor, and must release the lease.
func (s *session) lease(ctx context.Context, engineID, purpose string, term time.Duration) (h hold, err error) {
	env := s.p.env
	err = s.writeIdle(ctx, func(state *projections.Session) ([]events.Event, error) {
		if !state.Exists() {
			return nil, notFound(s.name)
		}
		accepted := env.Event(&events.LeaseAccepted{
			Engine: engineID, Purpose: purpose, Holder: env.Holder, Expires: env.Now().Add(term).UTC().Truncate(time.Millisecond),
		})
		h = hold{sessionID: state.ID, lease: accepted.ID}
		return []events.Event{accepted}, nil
	})
	return h, err
}

// release ends a lease, if nobody else has. If the write fails, the lease expires.
func (s *session) release(ctx context.Context, lease string) error {
	return s.write(context.WithoutCancel(ctx), func(state *projections.Session) ([]events.Event, error) {
		if !state.Holds(lease) {
			return nil, nil
		}
		return []events.Event{s.p.env.Event(&events.LeaseReleased{Lease: lease})}, nil
	})
}
