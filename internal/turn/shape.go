package turn

import (
	"slices"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/projections"
)

// An engine may shape the finished steps of the open turn (X5). The host lends it every entry before the turn's
// latest reply, and goes on answering for the rest: the latest step, and that the user's messages are all there.

// open makes entries the step's turn.
func (st *Step) open(s *projections.Session, entries []engine.Entry) {
	st.turn = newOpenTurn(s, entries)
	if st.engine.ShapesOpenTurn && !st.shapingFailed {
		st.turn.lend()
	}
}

// reopen plans the prompt again from the start, since who shapes the turn or which tools it has has changed.
func (st *Step) reopen(s *projections.Session) Output {
	st.open(s, st.turn.entries)
	if err := st.fitTurn(s); err != nil {
		return st.Fail(s, err)
	}
	return st.assemble()
}

// lend leaves the user's messages shown, so that the budget has room for them whatever the engine does.
func (t *openTurn) lend() {
	t.lent = max(0, lastReply(t.entries))
	for i := range t.lent {
		t.shown[i] = nil
		if isUser(t.entries[i].Message) {
			t.shown[i] = &t.entries[i]
		}
	}
}

// takeBack parts an engine's result into the history and the lent part of the turn, which begins at the turn's first
// entry that is there. It puts in each message of the user's that the result lacks, before what came after it.
func (t *openTurn) takeBack(result []engine.Entry) (history, turn []engine.Entry) {
	if t.lent == 0 {
		return result, nil
	}
	places, returned := make(map[string]int, t.lent), make([]bool, t.lent)
	for i, e := range t.entries[:t.lent] {
		places[e.ID] = i
	}
	start := len(result)
	for i, e := range slices.Backward(result) {
		if place, lent := places[e.ID]; lent {
			returned[place] = true
			if e.Role != engine.RoleToolResult {
				start = i
			}
		}
	}
	next := 0
	addMissing := func(end int) {
		for ; next < end; next++ {
			if isUser(t.entries[next].Message) && !returned[next] {
				turn = append(turn, t.entries[next])
			}
		}
	}
	for _, e := range result[start:] {
		if place, lent := places[e.ID]; lent && e.Role != engine.RoleToolResult {
			addMissing(place)
		}
		turn = append(turn, e)
	}
	addMissing(t.lent)
	return result[:start], turn
}

// lentLosses counts the lent entries that a prompt does not have as they are.
func (t *openTurn) lentLosses(messages []*engine.Entry) int {
	lost := make(map[string]bool, t.lent)
	for _, e := range t.entries[:t.lent] {
		lost[e.ID] = true
	}
	for i := len(messages) - 1; i >= 0 && len(lost) > 0; i-- {
		delete(lost, messages[i].ID)
	}
	return len(lost)
}
