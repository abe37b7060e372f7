package turn

import (
	"slices"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/projections"
)

// forms gives a step's entries the form that its backend gets.
type forms struct {
	asSent bool
	// respelled is as in [viewDiff].
	respelled map[string]*engine.Entry
}

func (f forms) of(n *projections.Node) *engine.Entry {
	if e := f.respelled[n.ID]; e != nil {
		return e
	}
	return n.Form(f.asSent)
}

func (f forms) ofAll(nodes []*projections.Node) []engine.Entry {
	entries := make([]engine.Entry, len(nodes))
	for i, n := range nodes {
		entries[i] = *f.of(n)
	}
	return entries
}

// apply takes an engine's result, in which only the entries that it has left alone have ids.
func (f forms) apply(s *projections.Session, result []engine.Entry) []engine.Entry {
	if !f.asSent || !s.HasWordings && len(f.respelled) == 0 {
		return result
	}
	entries, next, firstRespelled := slices.Clone(result), 0, len(s.Path)
	for id := range f.respelled {
		if n := s.Node(id); n != nil {
			firstRespelled = min(firstRespelled, n.Position)
		}
	}
	for i := range entries {
		e := &entries[i]
		n := nodeAt(s, next, e.ID)
		if n == nil {
			continue
		}
		form := n.Form(true)
		if n.Position >= firstRespelled {
			form = f.of(n)
		}
		e.Message, e.Tokens, next = form.Message, form.Tokens, n.Position+1
	}
	return entries
}

// nodeAt is [projections.Session.Node], and much quicker for an entry that has that position in the transcript.
func nodeAt(s *projections.Session, position int, id string) *projections.Node {
	if position < len(s.Path) && id != "" && s.Path[position].ID == id {
		return s.Path[position]
	}
	return s.Node(id)
}
