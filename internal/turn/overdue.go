package turn

import (
	"maps"
	"slices"
	"time"

	"github.com/oklog/ulid/v2"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/projections"
)

const (
	// MaxFailures is how often an engine may fail in one owed call.
	MaxFailures = 3
	// maxNoticeAge is how long a notice waits for an engine that is not there.
	maxNoticeAge = 30 * 24 * time.Hour
	// startTimeout is how long a child may stay prepared before it is rolled back.
	startTimeout = time.Hour
)

// Expiry returns the end of a term that begins now, as the log holds it.
func (env Env) Expiry(term time.Duration) time.Time {
	return env.Now().Add(term).UTC().Truncate(time.Millisecond)
}

func (env Env) since(then time.Time) time.Duration { return env.Now().Sub(then) }

func (env Env) noticeAge(n events.Notice) time.Duration {
	id, _ := ulid.Parse(n.ID)
	return env.since(id.Timestamp())
}

// WhyGiveUp returns why a notice should be given up, if it should.
func (env Env) WhyGiveUp(n events.Notice) string {
	switch {
	case n.Failures >= MaxFailures:
		return "the engine failed in it three times"
	case env.noticeAge(n) > maxNoticeAge:
		return "the engine was not there for 30 days"
	}
	return ""
}

// Overdue holds the rules for what has run out of time in a session.
type Overdue struct {
	Env
	// TurnIdle is how long a tool loop waits for its results, and Quiet how long a live holder is left to itself.
	TurnIdle, Quiet time.Duration
	// Selected is the session's engine. Ready reports whether an engine can take calls now.
	Selected string
	Ready    func(engineID string) bool
	Alive    func(holder string) bool
}

// Due reports whether an unsettled session may have something to finish now. One
// with a running step is looked at only to see whether anyone holds its turn lock.
func (o Overdue) Due(head *projections.Head) bool {
	owed := false
	for id := range head.Owed {
		owed = owed || o.Ready(id) || o.isGone(id)
	}
	quiet := o.since(head.Updated) > o.Quiet || head.Holder != "" && !o.Alive(head.Holder)
	return quiet && (owed || head.Step.ID != "") || o.IsIdle(head) ||
		slices.ContainsFunc(head.Leases, o.hasLapsed) || slices.ContainsFunc(head.Children, o.hasExpired) ||
		slices.ContainsFunc(head.Notices, func(n events.Notice) bool {
			return o.WhyGiveUp(n) != "" || o.Ready(n.Engine) && o.noticeAge(n) > o.Quiet
		})
}

// IsIdle is true of a tool loop that its client has walked away from.
func (o Overdue) IsIdle(head *projections.Head) bool {
	return head.Turn.ID != "" && head.Step.ID == "" && o.since(head.Turn.Active) > o.TurnIdle
}

func (o Overdue) hasLapsed(lease projections.Lease) bool {
	return !o.Alive(lease.Holder) || o.Now().After(lease.Expires)
}

// isGone is true of an engine that may never come back for what it is owed.
func (o Overdue) isGone(id string) bool { return !o.Ready(id) && id != o.Selected }

func (o Overdue) hasExpired(child projections.Child) bool {
	return !child.Expires.IsZero() && o.Now().After(child.Expires) || !child.Started && o.since(child.Prepared) > startTimeout
}

// End returns the events that end all that is overdue, but for an idle turn. Abandoned holds the leases
// whose holders have been asked, and exists reports whether a child's session does.
func (o Overdue) End(s *projections.Session, abandoned map[string]bool, exists func(projections.Child) bool) (batch []events.Event) {
	for _, lease := range s.Leases {
		if abandoned[lease.ID] && o.hasLapsed(lease) {
			batch = append(batch, o.Event(&events.LeaseReleased{Lease: lease.ID, Expired: true}))
		}
	}
	for _, child := range s.Children {
		if o.hasExpired(child) {
			batch = append(batch, EndChild(s, o.Env, child, exists(child), engine.EndSwept)...)
		}
	}
	for _, notice := range s.Notices {
		if why := o.WhyGiveUp(notice); why != "" {
			batch = append(batch, o.Event(&events.NoticeSettled{Notice: notice.ID, Dropped: why}))
		}
	}
	for _, id := range slices.Sorted(maps.Keys(s.Owed)) {
		// An engine that keeps failing waits for the next turn, and legacy needs no call
		// for a commit that a later one has followed.
		if through := s.Owed[id]; o.isGone(id) || s.Engines[id].Failures > MaxFailures || id == engine.LegacyID && through < s.Turns {
			batch = append(batch, o.Event(&events.EngineAdvanced{Engine: id, Through: through, Excused: true}))
		}
	}
	return batch
}
