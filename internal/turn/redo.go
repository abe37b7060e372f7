package turn

import (
	"sort"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/projections"
)

// Recorded is all of a logged step's request that its entries do not hold.
type Recorded struct {
	// Chat has no messages.
	Chat *wire.Request
	// NeverCompact is for a step that no prompt was made for at the time.
	NeverCompact bool
	extras       extras
}

// RecordedAt takes a session that has just planned a turn's prompt.
func RecordedAt(s *projections.Session, plan *events.Planned, chat *wire.Request) Recorded {
	return Recorded{Chat: chat, extras: recordedExtras(s, plan)}
}

// RedoStep returns the step that s has admitted and that has no prompt yet, for a
// rerun of a log. It begins with [Step.Resume].
func RedoStep(s *projections.Session, env Env, r Recorded, limits Limits, e Engine) *Step {
	limits.Threshold.Off = limits.Threshold.Off || r.NeverCompact
	st := NewStep(env, Request{Chat: r.Chat}, limits, e)
	st.Report, st.extras = Report{SessionID: s.ID, TurnID: s.Turn.ID, StepID: s.Step.ID}, r.extras
	st.redone = true
	st.measureRequest(s)
	return st
}

// WindowOf works back from the budget of a step's first prompt to the window, which
// format 1 does not hold. A few neighbouring windows give the same budget, so it takes l's
// if that is one of them, and otherwise the roundest.
func (l Limits) WindowOf(s *projections.Session, plan *events.Planned, maxOutput int) int {
	const maxWindow = 1 << 30
	budgetAt := func(window int) int {
		l := l
		l.Window = window
		return newBudget(l, ScaleOf(s, plan.Model), maxOutput, plan.Tokens.System+plan.Tokens.Tools, 0, 0).total
	}
	if budgetAt(l.Window) == plan.Budget {
		return l.Window
	}
	least := max(1, sort.Search(maxWindow, func(window int) bool { return budgetAt(window) >= plan.Budget }))
	for _, unit := range []int{1000, 1024, 100} {
		if window := roundUp(least, unit); budgetAt(window) == plan.Budget {
			return window
		}
	}
	return least
}
