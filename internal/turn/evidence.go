package turn

import (
	"maps"
	"slices"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/projections"
)

const (
	// Two conversations can have replies of less than distinctBytes in common by chance, and
	// call ids of less than distinctIDBytes, which some servers only count up, after the
	// tool's name or not.
	distinctBytes   = 64
	distinctIDBytes = 16
	// distinctReplies is how many shorter replies it takes.
	distinctReplies = 3
)

// evidence says how well an alignment shows that a history is the session's.
type evidence struct {
	// score ranks the alignments of one request.
	score int
	// replies and others count the messages that both sides have.
	replies, others int
	// given says that the session's model gave one of those replies. Clients bring others, as examples.
	given bool
	// distinct says that no other conversation is likely to have those replies too.
	distinct bool
	// foreignReplies counts those before the anchor that the session does not know, and
	// foreignOthers the other messages that stand in the place of quite different ones.
	foreignReplies, foreignOthers int
	// flaws counts the messages that differ, and the stretches that the client has newly
	// dropped. SkipsStart says that it has dropped one before its first message too.
	flaws      int
	skipsStart bool
}

func (a *alignment) weigh(h *history) {
	replyBytes, next := 0, 0
	for i, j := range a.partners {
		m := &h.messages[i]
		if j == unpaired {
			a.score--
			a.flaws++
			a.countForeign(m, false)
			continue
		}
		if skips := slices.ContainsFunc(a.items[next:j], isVisible); skips && i == 0 {
			a.skipsStart = true
		} else if skips {
			a.score--
			a.flaws++
		}
		next = j + 1
		n := a.items[j]
		if n.Dropped { // clients seldom bring back what they have dropped
			a.score--
		}
		switch {
		case h.says(i, n):
			a.score += 2
		case m.ToolCallID != "" && h.matches(i, n):
			a.score++ // a blanked result, which proves no more than its call does
			a.flaws++
			continue
		case !isReply(*m) && alike(*m, n.Message):
			a.score++
			a.flaws++
		default:
			a.flaws++
			a.countForeign(m, true)
			continue
		}
		if !isReply(*m) {
			a.others++
			continue
		}
		a.replies++
		a.given = a.given || n.Parent != nil && n.Parent.Plan != nil
		if !a.distinct {
			replyBytes += len(m.Text())
			a.distinct = hasDistinctID(*m) || replyBytes >= distinctBytes || a.replies >= distinctReplies
		}
	}
	a.score = 2*a.score + h.repeatsNext(a.items, len(a.partners)-1, next-1)
}

func (e *evidence) countForeign(m *engine.Message, paired bool) {
	if isReply(*m) {
		e.foreignReplies++
	} else if paired {
		e.foreignOthers++
	}
}

func isVisible(n *projections.Node) bool { return !n.Dropped && !n.Idle }

// says reports whether a message is surely that entry. A call is if its id is one of a kind,
// or if it has all the arguments that the model gave, to which clients add defaults.
func (h *history) says(i int, n *projections.Node) bool {
	if id := h.ids[i]; id.Print == n.SentAs.Print || id.Print == n.StoredAs.Print {
		return true
	}
	m := h.messages[i]
	return isReply(m) && h.matches(i, n) && (hasDistinctID(m) || slices.EqualFunc(m.ToolCalls(), n.ToolCalls(), hasArgumentsOf))
}

func hasDistinctID(m engine.Message) bool {
	return slices.ContainsFunc(m.ToolCalls(), func(call engine.Block) bool {
		return len(strings.Replace(call.ID, call.Name, "", 1)) >= distinctIDBytes
	})
}

func hasArgumentsOf(echo, call engine.Block) bool {
	given := maps.Collect(echo.Arguments.Members())
	for name, value := range call.Arguments.Members() {
		if given[name] != value {
			return false
		}
	}
	return true
}

// isCredible decides for a request that has named the session, and so is likely to be its
// conversation. One message in common, among replies that the session never saw, is not enough.
func (a *alignment) isCredible() bool {
	switch {
	case a == nil:
		return false
	case a.replies > 0:
		return a.foreignReplies == 0 || a.others > 0 || a.distinct
	case a.anchor().Added:
		return true
	}
	// No reply is shared. That is an edit of the first one or of the latest, or else chance.
	latestTurn := !slices.ContainsFunc(a.branch[a.kept():], func(n *projections.Node) bool { return isUser(n.Message) })
	return a.others > 0 && (a.partners[0] == 0 || a.flaws == 0 && latestTurn)
}

// isConvincing decides for a request that could be any conversation. Foreign counts the
// replies after the anchor that the session never gave.
func (a *alignment) isConvincing(foreign int) bool {
	switch {
	case a == nil || !a.given:
		return false
	case foreign+a.foreignReplies+a.foreignOthers > 0:
		return a.distinct && a.others > 0
	}
	return a.distinct || a.others > 0
}
