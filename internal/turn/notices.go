package turn

import (
	"cmp"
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
	for i := range notices { // an engine may be away for weeks, and the session's key cannot stay so long
		notices[i].Params = withoutOwnKey(notices[i].Params)
	}
	for _, engineID := range slices.Sorted(maps.Keys(s.Engines)) {
		for _, id := range append([]string{s.ID}, s.Engines[engineID].Successors...) {
			if engineID != engine.LegacyID {
				notices = append(notices, env.notice(engineID, methodSessionDeleted, engine.Call{SessionID: id}))
			}
		}
	}
	for i := range notices {
		notices[i].Tenant = cmp.Or(notices[i].Tenant, s.Tenant)
	}
	return notices
}

func withoutOwnKey(params engine.JSON) engine.JSON {
	return params.With("sessionKey", "").With("parentSessionKey", "")
}

// WithChild completes the parameters of a notice from its child's log. A key that has been erased
// stays empty. It is false of a rollback whose token has gone, since its child did start.
func WithChild(n events.Notice, child events.HeldKey) (_ engine.JSON, due bool) {
	params := n.Params.With("childSessionKey", engine.JSONString(child.Key))
	if n.Method != methodRollback {
		return params, true
	}
	return params.With("rollback", engine.JSONString(child.Rollback)), child.Rollback != ""
}

// RenewTombstone returns a new tombstone in the place of a batch that settles a deleted session's
// notice with a child's key from format 1, so that the key goes with it. For any other batch it returns nil.
func RenewTombstone(s *projections.Session, env Env, batch []events.Event) []events.Event {
	if s.Exists() {
		return nil
	}
	rest, namesChild := &projections.Session{Retired: s.Retired}, false
	rest.Held = s.Held
	for _, notice := range s.Notices {
		settles := func(e events.Event) bool {
			settled, is := e.Data.(*events.NoticeSettled)
			return is && settled.Notice == notice.ID
		}
		if slices.ContainsFunc(batch, settles) {
			namesChild = namesChild || notice.Method != methodSessionDeleted && notice.Child == ""
		} else {
			rest.Notices = append(rest.Notices, notice)
		}
	}
	if !namesChild {
		return nil
	}
	return Delete(rest, env)
}

// DescribeChild names a child for an engine, with its key if the event has that.
func DescribeChild(s *projections.Session, child events.SubagentPrepared) engine.Subagent {
	return engine.Subagent{
		ParentSessionKey: s.Key, ParentSessionID: SessionIDFor(s, child.Engine),
		ChildSessionKey: child.ChildKey, ChildSessionID: child.ChildID,
	}
}

func (env Env) childNotices(s *projections.Session, child projections.Child, reason engine.EndReason) []events.Notice {
	about := DescribeChild(s, child.SubagentPrepared)
	call := engine.Call{SessionID: about.ParentSessionID, SessionKey: s.Key}
	var notice events.Notice
	switch {
	case child.Engine == engine.LegacyID, !child.Started && !child.HasToken && child.Rollback == "":
		return nil
	case child.Started:
		about.ChildSessionKey = ""
		notice = env.notice(child.Engine, methodSubagentEnded, engine.SubagentEndedParams{Call: call, Subagent: about, Reason: reason})
	default:
		notice = env.notice(child.Engine, methodRollback, engine.SubagentRollbackParams{Call: call, Subagent: about, Rollback: child.Rollback})
	}
	if about.ChildSessionKey == "" { // or else it was prepared in format 1, and has no log
		notice.Child = child.ChildSubject(s.Tenant)
	}
	return []events.Notice{notice}
}
