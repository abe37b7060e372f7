package turn

import (
	"slices"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/transcript"
	"github.com/turnpipe/turnpipe/projections"
)

// maxOtherBranches bounds the branches, besides the current one, that a history is tried on.
const maxOtherBranches = 4

// unpaired is the partner of a message that the session does not know.
const unpaired = -1

// alignment lays a request's first messages over one branch of a session. The last of them
// is its anchor: the latest message that both sides know.
type alignment struct {
	// branch is a path from the first entry, and items is that with its added messages.
	branch, items []*projections.Node
	// partners holds an index of items for each message, or unpaired. The indexes rise.
	partners []int
	evidence
}

// anchor returns the item that the request goes on from.
func (a *alignment) anchor() *projections.Node { return a.items[a.partners[len(a.partners)-1]] }

// kept returns how many of the branch's entries the request goes on from.
func (a *alignment) kept() int {
	if anchor := a.anchor(); !anchor.Added {
		return anchor.Position + 1
	}
	return a.anchor().Position
}

// seenBranch is the current branch as far as its client can know it: up to the model's last reply.
func seenBranch(s *projections.Session) []*projections.Node {
	if s.Open.Answered == 0 {
		return s.Path
	}
	return slices.Concat(s.Path, s.Open.Nodes[:s.Open.Answered])
}

// itemsOf returns all that a client can have of a branch.
func itemsOf(branch []*projections.Node) []*projections.Node {
	return withoutHidden(slices.AppendSeq(make([]*projections.Node, 0, len(branch)), projections.WithAdded(branch)))
}

// align returns the best alignment of a request's history with any branch, or nil if they
// share nothing. It tries a fixed number of anchors, each in time linear in the two, so
// conversations that repeat themselves cost no more than others.
func (r Request) align(s *projections.Session) *alignment {
	h := r.history
	if h.past == 0 && len(h.messages) < 2 { // the usual turn, which should cost no pass over the session
		return nil
	}
	best, continues := r.alignWith(s, seenBranch(s))
	if continues {
		return best
	}
	// A stray equal reply is no reason to bring back a branch that was left, unless it was
	// left for a summary that the history now quotes. Nor is a reply stray if the client's own id
	// vouches for a history that has nothing of the current branch.
	summarised := r.summaryTurn(s, seenBranch(s)) != nil
	for _, branch := range h.otherBranches(s) {
		other, _ := r.alignWith(s, branch)
		vouchedFor := other != nil && other.given && r.Identified && best == nil
		if vouchedFor || other != nil && (other.replies+other.others > 1 || summarised) && (best == nil || other.score > best.score) {
			best = other
		}
	}
	return best
}

// alignWith also reports whether the history simply goes on from the branch's end.
func (r Request) alignWith(s *projections.Session, branch []*projections.Node) (best *alignment, continues bool) {
	h, items := r.history, itemsOf(branch)
	past := h.past
	if past == 0 {
		past = h.addedOpening(items)
	}
	if past == 0 || len(items) == 0 {
		return nil, false
	}
	tried := map[[2]int]bool{}
	try := func(message, item int) {
		if message < 0 || item < 0 || tried[[2]int{message, item}] {
			return
		}
		tried[[2]int{message, item}] = true
		a := &alignment{branch: branch, items: items, partners: h.pairUp(items, message, item)}
		a.extend(h, past)
		a.weigh(h)
		if best == nil || a.score > best.score {
			best = a
		}
	}
	if last := len(items) - 1; h.matches(past-1, items[last]) {
		try(past-1, last)
		if best.flaws == 0 && (r.History != HistoryFull || !best.skipsStart) {
			return best, true
		}
	}
	// The order settles ties. A client that sends everything means the start, and another the end.
	start := h.commonStart(items, past) - 1
	if r.History == HistoryFull || resendsHistory(s) {
		try(start, start)
	}
	message := h.latestKnown(items, past, isReply)
	try(message, h.latestMatch(items, message))
	longest, _ := h.longestMatch(items, message)
	try(message, longest)
	try(start, start)
	message = h.latestKnown(items, past, func(engine.Message) bool { return true })
	try(message, h.latestMatch(items, message))
	return best, false
}

// matches compares by ids where there are any, and otherwise by content.
func (h *history) matches(i int, n *projections.Node) bool {
	return h.ids[i].Key == n.SentAs.Key || h.ids[i].Key == n.StoredAs.Key
}

