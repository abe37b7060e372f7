package projections

import (
	"errors"
	"slices"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
)

// Inheritance returns what a fork made now would begin with.
func (s *Session) Inheritance() events.Inheritance {
	inherited := events.Inheritance{Entries: Entries(s.Path)}
	if summary, covers := s.Summary(); summary != nil {
		inherited.Summary, inherited.Covers = summary.Entry, covers
	}
	for _, n := range s.Path {
		if n.ForClient != nil {
			if inherited.ForClient == nil {
				inherited.ForClient = map[string]*engine.Message{}
			}
			inherited.ForClient[n.ID] = n.ForClient
		}
		if n.Rewritten {
			if inherited.Originals == nil {
				inherited.Originals = map[string][]byte{}
			}
			inherited.Originals[n.ID] = n.Print[:]
		}
	}
	return inherited
}

// Inherit supplies what a fork begins with. Its own log does not have that when it
// is needed, so this comes before the frame that creates the fork is applied.
func (s *Session) Inherit(inheritance events.Inheritance) { s.inheritance = inheritance }

func (s *Session) inherit(e events.Event, origin *events.Origin) error {
	from := s.inheritance
	if s.inheritance = (events.Inheritance{}); origin == nil || origin.Frame == 0 {
		return nil
	}
	if len(from.Entries) != origin.Length || from.Covers < 0 || from.Covers > origin.Length {
		return errors.New("the transcript that it shares with its parent is missing")
	}
	if err := s.extendTurn(0, from.Entries); err != nil {
		return err
	}
	s.Path, s.Open = s.Open.Nodes, OpenTurn{}
	for _, n := range s.Path {
		n.Idle, n.Rewritten = n.Tokens == 0, copy(n.Print[:], from.Originals[n.ID]) > 0
		n.Accepted, n.SentAs.Print = true, n.Print
		if n.StoredAs.Key == n.StoredAs.Print {
			n.SentAs.Key = n.Print
		}
		s.Bytes += n.Size()
	}
	s.inheritRounds(from.ForClient)
	if from.Covers > 0 {
		return s.compact(e, &events.Compacted{Summary: from.Summary, Through: s.Path[from.Covers-1].ID})
	}
	s.rebuildContext(e)
	return nil
}

// Subagent returns the child with that session id, or nil.
func (s *Session) Subagent(id string) *Child {
	for i := range slices.Backward(s.Subagents) {
		if s.Subagents[i].ChildID == id {
			return &s.Subagents[i]
		}
	}
	return nil
}

func (s *Session) trackSubagents(e events.Event) {
	switch d := e.Data.(type) {
	case *events.SubagentPrepared:
		s.Subagents = append(s.Subagents, Child{SubagentPrepared: *d, Prepared: e.Time()})
	case *events.SubagentStarted:
		if child := s.Subagent(d.ChildID); child != nil {
			child.Started = true
		}
	case *events.SubagentEnded:
		if child := s.Subagent(d.ChildID); child != nil {
			child.Ended, child.Reason = true, d.Reason
		}
	}
}
