package turn

import (
	"slices"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/tokens"
	"github.com/turnpipe/turnpipe/engine/transcript"
)

const trimmedHistory = "[Some earlier messages were left out here to fit the context window. They have not been summarised.]"

// Fit repairs an engine's result and trims it to budget, for a host that builds
// the rest of the prompt itself. It returns how many messages were left out or cut.
func Fit(history []engine.Entry, budget int) (fitted []engine.Entry, trimmed int) {
	history, _ = transcript.Repair(history, tokens.Message)
	return trim(history, budget, 1)
}

// trim is the last resort, when compaction is off or has failed. History must be
// valid, and so is the result. Whole multiples of step go, so that one cut
// serves several turns.
func trim(history []engine.Entry, budget, step int) (kept []engine.Entry, trimmed int) {
	if engine.TotalTokens(history) <= budget {
		return history, 0
	}
	marker := tokens.Entry(engine.NewMessage(engine.RoleUser, trimmedHistory))
	if budget < marker.Tokens {
		return nil, len(history)
	}
	budget -= marker.Tokens

	// One huge message should not push out all the others. Those that are too old
	// to be kept anyway are not worth cutting.
	history = slices.Clone(history)
	changed := make([]bool, len(history))
	for i, room := len(history)-1, budget; i >= 0; i-- {
		if e := history[i]; e.Tokens > budget/2 && (room > 0 || isProtected(e)) {
			history[i], changed[i] = transcript.Excerpt(e, max(budget/3/step*step, budget/4), tokens.Message), true
		}
		room -= history[i].Tokens
	}

	dropped := make([]bool, len(history))
	excess := engine.TotalTokens(history) - budget
	// drop leaves out whole rounds before index end, oldest first, until excess is down to goal.
	drop := func(end, goal int, eligible func(engine.Entry) bool) {
		dropping := false
		for i, e := range history[:end] {
			if transcript.CanCut(history, i) {
				dropping = excess > goal && eligible(e)
			}
			if dropping && !dropped[i] {
				dropped[i], excess = true, excess-e.Tokens
			}
		}
	}
	if excess > 0 {
		recent := transcript.Recent(history, budget/4)
		drop(recent, excess-roundUp(excess, step), func(e engine.Entry) bool { return !isProtected(e) })
		drop(recent, 0, func(e engine.Entry) bool { return e.Pinned })
		drop(len(history), 0, func(engine.Entry) bool { return true })
	}

	marked := false
	for i, e := range history {
		if !dropped[i] {
			kept = append(kept, e)
		} else if !marked {
			kept, marked = append(kept, marker), true
		}
		if dropped[i] || changed[i] {
			trimmed++
		}
	}
	return kept, trimmed
}

func isProtected(e engine.Entry) bool { return e.Pinned || e.Role == engine.RoleCompactionSummary }

func roundUp(n, step int) int { return (n + step - 1) / step * step }

// rejoin moves the history's last round into a turn that starts with its late
// results, so that they are sent as results and no trimming parts them.
func rejoin(history, turn []engine.Entry, room int) (newHistory, newTurn []engine.Entry) {
	if turn[0].Role != engine.RoleToolResult {
		return history, turn
	}
	start := len(history) - 1
	for start > 0 && !transcript.CanCut(history, start) {
		start--
	}
	if start < 0 || len(history[start].ToolCalls()) == 0 {
		return history, turn
	}
	joined := slices.Concat(history[start:], turn)
	if repaired, _ := transcript.Repair(joined, tokens.Message); engine.TotalTokens(repaired) > room {
		return history, turn
	}
	return history[:start], joined
}
