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

type compaction struct {
	summary, through *Node
	byClient         bool
	// unread holds entries that the summary stands for and was not made from, since the client
	// had dropped them. While it sends any of them again the summary is suspended.
	unread    []*Node
	suspended bool
}

// Summary returns the summary in force, or nil, and how many of the transcript's
// first entries it covers. That is the latest one whose entries are all on the
// current branch.
func (s *Session) Summary() (summary *Node, covers int) {
	if c := s.inForce(); c != nil {
		return c.summary, c.through.Position + 1
	}
	return nil, 0
}

// Covered is like [Session.Summary], but passes over a client's own, which hides nothing that it sends.
func (s *Session) Covered() int {
	if c := s.inForce(); c != nil && !c.byClient {
		return c.through.Position + 1
	}
	return 0
}

func (s *Session) inForce() *compaction {
	for i := range slices.Backward(s.compactions) {
		if c := &s.compactions[i]; s.holds(*c) {
			return c
		}
	}
	return nil
}

func (s *Session) holds(c compaction) bool { return s.OnPath(c.through) && !c.suspended }

// Unsummarised returns what a new summary would be made from: the gateway's summary in
// force, or nil, and the rest of the client's view. A client's own summary is among the rest.
func (s *Session) Unsummarised() (earlier *Node, rest []*Node) {
	covers := 0
	if c := s.inForce(); c != nil && !c.byClient {
		earlier, covers = c.summary, c.through.Position+1
		rest = slices.Clone(c.through.After)
	}
	for n := range WithAdded(s.Path[covers:]) {
		if !n.Dropped {
			rest = append(rest, n)
		}
	}
	return earlier, rest
}

func (s *Session) judgeSummaries() {
	for i := range s.compactions {
		c := &s.compactions[i]
		c.suspended = slices.ContainsFunc(c.unread, func(n *Node) bool { return !n.Dropped })
	}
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

func (s *Session) branch(e events.Event, d *events.Branched) (err error) {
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
	if d.Reason == events.BranchReset {
		s.SinceReset = len(s.Commits)
	}
	if asked := s.nodes[d.SideCall]; asked != nil {
		if err := s.relabel(asked.Plan); err != nil {
			return err
		}
	}
	isOther := leaf != nil && !s.OnPath(leaf)
	if s.Path, err = s.BranchTo(leaf); err != nil {
		return err
	}
	if leaf == nil {
		s.startOver()
	}
	s.rebuildContext(e)
	return s.checkBranch(isOther)
}

func (s *Session) compact(e events.Event, d *events.Compacted) error {
	through := s.nodes[d.Through]
	if !s.OnPath(through) {
		return fmt.Errorf("the entry %q is not in the transcript", d.Through)
	}
	if err := s.checkNewID(d.Summary.ID); err != nil {
		return err
	}
	c := compaction{summary: &Node{Entry: d.Summary}, through: through, byClient: d.ByClient}
	if d.ByClient {
		c.unread = []*Node{through}
		through.EndsCompaction = true
		s.viewChange.Compacted = true
	} else if s.HasDropped {
		c.unread = s.unreadThrough(through)
	}
	if err := s.lacks(slices.ContainsFunc(c.unread, func(n *Node) bool { return n.isMissing })); err != nil {
		return err
	}
	s.nodes[d.Summary.ID], s.compactions = c.summary, append(s.compactions, c)
	s.rebuildContext(e)
	return nil
}

// unreadThrough returns what a summary that carries on from the one in force would lack.
func (s *Session) unreadThrough(through *Node) (unread []*Node) {
	start := 0
	if earlier := s.inForce(); earlier != nil && earlier.through.Position <= through.Position {
		start, unread = earlier.through.Position+1, slices.Clone(earlier.unread)
	}
	// A client that sends a stretch again sends one of its ends, so those stand for it.
	for i := start; i <= through.Position; i++ {
		if n := s.Path[i]; n.isMissing || n.Dropped && (i == start || i == through.Position || !s.Path[i-1].Dropped || !s.Path[i+1].Dropped) {
			unread = append(unread, n)
		}
	}
	return unread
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
		// The client goes on sending what it sent before, and prompts hold the replacement for that.
		node := new(*old)
		node.Entry, node.StoredAs, node.Rewritten = entry, IdentityOf(entry.Message), true
		if !old.Rewritten || old.Sent != nil {
			node.originalTokens = old.Shown().Tokens
		}
		node.Sent, node.reworded = nil, nil
		old.replacement = node
		for _, added := range node.After {
			added.Parent = node
		}
		s.nodes[entry.ID], s.Path[old.Position], first = node, node, min(first, old.Position)
		for i := range s.compactions {
			c := &s.compactions[i]
			if c.through == old {
				c.through = node
			}
			if at := slices.Index(c.unread, old); at >= 0 {
				c.unread[at] = node
			}
		}
	}
	if err := s.Reaches(first - 1); err != nil { // a replacement may join the round before it
		return err
	}
	branch := slices.Concat(s.Path, s.Open.Nodes)
	for i := max(1, first); i < len(branch); i++ {
		branch[i].Parent = branch[i-1]
	}
	s.Rewrites = append(s.Rewrites, first)
	s.rebuildContext(e)
	return nil
}

// rebuildContext makes a new slice, since callers may hold the old one.
func (s *Session) rebuildContext(cause events.Event) {
	s.ContextID, s.viewSize = cause.ID, s.trim.size
	s.viewSize.addAll(s.Path)
	if c := s.inForce(); c != nil && !c.byClient {
		s.Context = s.ContextWith(c.summary.Entry, c.through.Position+1)
	} else {
		s.Context = s.ContextWith(engine.Entry{}, 0)
	}
}

// ContextWith returns the client's view, with a summary in place of the transcript's first
// covers entries. The summary is left out if the view has none of those. A pin holds its
// whole tool round.
func (s *Session) ContextWith(summary engine.Entry, covers int) []engine.Entry {
	context, replaces := []engine.Entry{summary}, s.LacksSent()
	add := func(n *Node, pinned bool) {
		switch {
		case n.Idle, n.Dropped && !pinned:
		case n.Position < covers && !pinned:
			replaces = true
		default:
			context = append(context, *n.Shown())
			context[len(context)-1].Pinned = pinned
		}
	}
	for start, end := 0, 0; start < len(s.Path); start = end {
		pinned := s.Path[start].Pinned
		for end = start + 1; end < len(s.Path) && continuesRound(s.Path[end]); end++ {
			pinned = pinned || s.Path[end].Pinned
		}
		for n := range WithAdded(s.Path[start:end]) {
			add(n, pinned && !n.Added)
		}
	}
	if covers == 0 || s.HasDropped && !replaces {
		return context[1:]
	}
	return context
}

func continuesRound(n *Node) bool {
	return n.Role == engine.RoleToolResult || !transcript.Sendable(n.Message)
}
