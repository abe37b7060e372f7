package projections

import (
	"slices"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
)

// The rounds in which a model calls only an engine's tools belong to their step, as the request's own entries do:
// they are unanswered until the step has its reply for the client.

// addReply puts a turn's reply into the open turn.
func (s *Session) addReply(d *events.Replied) error {
	if err := s.extendTurn(0, []engine.Entry{d.Entry}); err != nil {
		return err
	}
	at := len(s.Open.Nodes) - 1
	reply := s.Open.Nodes[at]
	for _, result := range d.Results {
		s.noteEngineTool(result.ToolName)
	}
	if !d.Hidden {
		s.Open.Answered = len(s.Open.Nodes)
		reply.setForClient(d.ForClient)
		for _, result := range d.Results {
			reply.EngineResults = append(reply.EngineResults, result.Message)
		}
		return nil
	}
	err := s.extendTurn(0, d.Results)
	for _, n := range s.Open.Nodes[at:] {
		if n.Parent != nil {
			n.Arrival = n.Parent.Arrival
		}
	}
	return err
}

func (s *Session) noteEngineTool(name string) {
	if s.EngineTools == nil {
		s.EngineTools = map[string]bool{}
	}
	s.EngineTools[name] = true
}

// inheritRounds gives a fork what [Session.addReply] has given its parent.
func (s *Session) inheritRounds(forClient map[string]*engine.Message) {
	var reply *Node
	for _, n := range s.Path {
		n.setForClient(forClient[n.ID])
		switch {
		case n.Role == engine.RoleAssistant:
			reply = n
		case n.Role == engine.RoleToolResult && n.Hidden:
			s.noteEngineTool(n.ToolName)
			if reply != nil && reply.ForClient != nil {
				reply.EngineResults = append(reply.EngineResults, n.Message)
			}
		}
	}
}

func (n *Node) setForClient(m *engine.Message) {
	if m != nil {
		n.ForClient, n.SentAs = m, IdentityOf(*m)
		n.Print = n.SentAs.Print
	}
}

// AsClientHasIt returns the message that the entry's client knows it by.
func (n *Node) AsClientHasIt() engine.Message {
	if n.ForClient != nil && n.Sent == nil {
		return *n.ForClient
	}
	return n.Form(true).Message
}

// setAsideRounds takes a failed step's hidden rounds out of the open turn, and keeps them for a retry.
func (s *Session) setAsideRounds() {
	unanswered := s.Open.Nodes[s.Open.Answered:]
	first := slices.IndexFunc(unanswered, func(n *Node) bool { return n.Hidden && n.Role == engine.RoleAssistant })
	if first < 0 {
		return
	}
	for _, n := range unanswered[first:] {
		s.Latest.Rounds = append(s.Latest.Rounds, n.Message)
	}
	s.Open.Nodes = slices.Clip(s.Open.Nodes[:s.Open.Answered+first])
	s.TurnRevision++
}

// setDropped is for the entry and for the hidden ones that led to it, which its client cannot drop itself.
func (n *Node) setDropped(dropped bool) error {
	n.Dropped = dropped
	for before := n.Parent; before != nil && before.Hidden; before = before.Parent {
		if before.isMissing {
			return ErrTrimmed
		}
		before.Dropped = dropped
	}
	return nil
}
