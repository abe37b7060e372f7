package sessions

import (
	"context"

	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/projections"
)

// Join takes a place among the session's requests, which the caller must [Session.Leave].
func (s *Session) Join(maxWaiting int) error {
	if int(s.requests.Add(1)) > maxWaiting+1 {
		s.Leave()
		return turn.Refuse(turn.CodeBusy, "", "this session already has the limit of %d requests waiting (max-waiting)", maxWaiting)
	}
	return nil
}

// Leave gives up a place.
func (s *Session) Leave() { s.requests.Add(-1) }

// LockTurn waits for the session's earlier requests, in order.
func (s *Session) LockTurn(ctx context.Context) error {
	defer s.waits()()
	select {
	case s.turnLock <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// UnlockTurn lets the next request in, here or on another host.
func (s *Session) UnlockTurn() {
	s.Read(func(*projections.Session) { s.endDelivering() })
	<-s.turnLock
}

// IsBusy reports whether a request would have to wait. It is for a look or a decision.
func (s *Session) IsBusy() bool { return len(s.turnLock) > 0 || s.obstacle() != (obstacle{}) }

// SetRunning names the step that this process runs, or none, for peers who wait for it.
func (s *Session) SetRunning(step string) { s.running.Store(step) }

func (s *Session) beginDelivering() {
	if s.delivering == nil {
		s.delivering = make(chan struct{})
	}
}

func (s *Session) endDelivering() {
	if s.delivering != nil {
		close(s.delivering)
		s.delivering = nil
	}
}
