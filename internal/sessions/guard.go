package sessions

import (
	"time"

	"github.com/turnpipe/turnpipe/projections"
)

// Guard is what has to hold for a write. The zero value asks for nothing.
//
// A guard with a session id is also a right to act for an engine: a claim, which lasts until the
// next one, or a lease. With neither it is the right to read, and to log what leaves the
// transcript as it is.
type Guard struct {
	// SessionID, if set, tells the session from a later one under its key.
	SessionID string
	Lease     *Lease
	Claimed   bool
	epoch     uint64

	idle, checked, erasing bool
}

// The callers of these hold the turn lock.
var (
	// Idle waits for another host that is at work in the session, and fails the step of one that has stopped.
	Idle = Guard{idle: true}
	// Settled is [Idle] for a request that may be answered without a write. Such an answer has
	// won no race, so it is checked against the log.
	Settled = Guard{idle: true, checked: true}
	// Erasing is for a tombstone, which a damaged session takes too.
	Erasing = Guard{erasing: true}
)

// Claim returns the guard of a session's claim with that epoch.
func Claim(sessionID string, epoch uint64) Guard {
	return Guard{SessionID: sessionID, Claimed: true, epoch: epoch}
}

// ReadOnly is true of a guard that is neither a claim nor a lease.
func (g Guard) ReadOnly() bool { return !g.Claimed && g.Lease == nil }

// Holds reports whether the right has lasted. It is for a look or a decision.
func (g Guard) Holds(state *projections.Session, now time.Time) bool {
	switch {
	case g.SessionID != "" && state.ID != g.SessionID:
		return false
	case g.Lease != nil:
		return g.Lease.holds(state, now)
	}
	return !g.Claimed || state.Epoch == g.epoch
}
