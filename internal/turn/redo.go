package turn

import (
	"sort"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/openai"
	"github.com/turnpipe/turnpipe/projections"
)

// DefaultLimits hold for a model of which the operator has said nothing.
var DefaultLimits = Limits{Window: 128_000, Reserve: 20_000, KeepRecent: 20_000, MaxBytes: 20 << 20}

// RedoStep returns the step that s has admitted and that has no prompt yet, for a
// rerun of a log. Chat needs no messages, and the step begins with [Step.Resume].
func RedoStep(s *projections.Session, env Env, chat *openai.Request, limits Limits, e Engine) *Step {
	st := &Step{env: env, req: Request{Chat: chat}, limits: limits, engine: e}
	st.Report = Report{SessionID: s.ID, TurnID: s.Turn.ID, StepID: s.Step.ID}
	st.measureRequest(s)
	st.turn = newOpenTurn(s, projections.Entries(s.Open.Nodes), nil)
	return st
}

// WindowOf works back from the budget of a step's first prompt to the window, which
// logs do not hold. A few neighbouring windows give the same budget, so it takes l's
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
