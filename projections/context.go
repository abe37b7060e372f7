package projections

import (
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/transcript"
	"github.com/turnpipe/turnpipe/events"
)

type compaction struct{ summary, through *Node }

// Summary returns the summary in force, or nil, and how many of the transcript's
// first entries it covers. That is the latest one whose entries are all on the
// current branch.
func (s *Session) Summary() (summary *Node, covers int) {
	for _, c := range slices.Backward(s.compactions) {
		if s.OnPath(c.through) {
			return c.summary, c.through.Position + 1
		}
	}
	return nil, 0
}

// Summaries yields each summary that has not been undone, oldest first and on any
// branch, with the last entry that it covers.
func (s *Session) Summaries() iter.Seq2[*Node, *Node] {
	return func(yield func(summary, through *Node) bool) {
		for _, c := range s.compactions {
			if !yield(c.summary, c.through) {
				return
			}
		}
	}
}

func (s *Session) branch(e events.Event, d *events.Branched) error {
	leaf, length := s.nodes[d.Leaf], 0
	if leaf != nil {
		length = leaf.Position + 1
	}
	switch {
	case s.Turn.ID != "":
		return errors.New("a turn is still open")
	case length != d.Length, leaf == nil && d.Leaf != "":
		return fmt.Errorf("no branch of %d entries ends with %q", d.Length, d.Leaf)
	}
	s.Path = make([]*Node, length)
	for n := leaf; n != nil; n = n.Parent {
		s.Path[n.Position] = n
	}
	s.rebuildContext(e)
	return nil
}

func (s *Session) compact(e events.Event, d *events.Compacted) error {
	through := s.nodes[d.Through]
	if !s.OnPath(through) {
		return fmt.Errorf("the entry %q is not in the transcript", d.Through)
	}
	if err := s.checkNewID(d.Summary.ID); err != nil {
		return err
	}
	summary := &Node{Entry: d.Summary}
	s.nodes[summary.ID], s.compactions = summary, append(s.compactions, compaction{summary, through})
	s.rebuildContext(e)
	return nil
}

func (s *Session) uncompact(e events.Event, d *events.CompactionUndone) error {
	i := slices.IndexFunc(s.compactions, func(c compaction) bool { return c.summary.ID == d.Summary })
	if i < 0 {
		return fmt.Errorf("no summary has the id %q", d.Summary)
	}
	s.compactions = slices.Delete(s.compactions, i, i+1)
	s.rebuildContext(e)
	return nil
}

func (s *Session) pin(e events.Event, d *events.Pinned) error {
	node := s.nodes[d.Entry]
	if node == nil {
		return fmt.Errorf("no entry has the id %q", d.Entry)
	}
	node.Pinned = d.Pinned
	s.rebuildContext(e)
	return nil
}

// rewrite hangs each replacement from its original's parent, and moves the rest of
// the branch onto it. The original stays in the tree, as the end of a branch.
func (s *Session) rewrite(e events.Event, d *events.Rewritten) error {
	first := len(s.Path)
	for id, entry := range d.Entries {
		old := s.nodes[id]
		if !s.OnPath(old) {
			return fmt.Errorf("the entry %q is not in the transcript", id)
		}
		if err := s.checkNewID(entry.ID); err != nil {
			return err
		}
		entry.Pinned = old.Pinned
		node := &Node{Entry: entry, Print: old.Print, Position: old.Position, Rewritten: true, Idle: old.Idle, Imported: old.Imported}
		s.nodes[entry.ID], s.Path[old.Position], first = node, node, min(first, old.Position)
		for i := range s.compactions {
			if s.compactions[i].through == old {
				s.compactions[i].through = node
			}
		}
	}
	branch := slices.Concat(s.Path, s.Open.Nodes)
	for i := max(1, first); i < len(branch); i++ {
		branch[i].Parent = branch[i-1]
	}
	s.Rewrites = append(s.Rewrites, first)
	s.rebuildContext(e)
	return nil
}

// rebuildContext makes a new slice, since callers may hold the old one. A pin
// holds its whole tool round.
func (s *Session) rebuildContext(cause events.Event) {
	s.Context, s.ContextID = nil, cause.ID
	summary, covers := s.Summary()
	if summary != nil {
		s.Context = append(s.Context, summary.Entry)
	}
	for start, end := 0, 0; start < len(s.Path); start = end {
		pinned := s.Path[start].Pinned
		for end = start + 1; end < len(s.Path) && continuesRound(s.Path[end]); end++ {
			pinned = pinned || s.Path[end].Pinned
		}
		for _, n := range s.Path[start:end] {
			if (pinned || n.Position >= covers) && !n.Idle {
				s.Context = append(s.Context, n.Entry)
				s.Context[len(s.Context)-1].Pinned = pinned
			}
		}
	}
}

func continuesRound(n *Node) bool {
	return n.Role == engine.RoleToolResult || !transcript.Sendable(n.Message)
}
