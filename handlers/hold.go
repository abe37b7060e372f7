package handlers

import (
	"context"
	"time"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/projections"
)

// hold is the right to act on a session for an engine: a claim, which lasts until
// the next one, or a lease. With neither it is the right to read, and to log what
// leaves the transcript as it is.
type hold struct {
	sessionID string
	epoch     uint64
	lease     *lease
	claimed   bool
}

func claimOn(sessionID string, epoch uint64) hold {
	return hold{sessionID: sessionID, epoch: epoch, claimed: true}
}

func (h hold) readOnly() bool { return !h.claimed && h.lease == nil }

func (h hold) validIn(state *projections.Session) bool {
	switch {
	case state.ID != h.sessionID:
		return false
	case h.lease != nil:
		return state.Holds(h.lease.id, time.Now())
	}
	return !h.claimed || state.Epoch == h.epoch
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

var errDeleted = turn.Refuse(turn.CodeNotFound, "key", "the session has just been deleted")

// claim takes the session under a new epoch. The caller has the floor.
func (s *session) claim(ctx context.Context) (h hold, err error) {
	err = s.writeIdle(ctx, func(state *projections.Session) ([]events.Event, error) {
		if !state.Exists() {
			return nil, errDeleted
		}
		h = claimOn(state.ID, state.Epoch+1)
		return []events.Event{s.p.env.Event(&events.Claimed{Holder: s.p.env.Holder})}, nil
	})
	return h, err
}
