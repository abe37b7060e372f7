package turn

import (
	"slices"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/tokens"
	"github.com/turnpipe/turnpipe/engine/transcript"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/projections"
)

// resend answers a refusal that is not about the window. It works on the prompt that was
// refused and asks no engine, so it cannot lead to a compaction.
func (st *Step) resend(s *projections.Session) Output {
	r := &st.recovery
	d, failure := r.draft.copy(), r.resending
	d.plan.AssembleMicros = 0
	sentTokens := ScaleOf(s, st.req.Chat.Model).ToModel(r.sentTokens)
	switch {
	case failure.Cause == wire.CauseOutputCap && !st.limits.lowerOutputCap(failure, &st.Report.Lesson, st.req.Chat.MaxOutput, r.sentOutput, sentTokens),
		failure.Cause == wire.CauseCeiling && !st.duckCeiling(&d, failure):
		return st.Fail(s, failure)
	}
	return st.send(s, d)
}

// copy shares the entries, which nothing changes in place.
func (d draft) copy() draft {
	plan := *d.plan
	d.plan = &plan
	return d
}

// duckCeiling makes a request small enough for an account's limit, which counts the cap on
// the reply too. Nothing that it cuts is recorded but in the plan, so the next step starts whole.
func (st *Step) duckCeiling(d *draft, failure *wire.Failure) (smaller bool) {
	r := &st.recovery
	output, target := r.sentOutput, r.sentTokens*2/3
	if failure.Allowed > 0 {
		if most := max(failure.Allowed/4, minOutputCap); output > most {
			st.limits.MaxOutput, output, smaller = most, most, true
		}
		prompt := failure.Requested - r.sentOutput
		if prompt < r.sentTokens/2 { // the cap was not counted after all
			prompt = failure.Requested
		}
		if smaller && failure.Requested <= r.sentOutput { // or only the cap was
			prompt = r.sentTokens
		}
		target = int(int64(r.sentTokens) * int64(failure.Allowed-failure.Allowed/8-output) / int64(prompt))
	}
	room := target - st.budget.fixed - d.addition.Tokens
	if target >= r.sentTokens || room < minEngineTokens {
		return smaller
	}
	before := engine.TotalTokens(d.history) + engine.TotalTokens(d.turn)
	var cut, trimmed int
	d.turn, cut = shrunk(d.turn, room-min(room/4, engine.TotalTokens(d.history)))
	d.history, trimmed = trim(d.history, max(0, room-engine.TotalTokens(d.turn)), 1)
	d.plan.Trimmed, d.plan.Excerpted, st.budget.total = d.plan.Trimmed+cut+trimmed, d.plan.Excerpted+cut, target
	return smaller || engine.TotalTokens(d.history)+engine.TotalTokens(d.turn) < before
}

// shrunk is [openTurn.shrink] for one prompt only. It returns how many messages were cut.
func shrunk(turn []engine.Entry, budget int) (_ []engine.Entry, cut int) {
	t := &openTurn{entries: turn, shown: pointers(turn)}
	t.shrink(budget)
	turn, _ = transcript.Repair(t.messages(), tokens.Message)
	return turn, len(slices.Compact(slices.Sorted(slices.Values(t.unlogged))))
}
