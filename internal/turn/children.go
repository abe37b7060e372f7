package turn

import (
	"cmp"
	"slices"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/projections"
)

// maxChildren bounds a session's sub-agents that have not ended, and maxDepth the sessions above one.
const (
	maxChildren = 256
	maxDepth    = 16
)

// OriginOf returns that of a child which s would have now, or refuses one.
func OriginOf(s *projections.Session, childKey string, mode engine.ContextMode) (events.Origin, error) {
	origin := events.Origin{Subject: events.Subject(s.Tenant, s.Key), SessionID: s.ID, Depth: 1, Engine: s.Engine}
	if s.Origin != nil {
		origin.Depth += s.Origin.Depth
	}
	if mode == engine.Fork {
		origin.Frame, origin.Length = s.Version, len(s.Path)
	}
	subject := events.Subject(s.Tenant, childKey)
	switch {
	case slices.ContainsFunc(s.Children, func(c projections.Child) bool { return c.ChildSubject(s.Tenant) == subject }):
		return origin, ChildKeyTaken(childKey)
	case len(s.Children) >= maxChildren:
		return origin, Refuse(CodeConflict, "", "the session already has the limit of %d sub-agents that have not ended", maxChildren)
	case origin.Depth > maxDepth:
		return origin, Refuse(CodeConflict, "", "sub-agents may be nested at most %d deep", maxDepth)
	}
	return origin, nil
}

// ChildInTheWay returns the id of the oldest derived child if s is at its limit, or else "".
func ChildInTheWay(s *projections.Session) string {
	oldest := slices.IndexFunc(s.Children, func(c projections.Child) bool { return c.Derived && c.Started })
	if len(s.Children) < maxChildren || oldest < 0 {
		return ""
	}
	return s.Children[oldest].ChildID
}

// ChildKeyTaken refuses a child whose key is not free.
func ChildKeyTaken(key string) error {
	return Refuse(CodeConflict, "childSessionKey", "another session has the key %q", key)
}

// EndChild ends a child that has started, and rolls back one that has not. Exists says that its
// session does, which allows for a start that was cut off before its parent was told.
func EndChild(s *projections.Session, env Env, child projections.Child, exists bool, reason engine.EndReason) (batch []events.Event) {
	switch {
	case child.Started:
	case exists:
		child.Started = true
		reason = cmp.Or(reason, engine.EndReleased)
		batch = append(batch, env.Event(&events.SubagentStarted{ChildID: child.ChildID}))
	default:
		reason = ""
	}
	batch = append(batch, env.Event(&events.SubagentEnded{ChildID: child.ChildID, Reason: reason}))
	for _, notice := range env.childNotices(s, child, reason) {
		batch = append(batch, env.Event(&events.NoticeOwed{Notice: notice}))
	}
	return batch
}
