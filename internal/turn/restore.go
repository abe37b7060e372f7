package turn

import (
	"errors"
	"slices"

	"github.com/oklog/ulid/v2"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/projections"
)

// Copy gathers an exported log, to write it again as one frame of a new session.
type Copy struct {
	// Source is the exported session, as far as it has been read.
	Source projections.Session

	inheritance events.Inheritance
	prompts     Reproducer
	events      []events.Event
}

// NewCopy takes what the exported session began with, if it is a fork.
func NewCopy(inheritance events.Inheritance) *Copy {
	c := &Copy{inheritance: inheritance}
	c.Source.Inherit(inheritance)
	return c
}

// Add takes the export's next record, which has to fold, and whose prompts have to reproduce.
func (c *Copy) Add(r events.Record) (err error) {
	damage := c.Source.ApplyWhile(r, func(e events.Event) bool {
		if !c.Source.Exists() { // an earlier session under the same key
			c.events = nil
			return true
		}
		switch d := e.Data.(type) {
		case *events.Planned:
			_, err = c.prompts.Reproduce(&c.Source, d)
		case *events.KeyHeld: // another session's child wanted the key
			return true
		}
		c.events = append(c.events, e)
		return err == nil
	})
	return errors.Join(damage, err)
}

// Restore returns the events that make s the copy, or none if it holds all of it already.
//
// Every event keeps its id, but for the first: a session's id is never used again.
func (c *Copy) Restore(s *projections.Session, env Env, name Name) ([]events.Event, error) {
	from := &c.Source
	switch {
	case !from.Exists():
		return nil, Refuse(CodeInvalid, "body", "the export holds no session")
	case s.Restored == from.Hash, s.ID == from.ID && s.Version >= from.Version:
		return nil, nil
	case s.Exists():
		return nil, Refuse(CodeConflict, "key", "the session %q exists, and an export restores only as a new session: use another key, or delete this one", name.Key)
	}
	id := ulid.MustParse(env.NewID())
	if err := id.SetTime(ulid.Timestamp(from.Created)); err != nil {
		return nil, err
	}
	created := &events.Created{Key: name.Key, Tenant: name.Tenant, Marks: from.Marks}
	if from.Origin != nil {
		created.Origin = new(from.Origin.Keyless(name.Tenant))
	}
	first := events.Event{ID: id.String(), Data: created}
	batch := slices.Concat([]events.Event{first}, c.events[1:], FailStep(from, env, "the session was exported while the step ran"))
	dropKeys(batch, name.Tenant)
	if name.Key != from.Key {
		unmark(batch)
	}
	for _, notice := range from.Notices {
		batch = append(batch, env.Event(&events.NoticeSettled{Notice: notice.ID, Dropped: "it is owed for the session that was exported"}))
	}
	if from.Origin != nil && from.Origin.Frame != 0 && from.Detached == 0 {
		batch = append(batch, env.Event(&events.Detached{Inheritance: c.inheritance}))
	}
	s.Inherit(c.inheritance)
	return append(batch, env.Event(&events.Restored{SessionID: from.ID, Hash: from.Hash})), nil
}

// dropKeys leaves a copy with no key of the original or of its family, so that each can be erased.
// Nothing needs them, since a copy has no children and owes no calls.
func dropKeys(batch []events.Event, tenant string) {
	for _, e := range batch {
		switch d := e.Data.(type) {
		case *events.SubagentPrepared:
			d.Subject, d.Origin = d.ChildSubject(tenant), d.Origin.Keyless(tenant)
			d.ChildKey, d.Rollback = "", ""
		case *events.NoticeOwed:
			d.Params = withoutOwnKey(d.Params).With("childSessionKey", "").With("rollback", "")
		case *events.Restored:
			d.Key = ""
		}
	}
}

// unmark keeps a conversation's client from finding a copy in the place of its session.
func unmark(batch []events.Event) {
	for _, e := range batch {
		switch d := e.Data.(type) {
		case *events.Created:
			d.Marks = nil
		case *events.Admitted:
			d.Marks = events.Marks{}
		case *events.Replied:
			d.Marks = events.Marks{}
		}
	}
}

// LaterTurns counts the messages of s that follow the turn of entry, which e has just put
// in the transcript. There can be some if e is a rewrite, or brings many turns at once.
func LaterTurns(s *projections.Session, entry *projections.Node, e events.Event) int {
	if commit, ok := e.Data.(*events.Committed); ok && commit.Reason != events.CommitHistory {
		return 0
	}
	for i := entry.Position + 1; i < len(s.Path); i++ {
		if s.Path[i].Role == engine.RoleUser && s.Path[i-1].Role != engine.RoleUser {
			return len(s.Path) - i
		}
	}
	return 0
}

// Fork returns the events that make s a new session with the first length messages of
// parent. It has its own copy from the start, so it outlives its parent.
func Fork(s, parent *projections.Session, length int, env Env, name Name) ([]events.Event, error) {
	if s.Exists() {
		return nil, Refuse(CodeConflict, "sessionKey", "another session has the key %q", name.Key)
	}
	// The parent has been folded into its next frame, or to the end of its last.
	origin := &events.Origin{Subject: events.Subject(parent.Tenant, parent.Key), SessionID: parent.ID, Frame: max(1, parent.Version), Length: length}
	origin.Engine = parent.Engine
	if parent.Origin != nil {
		origin.Depth = parent.Origin.Depth
	}
	inherited := parent.Inheritance()
	for _, entry := range inherited.Entries[length:] {
		delete(inherited.Originals, entry.ID)
	}
	if inherited.Entries = inherited.Entries[:length]; inherited.Covers > length {
		inherited.Summary, inherited.Covers = engine.Entry{}, 0
	}
	s.Inherit(inherited)
	return []events.Event{
		env.Event(&events.Created{Key: name.Key, Tenant: name.Tenant, Origin: origin}), env.Event(&events.Detached{Inheritance: inherited}),
	}, nil
}
