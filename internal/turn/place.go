package turn

import (
	"slices"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/projections"
)

// placement says what a request is to a session: its first messages are a view of a branch,
// and the rest are new.
type placement struct {
	// branch holds the entries that the request goes on from, and items is that with its added messages.
	branch, items []*projections.Node
	// partners is as in [alignment]. The messages after those are new.
	partners []int
	// filled is how many of items come before the request's own, and stand in for what it did not send.
	filled  int
	arrival events.Arrival
	// summary, if set, is what the client has in place of the whole branch.
	summary []engine.Message
	// asked, if set, is the last entry of a side call that was taken for a turn, and is now left.
	asked *projections.Node
}

func (r Request) place(s *projections.Session) placement {
	p := r.placeByRules(s)
	if len(p.branch) == 0 {
		p.asked = r.openingSideCall(s)
	}
	return p
}

// placeByRules applies the rules for histories, in their order.
func (r Request) placeByRules(s *projections.Session) placement {
	h, seen := r.history, seenBranch(s)
	if r.History == HistoryDelta {
		return following(s, seen, "")
	}
	a := r.align(s)
	if a.isCredible() {
		return r.placeAligned(s, a)
	}
	if p, compacted := r.placeCompacted(s, seen); compacted {
		return p
	}
	switch {
	case h.past == 0 && !h.isLone(): // only tool results, which need their calls
		return following(s, seen, "")
	case h.past == 0 && r.History == HistoryAuto:
		return following(s, h.beforeContinued(seen), events.ArrivedAlone)
	case len(seen) == 0 && r.History == HistoryAuto: // to bring a history along is not to resend one
		return placement{}
	}
	return placement{arrival: events.ArrivedWhole}
}

// beforeContinued returns a branch without its last turn, if that is the request's messages and prefill.
func (h *history) beforeContinued(branch []*projections.Node) []*projections.Node {
	start := len(branch) - len(h.messages) - 1
	if h.prefill == nil || start < 0 || !isPartOf(h.prefill.Text(), branch[len(branch)-1].Text()) {
		return branch
	}
	if h.commonStart(branch[start:], len(h.messages)) < len(h.messages) {
		return branch
	}
	return branch[:start]
}

// following makes all of a request new.
func following(s *projections.Session, seen []*projections.Node, arrival events.Arrival) placement {
	p := placement{branch: seen, arrival: arrival}
	if s.HasDropped { // or else there is nothing to bring back
		p.items = itemsOf(seen)
		p.filled = len(p.items)
	}
	return p
}

func (r Request) placeAligned(s *projections.Session, a *alignment) placement {
	if a.kept() == 0 { // added messages hang from an entry, and none is left
		return placement{arrival: events.ArrivedWhole}
	}
	p := placement{branch: a.branch[:a.kept()], items: a.items, partners: a.partners, arrival: events.ArrivedWhole}
	if len(p.branch) < len(a.branch) {
		p.items = itemsOf(p.branch)
	}
	if seen := seenBranch(s); len(p.branch) < len(seen) {
		p.asked = r.summaryTurn(s, seen)
	}
	if r.History == HistoryFull || !r.history.isTail(a) {
		return p
	}
	if r.startsOver(s, a) {
		return placement{arrival: events.ArrivedWhole}
	}
	p.filled, p.arrival = a.partners[0], ""
	return p
}

// isTail reports whether a history lacks only its start. One that begins with something of
// the client's own, or lacks only what came before the first reply, is whole.
func (h *history) isTail(a *alignment) bool {
	if a.partners[0] == unpaired {
		return false
	}
	first, before := a.items[a.partners[0]], a.items[:a.partners[0]]
	grown := !h.matches(0, first) && len(h.messages[0].Text()) > len(first.Text())
	missing := before[compactedItems(before):]
	return !first.Added && !grown && (isReply(first.Message) && len(missing) > 0 ||
		slices.ContainsFunc(missing, func(n *projections.Node) bool { return n.Added || isReply(n.Message) }))
}

// compactedItems returns how many of the first items a summary of the client's own stands for.
func compactedItems(items []*projections.Node) int {
	for i, n := range slices.Backward(items) {
		if n.EndsCompaction && n.Dropped {
			return i + 1
		}
	}
	return 0
}

// startsOver reports whether what looks like a tail is a conversation of its own. It began with
// a lone message, which had to be taken for the next turn: an edit of the first message, a new
// conversation, or the first turn after a request for its title.
func (r Request) startsOver(s *projections.Session, a *alignment) bool {
	first := a.items[a.partners[0]]
	if first.Arrival != events.ArrivedAlone || !isUser(first.Message) {
		return false
	}
	before := lastRequestIn(a.branch[:first.Position])
	return r.history.passesFirstTurn() || before != nil && r.hasForeignSystem(s, before.Plan)
}

// openingSideCall returns the last entry of the session's first request, if that came just
// before the conversation, with no tools and quite another system prompt.
func (r Request) openingSideCall(s *projections.Session) *projections.Node {
	at := slices.IndexFunc(s.Path, func(n *projections.Node) bool { return n.Plan != nil })
	if at < 0 || at+2 < len(s.Path) && s.Path[at+2].Arrival != events.ArrivedAlone {
		return nil
	}
	if first := s.Path[at]; r.hasForeignSystem(s, first.Plan) && r.outranks(s, first) {
		return first
	}
	return nil
}

// lastRequestIn returns the last entry that a prompt was planned for, or nil.
func lastRequestIn(branch []*projections.Node) *projections.Node {
	for _, n := range slices.Backward(branch) {
		if n.Plan != nil {
			return n
		}
	}
	return nil
}

// lastRequest is [lastRequestIn] the current branch, with its open turn.
func lastRequest(s *projections.Session) *projections.Node {
	if n := lastRequestIn(s.Open.Nodes); n != nil {
		return n
	}
	return lastRequestIn(s.Path)
}

// resendsHistory reports whether the client's latest request held its whole history.
func resendsHistory(s *projections.Session) bool {
	last := lastRequest(s)
	return last != nil && last.Arrival == events.ArrivedWhole
}