// addedOpening counts the first messages that the view has as added ones. They are history
// though no reply follows, as when the message after a client's summary is edited.
func (h *history) addedOpening(items []*projections.Node) (count int) {
	for _, n := range items {
		if n.Added && count < len(h.messages)-1 && h.matches(count, n) {
			count++
		}
	}
	return count
}

func (h *history) commonStart(items []*projections.Node, past int) (count int) {
	for count < min(past, len(items)) && h.matches(count, items[count]) {
		count++
	}
	return count
}

// latestKnown returns the last of the first past messages that is of a kind and among items, or -1.
func (h *history) latestKnown(items []*projections.Node, past int, ofKind func(engine.Message) bool) int {
	known := keysOf(items)
	for i := past - 1; i >= 0; i-- {
		if ofKind(h.messages[i]) && known[h.ids[i].Key] {
			return i
		}
	}
	return -1
}

func keysOf(items []*projections.Node) map[transcript.Fingerprint]bool {
	keys := make(map[transcript.Fingerprint]bool, len(items))
	for _, n := range items {
		keys[n.SentAs.Key], keys[n.StoredAs.Key] = true, true
	}
	return keys
}

func (h *history) latestMatch(items []*projections.Node, message int) int {
	for j := len(items) - 1; j >= 0 && message >= 0; j-- {
		if h.matches(message, items[j]) {
			return j
		}
	}
	return -1
}

// longestMatch returns the item at which the most messages, counting back from that one,
// are the same, or -1, and how many that is. Among equals it takes one that the request's next message follows
// too, and then the latest. It is the Z algorithm, on both lists reversed.
func (h *history) longestMatch(items []*projections.Node, message int) (item, length int) {
	pattern := message + 1
	text := make([]transcript.Fingerprint, 0, pattern+len(items))
	for _, id := range slices.Backward(h.ids[:pattern]) {
		text = append(text, id.Print)
	}
	for _, n := range slices.Backward(items) {
		text = append(text, n.SentAs.Print)
	}
	item, best := -1, 0
	lengths := make([]int, len(text))
	for at, left, right := 1, 0, 0; at < len(text); at++ {
		if at < right {
			lengths[at] = min(right-at, lengths[at-left])
		}
		for lengths[at] < pattern && at+lengths[at] < len(text) && text[lengths[at]] == text[at+lengths[at]] {
			lengths[at]++
		}
		if at+lengths[at] > right {
			left, right = at, at+lengths[at]
		}
		if j := len(text) - 1 - at; at >= pattern && lengths[at] > 0 {
			if weight := 2*lengths[at] + h.repeatsNext(items, message, j); weight > best {
				item, best = j, weight
			}
		}
	}
	return item, best / 2
}

// repeatsNext is 1 if the messages after that pair are the same too, as in a regenerate.
func (h *history) repeatsNext(items []*projections.Node, message, item int) int {
	if message+1 < len(h.ids) && item+1 < len(items) && h.ids[message+1].Print == items[item+1].SentAs.Print {
		return 1
	}
	return 0
}

// otherBranches returns the latest branches that end with the latest of the request's replies
// that any such branch has. What a reset has put away stays away.
func (h *history) otherBranches(s *projections.Session) (branches [][]*projections.Node) {
	places := map[transcript.Fingerprint]int{}
	for i, m := range h.messages {
		if isReply(m) {
			places[h.ids[i].Key] = i + 1
		}
	}
	var ends []*projections.Node
	latest := 1
	for _, commit := range slices.Backward(s.Commits[s.SinceReset:]) {
		for _, n := range commit.Nodes {
			n = n.Current()
			place := max(places[n.SentAs.Key], places[n.StoredAs.Key])
			if place < latest || holds(s.Path, n) {
				continue
			}
			if place > latest {
				latest, ends = place, nil
			}
			ends = append(ends, n)
		}
	}
	for _, end := range ends[:min(len(ends), maxOtherBranches)] {
		if branch, err := s.BranchTo(end); err == nil { // [Request.Within] has seen to those that a trimmed session lacks
			branches = append(branches, branch)
		}
	}
	return branches
}

// extend moves the anchor on over the history that both sides have next.
func (a *alignment) extend(h *history, past int) {
	for {
		message, item := len(a.partners), a.partners[len(a.partners)-1]+1
		if message >= past || item == len(a.items) || !h.matches(message, a.items[item]) {
			return
		}
		a.partners = append(a.partners, item)
	}
}
