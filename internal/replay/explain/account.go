package explain

import (
	"cmp"
	"slices"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/transcript"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/projections"
)

// Stretch is Count consecutive entries with one fate, which start at Position and end with
// the entry Last. A made message has no id, and neither it nor a summary has a position.
type Stretch struct {
	Fate Fate `json:"fate"`
	// Why is the fate in words, with any reason that the engine gave.
	Why      string `json:"why"`
	Last     string `json:"last,omitempty"`
	Position *int   `json:"position,omitempty"`
	Count    int    `json:"count"`
	Tokens   int    `json:"tokens"`
	// From holds the stretches that a made message came from. In is the index of the
	// prompt's message that was made from this one.
	From []Stretch `json:"from,omitempty"`
	In   *int      `json:"in,omitempty"`
	// Holds says that a sent message has the text that was looked for.
	Holds bool `json:"holds,omitempty"`
	// Message is a sent one, if those were asked for. It is as the host had it, before any API merged or split it.
	// Withheld lists the indexes of its blocks of reasoning that the request lacks.
	Message  *engine.Message `json:"message,omitempty"`
	Withheld []int           `json:"withheld,omitempty"`
}

// account judges entries against the messages of a prompt, by the session as it was then.
type account struct {
	then     *projections.Session
	plan     *events.Planned
	messages []*engine.Entry
	branch   []*projections.Node
	// whole holds the entry that each message is, or nil. Inside is the set of those.
	whole  []*projections.Node
	inside map[*projections.Node]bool
	// uses lists the messages that were made from each entry.
	uses    map[*projections.Node][]use
	summary *projections.Node
	covers  int
	// failures holds why each request failed, by the ids of its entries.
	failures map[string]string
}

// use is a source of the message at an index.
type use struct {
	engine.Source
	index int
}

func (u use) fate() Fate { return Fate(cmp.Or(u.Use, engine.Excerpted)) }

func newAccount(then *projections.Session, plan *events.Planned, messages []*engine.Entry, failures map[string]string) *account {
	a := &account{
		then: then, plan: plan, messages: messages, branch: slices.Concat(then.Path, then.Open.Nodes), failures: failures,
		whole: make([]*projections.Node, len(messages)), inside: map[*projections.Node]bool{}, uses: map[*projections.Node][]use{},
	}
	a.summary, a.covers = then.Summary()
	for i, e := range messages {
		if n := then.Node(e.ID); n != nil {
			a.whole[i], a.inside[n] = n, true
		}
	}
	a.findCopies()
	for i, e := range messages {
		for _, source := range e.Sources {
			for _, n := range a.entriesOf(source) {
				a.uses[n] = append(a.uses[n], use{source, i})
			}
		}
	}
	return a
}

// findCopies takes a message that an engine has passed back unchanged, without its id, for its entry.
func (a *account) findCopies() {
	var absent map[transcript.Fingerprint][]*projections.Node
	for i, e := range slices.Backward(a.messages) {
		if a.whole[i] != nil || len(e.Sources) > 0 {
			continue
		}
		if absent == nil {
			absent = a.absentByPrint()
		}
		fingerprint := transcript.FingerprintOf(e.Message)
		if alike := absent[fingerprint]; len(alike) > 0 {
			last := len(alike) - 1
			a.whole[i], a.inside[alike[last]], absent[fingerprint] = alike[last], true, alike[:last]
		}
	}
}

func (a *account) absentByPrint() map[transcript.Fingerprint][]*projections.Node {
	absent := map[transcript.Fingerprint][]*projections.Node{}
	for _, n := range a.branch {
		if !a.inside[n] {
			fingerprint := transcript.FingerprintOf(n.Shown().Message)
			absent[fingerprint] = append(absent[fingerprint], n)
		}
	}
	return absent
}

// entriesOf returns nothing for ids that the branch lacks, since an engine may name any.
func (a *account) entriesOf(source engine.Source) []*projections.Node {
	first, last := a.then.Node(source.First), a.then.Node(cmp.Or(source.Last, source.First))
	if first == nil || last == nil {
		return nil
	}
	first, last = first.Current(), last.Current()
	if !a.onBranch(first) || !a.onBranch(last) || first.Position > last.Position {
		return nil
	}
	return a.branch[first.Position : last.Position+1]
}

func (a *account) onBranch(n *projections.Node) bool {
	return n.Position < len(a.branch) && a.branch[n.Position] == n
}

