package turn

import (
	"slices"
	"time"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/projections"
)

// holdFor is how long a deleted child's key waits for an engine, which leaves time to erase it within
// a minute. It also outlasts the retries of the write that tells a parent of a prepared child.
const holdFor = 30 * time.Second

// lastHeld returns the keys that a session's tombstone holds. Whether its parent
// needs one is for [Env.StillHeld] to say, which can ask again after a crash.
func (env Env) lastHeld(s *projections.Session) []events.HeldKey {
	held := slices.Clone(s.Held)
	if !s.Exists() {
		return held
	}
	if s.Origin != nil {
		held = append(held, events.HeldKey{ChildID: s.ID, Parent: s.Origin.Parent(s.Tenant), Key: s.Key})
	}
	for i := range held {
		if !held[i].Deleted {
			held[i].Since, held[i].Deleted = env.Expiry(0), true
		}
	}
	return held
}

// StillHeld returns what has to stay of a held key, if anything. Time counts from
// when the host began, so that engines get their chance after a crash too.
func (env Env) StillHeld(held events.HeldKey, parent *projections.Head, began time.Time) (_ events.HeldKey, stays bool) {
	isOld := min(env.since(held.Since), env.since(began)) > holdFor
	needed := slices.ContainsFunc(parent.Children, func(c projections.Child) bool { return c.ChildID == held.ChildID }) ||
		slices.ContainsFunc(parent.Notices, func(n events.Notice) bool { return ChildOf(n) == held.ChildID })
	switch {
	case !held.Deleted:
		return held, needed || !isOld
	case isOld:
		held.Key = ""
		return held, needed && held.Rollback != ""
	}
	return held, needed
}

// ChildOf returns the id of the sub-agent that a notice is about, if any.
func ChildOf(n events.Notice) string {
	id, _ := n.Params.Get("childSessionId").Text()
	return id
}

// Release returns the tombstone that leaves only those keys held, in a log that has no session.
func Release(s *projections.Session, env Env, held []events.HeldKey) []events.Event {
	rest := &projections.Session{Retired: s.Retired}
	rest.Notices, rest.Held, rest.OldTombstone = s.Notices, held, s.OldTombstone
	return Delete(rest, env)
}
