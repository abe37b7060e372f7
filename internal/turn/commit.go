package turn

import (
	"maps"
	"slices"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/projections"
)

// accept commits the open turn, with its last few entries replaced by others.
func accept(s *projections.Session, replaces int, entries []engine.Entry, reason events.CommitReason, owes string) *events.Committed {
	kept := s.Open.Nodes[:len(s.Open.Nodes)-replaces]
	c := &events.Committed{
		Key: s.Turn.Key, Replaces: replaces, Entries: entries,
		Length: len(s.Path) + len(kept) + len(entries), Reason: reason, Owes: owes,
	}
	var messages []engine.Message
	for _, e := range append(projections.Entries(kept), entries...) {
		messages = append(messages, e.Message)
	}
	if c.Key != "" {
		c.Digest = Digest(messages)
	}
	c.Heartbeat, c.Idle = s.Turn.Heartbeat, s.Turn.Heartbeat && didNothing(messages)
	return c
}

// didNothing is true of a turn that called no tool, and whose reply is blank or one
// of the words that agents are told to give when there is nothing to do.
func didNothing(turn []engine.Message) bool {
	return !slices.ContainsFunc(turn, func(m engine.Message) bool {
		word := strings.Trim(m.Text(), " \t\r\n*_`.!")
		return m.Role == engine.RoleToolResult ||
			m.Role == engine.RoleAssistant && (len(m.ToolCalls()) > 0 || word != "" && word != "HEARTBEAT_OK" && word != "NO_REPLY")
	})
}

// Abandon accepts the open turn, if there is one, up to its last durable entry.
// No step may be running.
func Abandon(s *projections.Session, env Env, owes string) []events.Event {
	if s.Turn.ID == "" {
		return nil
	}
	return []events.Event{env.Event(accept(s, 0, nil, events.CommitAbandoned, owes))}
}

// FailStep ends the running step, if there is one. A regenerate or an edit that
// fails leaves the transcript as it was.
func FailStep(s *projections.Session, env Env, reason string) []events.Event {
	return failStep(s, env, &events.StepFailed{Reason: brief(reason)})
}

func failStep(s *projections.Session, env Env, failed *events.StepFailed) []events.Event {
	if s.Step.ID == "" {
		return nil
	}
	batch := []events.Event{env.Event(failed)}
	if left := s.Open.Left; left != nil && !s.Turn.Replied {
		batch = append(batch, env.Event(&events.Branched{Leaf: left.ID, Length: left.Position + 1, Reason: events.BranchRestored}))
	}
	return batch
}

// Reset empties the transcript. No step may be running.
func Reset(s *projections.Session, env Env, owes string) []events.Event {
	return append(Abandon(s, env, owes), env.Event(&events.Branched{Reason: events.BranchReset}))
}

// Delete returns the session's tombstone, which keeps what engines are owed.
func Delete(s *projections.Session, env Env) []events.Event {
	retired := slices.Clone(s.Used)
	if !s.OldTombstone {
		retired = slices.AppendSeq(retired, maps.Keys(s.Retired))
	}
	slices.Sort(retired)
	return []events.Event{env.Event(&events.Deleted{Retired: slices.Compact(retired), Notices: env.lastNotices(s), Held: env.lastHeld(s)})}
}

// HostTurn is a finished turn from a host that calls the model itself.
type HostTurn struct {
	Name     Name
	Key      string
	Messages []engine.Message
	// Heartbeat is as in [Request].
	Heartbeat bool
}

// Commit returns the events that accept t, given the receipt of its key. It
// returns none for a duplicate. No step may be running.
func (t HostTurn) Commit(s *projections.Session, env Env, receipt projections.Receipt, owes string) ([]events.Event, error) {
	digest := Digest(t.Messages)
	switch {
	case receipt.Commit == digest:
		return nil, nil
	case s.IsRetired(t.Key, digest):
		return nil, Refuse(CodeDeleted, "advancementKey", "a session that has since been deleted has used this advancement key: give a new turn a new key")
	case receipt.Commit != "" || receipt.Reply != 0:
		return nil, Refuse(CodeKeyConflict, "advancementKey", "this session has used the advancement key %q for other messages", t.Key)
	}
	return slices.Concat(env.Create(s, t.Name), Abandon(s, env, owes), []events.Event{env.Event(&events.Committed{
		Key: t.Key, Digest: digest, Entries: env.entries(t.Messages...),
		Length: len(s.Path) + len(s.Open.Nodes) + len(t.Messages), Reason: events.CommitHost, Owes: owes,
		Heartbeat: t.Heartbeat, Idle: t.Heartbeat && didNothing(t.Messages),
	})}), nil
}

// AdvancementKey is the key that engines see for a commit. Clients choose theirs
// per session, and may choose none.
func AdvancementKey(sessionID string, c projections.Commit) string {
	if c.Key == "" {
		return events.HashStrings(sessionID, "turn", c.Turn)
	}
	return events.HashStrings(sessionID, "key", c.Key)
}

// checkKey decides what a request's idempotency key means. It returns the version
// of the frame that holds the stored reply, or 0 if the request has to run.
func checkKey(s *projections.Session, key, digest string, receipt projections.Receipt) (uint64, error) {
	switch {
	case key == "":
		return 0, nil
	case s.IsRetired(key, digest):
		return 0, Refuse(CodeDeleted, "Idempotency-Key",
			"a session that has since been deleted has used this Idempotency-Key: give a new request a new key")
	case receipt.Request != "" && receipt.Request != digest, receipt.Reply == 0 && receipt.Commit != "":
		return 0, Refuse(CodeKeyConflict, "Idempotency-Key", "this session has used the Idempotency-Key %q for other messages", key)
	}
	return receipt.Reply, nil
}