// fateOf goes by the entry alone, whatever was made from it.
func (a *account) fateOf(n *projections.Node) Fate {
	_, pruned := a.then.Open.Pruned[n.ID]
	switch inside := a.inside[n]; {
	case n.Role == engine.RoleCompactionSummary && inside:
		return sentSummary
	case n.Role == engine.RoleCompactionSummary && n != a.summary:
		return lostSummarised
	case n.Added && inside:
		return sentAdded
	case n.Added:
		return lostDropped
	case inside && n.Position >= len(a.then.Path):
		return sentTurn
	case inside && n.Pinned:
		return sentPinned
	case inside:
		return sentHistory
	case n == a.summary:
	case n.Current() != n:
		return lostRewritten
	case !a.onBranch(n) && n.Accepted:
		return lostBranch
	case !a.onBranch(n):
		return lostFailed
	case n.Dropped:
		return lostDropped
	case n.Position < a.covers:
		return lostSummarised
	case n.Idle || !transcript.Sendable(n.Message):
		return lostExcluded
	case pruned:
		return lostPruned
	}
	return a.leftOut(n.Role)
}

// summaryIsClients is true if the one in force only records what a client has put in its own history.
func (a *account) summaryIsClients() bool { return a.summary != nil && a.then.Covered() == 0 }

// leftOut says who left out a message that the context had.
func (a *account) leftOut(role engine.Role) Fate {
	// Legacy itself leaves nothing out.
	if a.plan.Trimmed > 0 || a.plan.ResultsPruned > 0 && role == engine.RoleToolResult || a.plan.Engine == engine.LegacyID {
		return lostTrimmed
	}
	return lostEngine
}

// describe prefers what was made from an entry to why it is not there itself.
func (a *account) describe(n *projections.Node) Stretch {
	if uses := a.uses[n]; len(uses) > 0 && !a.inside[n] {
		return a.describeUse(n, uses[len(uses)-1])
	}
	return a.describeAs(n, a.fateOf(n), "")
}

func (a *account) describeUse(n *projections.Node, u use) Stretch {
	described := a.describeAs(n, u.fate(), u.Reason)
	described.In = &u.index
	return described
}

func (a *account) describeAs(n *projections.Node, fate Fate, reason string) Stretch {
	if fate == lostFailed {
		reason = a.failures[n.ID]
	} else if fate == lostDropped && n.Dropped && n.Position < a.covers && a.summaryIsClients() {
		reason = "it has its own summary instead"
	}
	described := Stretch{Fate: fate, Why: fate.why(reason), Last: n.ID, Count: 1, Tokens: n.Form(a.plan.AsSent).Tokens}
	if !n.Added && n.Role != engine.RoleCompactionSummary {
		described.Position = new(n.Position)
	}
	return described
}

func (a *account) sent() []Stretch {
	list := make([]Stretch, len(a.messages))
	for i, e := range a.messages {
		fate := sentMade
		switch {
		case a.whole[i] != nil:
			list[i] = a.describe(a.whole[i])
			continue
		case e.Role == engine.RoleCompactionSummary:
			fate = sentSummary
		case e.Role == wire.RoleSystem || a.plan.Prefill && i == len(list)-1:
			fate = sentAdded
		}
		list[i] = Stretch{Fate: fate, Why: fate.why(""), Count: 1, Tokens: e.Tokens}
		for _, source := range e.Sources {
			if nodes := a.entriesOf(source); len(nodes) > 0 {
				from := a.describeUse(nodes[0], use{source, i})
				from.Last, from.Count, from.Tokens = nodes[len(nodes)-1].ID, len(nodes), engine.TotalTokens(projections.Entries(nodes))
				list[i].From = append(list[i].From, from)
			}
		}
	}
	return list
}

func (a *account) omitted() []Stretch {
	list := []Stretch{}
	for _, n := range a.branch {
		if a.inside[n] {
			continue
		}
		next := a.describe(n)
		if i := len(list) - 1; i >= 0 && list[i].goesOnWith(next) {
			list[i].Last, list[i].Count, list[i].Tokens = n.ID, list[i].Count+1, list[i].Tokens+next.Tokens
		} else {
			list = append(list, next)
		}
	}
	return list
}

func (s Stretch) goesOnWith(next Stretch) bool {
	sameMessage := s.In == nil || next.In != nil && *s.In == *next.In
	return s.Why == next.Why && sameMessage && s.Position != nil && next.Position != nil && *s.Position+s.Count == *next.Position
}
