package turn

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/projections"
)

// The methods that notices call.
const (
	methodRollback       = "rollbackSubagentSpawn"
	methodSubagentEnded  = "onSubagentEnded"
	methodSessionDeleted = "onSessionDeleted"
)

func (env Env) notice(engineID, method string, params any) events.Notice {
	text, _ := json.Marshal(params) // it holds only strings
	canonical, _ := engine.ParseJSON(text)
	return events.Notice{ID: env.NewID(), Engine: engineID, Method: method, Params: canonical}
}

// lastNotices returns what engines are owed once the session is gone: what they were
// owed before, the end of each child, and the deletion under every id they knew.
func (env Env) lastNotices(s *projections.Session) []events.Notice {
	notices := slices.Clone(s.Notices)
	for _, child := range s.Children {
		notices = append(notices, env.childNotices(s, child, engine.EndReleased)...)
	}
	for _, engineID := range slices.Sorted(maps.Keys(s.Engines)) {
		for _, id := range append([]string{s.ID}, s.Engines[engineID].Successors...) {
			if engineID != engine.LegacyID {
				notices = append(notices, env.notice(engineID, methodSessionDeleted, engine.Call{SessionID: id}))
			}
		}
	}
	return notices
}

// DescribeChild names a child for an engine.
func DescribeChild(s *projections.Session, child events.SubagentPrepared) engine.Subagent {
	return engine.Subagent{
		ParentSessionKey: s.Key, ParentSessionID: SessionIDFor(s, child.Engine),
		ChildSessionKey: child.ChildKey, ChildSessionID: child.ChildID,
	}
}

func (env Env) childNotices(s *projections.Session, child projections.Child, reason engine.EndReason) []events.Notice {
	about := DescribeChild(s, child.SubagentPrepared)
	call := engine.Call{SessionID: about.ParentSessionID, SessionKey: s.Key}
	switch {
	case child.Engine == engine.LegacyID, !child.Started && child.Rollback == "":
		return nil
	case child.Started:
		return []events.Notice{env.notice(child.Engine, methodSubagentEnded, engine.SubagentEndedParams{Call: call, Subagent: about, Reason: reason})}
	}
	return []events.Notice{env.notice(child.Engine, methodRollback, engine.SubagentRollbackParams{Call: call, Subagent: about, Rollback: child.Rollback})}
}
