package turn

import (
	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/projections"
)

// FollowsField is the member of a summary's Extra that names the message after which it was written.
const FollowsField = "afterEntryId"

// locate returns the branch of s that ends with the last message that s has of t, and
// whether t has more.
func (t Transcript) locate(s *projections.Session) (branch []*projections.Node, grows bool, _ error) {
	var known []*projections.Node
	for _, item := range t.Items {
		switch n := s.Node(item.ID); {
		case !item.IsMessage():
		case n == nil:
			grows = true
		case grows, isSummary(s, n), len(known) > 0 && n.Position <= known[len(known)-1].Position:
			return nil, false, misplaced(n)
		default:
			known = append(known, n)
		}
	}
	if len(known) == 0 {
		return nil, grows, nil
	}
	tip := known[len(known)-1]
	if holds(s.Path, tip) {
		tip = s.Path[tip.Position]
	}
	branch = make([]*projections.Node, tip.Position+1)
	for n := tip; n != nil; n = n.Parent {
		branch[n.Position] = n
	}
	for _, n := range known {
		if !holds(branch, n) {
			return nil, false, misplaced(n)
		}
	}
	return branch, grows, nil
}

func misplaced(n *projections.Node) error {
	return Refuse(CodeConflict, "key", "the session has the entry %q after other messages than the file does: import into a new session", n.ID)
}

func isSummary(s *projections.Session, n *projections.Node) bool {
	return n.Role == engine.RoleCompactionSummary && n.Parent == nil && !n.Imported && !s.OnPath(n)
}

// holds reports whether the branch has n, or what an engine has rewritten n to.
func holds(branch []*projections.Node, n *projections.Node) bool {
	if n == nil || n.Position >= len(branch) {
		return false
	}
	at := branch[n.Position]
	return at == n || at.Rewritten && at.Print == n.Print
}

// TranscriptOf returns the current branch of s, with its summaries and asides in their
// places. It shares nothing with s that can change.
func TranscriptOf(s *projections.Session) Transcript {
	// beside[n] holds what follows the first n messages.
	beside := map[int][]Item{}
	place := 0 // it never goes back, since the last summary is the one in force
	for summary, through := range s.Summaries() {
		if !s.OnPath(through) {
			continue
		}
		place = max(place, through.Position+1)
		if id, _ := summary.Extra.Get(FollowsField).Text(); holds(s.Path, s.Node(id)) {
			place = max(place, s.Node(id).Position+1)
		}
		beside[place] = append(beside[place], Item{ID: summary.ID, Message: summary.Message, Through: through.ID})
	}
	for _, aside := range s.Asides {
		item := Item{ID: aside.ID, Aside: aside.Entry}
		if after := s.Node(aside.After); aside.After == "" {
			beside[0] = append(beside[0], item)
		} else if holds(s.Path, after) {
			beside[after.Position+1] = append(beside[after.Position+1], item)
		}
	}
	items := beside[0]
	for i, n := range s.Path {
		items = append(append(items, Item{ID: n.ID, Message: n.Message}), beside[i+1]...)
	}
	return Transcript{Items: items}
}
