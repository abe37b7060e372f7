package explain

import (
	"cmp"
	"slices"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/projections"
)

// Match is an entry that has the text.
type Match struct {
	Stretch
	// Sent says that the text got into the prompt from this entry.
	Sent    bool        `json:"sent"`
	Role    engine.Role `json:"role"`
	Preview string      `json:"preview"`
}

// searcher remembers which messages have the text, since one prompt has most of those of the one before.
type searcher struct {
	Query
	previews map[*engine.Entry]string
}

// in returns "" if the message lacks the text.
func (s *searcher) in(e *engine.Entry) string {
	preview, known := s.previews[e]
	if !known {
		preview, _ = s.findIn(contentOfMessage(e.Message))
		s.previews[e] = preview
	}
	return preview
}

// matches searches all that the session has held: the current branch first. Seen says that the body has the text.
func (a *account) matches(s *searcher, seen bool) (matches []Match) {
	others := slices.DeleteFunc(slices.Collect(a.then.Nodes()), a.onBranch)
	if a.summaryIsClients() { // no prompt would have it: the client's own messages have the same text
		others = slices.DeleteFunc(others, func(n *projections.Node) bool { return n == a.summary })
	}
	slices.SortFunc(others, func(x, y *projections.Node) int { return cmp.Compare(x.ID, y.ID) })
	for _, n := range slices.Concat(a.branch, others) {
		if m, found := a.match(s, n, seen); found {
			matches = append(matches, m)
		}
	}
	return matches
}

func (a *account) match(s *searcher, n *projections.Node, seen bool) (m Match, found bool) {
	m = Match{Role: n.Role, Preview: s.in(n.Form(a.plan.AsSent))}
	if m.Preview == "" { // the client may have taken the text out of an entry that it still sends
		m.Preview, m.Stretch = s.in(&n.Entry), a.describeAs(n, lostDropped, "")
		return m, m.Preview != ""
	}
	m.Stretch = a.describe(n)
	if u, quotes := a.quoting(s, n); quotes && !a.inside[n] {
		m.Stretch, m.Sent = a.describeUse(n, u), true
	}
	switch m.Sent = m.Sent || m.Fate.isSent(); {
	case m.Sent && !seen:
		m.Stretch, m.Sent = a.describeAs(n, lostUncarried, ""), false
	case !m.Sent && m.Fate.isPartial():
		m.Why += ", without this text"
	}
	return m, true
}

// quoting finds a made message that has the text from an entry. One that names no sources is taken to
// have it from any entry of the branch.
func (a *account) quoting(s *searcher, n *projections.Node) (_ use, quotes bool) {
	for _, u := range slices.Backward(a.uses[n]) {
		if s.in(a.messages[u.index]) != "" {
			return u, true
		}
	}
	for i, e := range a.messages {
		if a.whole[i] != nil || len(e.Sources) > 0 || e.Role == engine.RoleCompactionSummary || !a.onBranch(n) || s.in(e) == "" {
			continue
		}
		if e.ToolCallID == "" && a.plan.Engine != engine.LegacyID {
			return use{engine.Source{Use: engine.Recalled}, i}, true
		}
		if e.Role == n.Role && e.ToolCallID == n.ToolCallID {
			return use{index: i}, true
		}
	}
	return use{}, false
}
