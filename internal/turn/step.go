package turn

import (
	"cmp"
	"slices"
	"time"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/projections"
)

// Engine is what a step needs to know of the engine that serves it.
type Engine struct {
	ID string
	// Selected is the engine in the slot, which is owed the commit whoever serves.
	Selected       string
	OwnsCompaction bool
	ShapesOpenTurn bool
	Tools          []engine.Tool
	// Degraded says why legacy stands in, if it does.
	Degraded string
	// Behind says that the engine is owed calls before it can assemble. Those
	// need the session claimed first.
	Behind bool
}

// Output is the machine's answer to an input. The caller writes Events as one
// frame, applies it to the session, and only then does Next.
type Output struct {
	Events []events.Event
	Next   Action
}

// Action is one of the types below. Each names the method that takes its outcome;
// [Step.Fail] takes any other error.
type Action interface{ isAction() }

type (
	// Resume asks for a call to [Step.Resume], after a wait if it names one.
	Resume struct{ After time.Duration }
	// Assemble asks the engine for the history: [Step.Assembled].
	Assemble struct{ Params engine.AssembleParams }
	// Compact asks for a compaction, which the caller records: [Step.Compacted].
	Compact struct {
		Params engine.CompactParams
		// ByHost asks the built-in summariser instead of the engine.
		ByHost bool
	}
	// CallModel sends a request: [Step.Replied] or [Step.ModelFailed].
	CallModel struct {
		Body []byte
		// Prefix is as in [wire.Call].
		Prefix string
		// Rounds, if set, decides what a streaming client gets of the reply's events.
		Rounds wire.Rounds
	}
	// Replay ends the step with the reply that the frame with that version holds.
	Replay struct{ Version uint64 }
	// Reroute ends a step that is not the session's to take, and has changed nothing.
	Reroute struct{ To Route }
	// Finish ends the step: with the client's reply, unless there is an error.
	Finish struct {
		Reply wire.Reply
		Err   error
	}
)

func (Resume) isAction()    {}
func (Assemble) isAction()  {}
func (Compact) isAction()   {}
func (CallModel) isAction() {}
func (Replay) isAction()    {}
func (Reroute) isAction()   {}
func (Finish) isAction()    {}

// Step takes one request from admission to a durable reply.
//
// A plain step writes twice: its entries with the prompt's plan, then the reply
// with the commit. Until the first write it has changed nothing, so a step that
// loses the race for it is thrown away and started again.
type Step struct {
	// Report is what the step has done so far.
	Report Report
	// Memo is for the host to replace by the session's.
	Memo *Memo

	env Env
	req Request
	// limits are lowered by refusals, and given are as they were at the start.
	limits, given Limits
	engine        Engine

	// claim holds the events that claim the session, until they are handed out.
	claim  []events.Event
	turn   *openTurn
	forms  forms
	extras extras
	size   requestSize
	budget budget
	tools  engineTools
	// working is as in [engine.AssembleParams].
	working int
	// shapingFailed says that the engine's shape of the turn did not fit, and engineChanged
	// that the prompt was planned for another engine's tools or shaping.
	shapingFailed, engineChanged bool
	// compaction is the outcome of this attempt's compaction. It gets only one.
	compaction *engine.CompactResult
	// historyTokens is the size of the engine's latest result before that compaction.
	historyTokens int
	recovery      recovery
	// redone says that a log has the step's outcome, so the step writes none.
	redone bool
}

// Report describes a step to its client.
type Report struct {
	SessionID, TurnID, StepID string
	// Branch is set if the request moved the transcript to another branch.
	Branch *events.Branched
	Losses
	Compacted bool
	// Side says that the request was a side call.
	Side bool
	// Committed says that the reply ended the turn.
	Committed bool
	// LikelyBytes is as in [Limits].
	LikelyBytes int
	Lesson
}

// Losses are all that a model did not get as it was sent, and that no summary covers. They are as in [events.Planned].
type Losses struct {
	Trimmed, Excerpted, ImagesDropped int
	Lost, Adapted                     []string
}

// LossesOf returns a prompt's.
func LossesOf(plan *events.Planned) Losses {
	return Losses{plan.Trimmed, plan.Excerpted, plan.ImagesDropped, plan.Lost, wire.Refusals(plan.Adapted).Names()}
}

// NewStep returns a step that has yet to [Step.Start].
func NewStep(env Env, req Request, limits Limits, e Engine) *Step {
	asSent := limits.Target.renderer().IsTransparent(req.Chat.API)
	return &Step{Memo: &Memo{}, env: env, req: req.Read(), limits: limits, given: limits, engine: e, forms: forms{asSent: asSent}}
}

// Use changes the engine, for when it has failed. The action that it failed in can
// then be done again.
func (st *Step) Use(e Engine) {
	st.engineChanged = st.engine.ShapesOpenTurn || len(st.engine.Tools) > 0
	st.engine = e
	if st.compaction != nil && !st.compaction.Compacted {
		st.compaction = nil // the new engine gets its own try
	}
}

// Start takes the receipt of the request's key. No other step may be running. If the step finishes
// with [projections.ErrTrimmed], another has to start on the whole session.
func (st *Step) Start(s *projections.Session, receipt projections.Receipt) Output {
	if st.req.isOvertaken(s) {
		return Output{Next: Reroute{RouteLost}}
	}
	version, err := checkKey(s, st.req.Key, st.req.history.digest, receipt)
	if err != nil {
		return refuse(err)
	}
	if version != 0 {
		st.Report.TurnID = receipt.Turn
		return Output{Next: Replay{version}}
	}
	if st.req.repeatsLatest(s, st.env.Now()) {
		st.Report.TurnID = s.Latest.Turn
		return Output{Next: Replay{s.Latest.Version}}
	}
	if err := st.req.Within(s); err != nil {
		return refuse(err)
	}
	st.takeEcho(s)
	retry := receipt.Request != ""
	if route := st.req.Route(s, st.env.Now()); route != RouteTurn && !retry {
		return Output{Next: Reroute{route}}
	}
	a, err := st.admitAndFit(s, retry, true)
	if err != nil && a.interjected {
		a, err = st.admitAndFit(s, retry, false)
	}
	if err != nil {
		return refuse(err)
	}

	admitted := st.env.Event(a.admitted)
	created := st.env.Create(s, st.req.Name, st.req.FirstMarks()...)
	st.claim = slices.Concat(created, a.changes, []events.Event{admitted}, a.view.events(s, st.env, st.req.history))
	st.Report = Report{SessionID: cmp.Or(s.ID, st.claim[0].ID), TurnID: admitted.ID, StepID: admitted.ID, Branch: a.branch}
	if a.earlier != nil {
		st.Report.TurnID = s.Turn.ID
	}
	lendsNew := st.turn.lent > len(a.earlier) // an engine is lent only what the log has
	if a.view.reworded {
		st.turn = nil // its entries have their new wording once the claim is applied
	}
	if len(a.changes) > 0 || a.view.changesContext() || st.engine.Behind || lendsNew {
		return Output{Events: st.takeClaim(), Next: Resume{}}
	}
	return st.assemble()
}

func (st *Step) admitAndFit(s *projections.Session, retry, mayInterject bool) (admission, error) {
	a, err := st.admit(s, retry, mayInterject)
	if err != nil {
		return a, err
	}
	st.forms.respelled, st.recovery.oldBlocks = a.view.respelled, nil
	st.extras = extrasOf(s, st.req.history, a.entryIDs(st.req.history))
	st.measureRequest(s)
	st.open(s, slices.Concat(st.forms.ofAll(a.earlier), a.admitted.Entries))
	return a, st.fitTurn(s)
}

func refuse(err error) Output { return Output{Next: Finish{Err: err}} }

func (st *Step) takeClaim() (claim []events.Event) {
	claim, st.claim = st.claim, nil
	return claim
}

// measureRequest also addresses the request to its backend.
func (st *Step) measureRequest(s *projections.Session) {
	st.req.Chat = addressed(st.req.Chat, st.limits)
	st.size = measure(s, st.Memo, st.req.Chat)
}

// fitTurn works out the budget and shrinks the open turn into its share.
func (st *Step) fitTurn(s *projections.Session) error {
	st.engineChanged = false
	st.offerTools(s)
	st.extras.bound(s, st.limits.Window/16)
	instructions, prefill := st.extras.tokens()
	size := st.size
	size.system += instructions + prefill
	fixed := size.fixed()
	if fixed+stubTokens > st.limits.fullWindow() {
		return size.leavesNoRoom(st.limits)
	}
	scale := ScaleOf(s, st.req.Chat.Model)
	history := engine.TotalTokens(s.Context) + engine.TotalTokens(st.turn.entries[:st.turn.lent]) - st.turn.sizeOf(0, st.turn.lent)
	st.budget = newBudget(st.limits, scale, st.req.Chat.MaxOutput, fixed, history, st.recovery.ceiling)
	st.working = st.budget.steadyWorking(s.TurnPrompt(s.Version))
	// A long message of the user's leaves the turn's tool rounds half of what it does not take.
	most := max(st.budget.total, scale.ToHost(st.limits.fullWindow())) - fixed
	if st.recovery.ceiling > 0 {
		most = st.budget.room()
	}
	if st.turn.usersSize() > most {
		st.turn.leaveOut(st.oldBlocks(), most)
	}
	users := st.turn.usersSize()
	st.turn.shrink(max(st.budget.turn, users+(most-users)/2))
	needed := st.turn.size()
	// A ceiling is only a guess at what the provider takes, so the smallest prompt is worth a try.
	if needed <= st.budget.turn || st.recovery.ceiling > 0 {
		return nil
	}
	if needed > most {
		return turnTooLong(needed, users, most, st.limits)
	}
	// A turn that cannot be cut further takes from the reply's reserve, before it takes the history's share.
	share := min(st.budget.room()-st.budget.turn, (most-needed)/2)
	st.budget.total = max(st.budget.total, fixed+needed+share)
	return nil
}

func turnTooLong(needed, users, room int, l Limits) error {
	return Refuse(CodeOverflow, "messages",
		"Context length exceeded: the current turn needs %d tokens even with its tool results as excerpts, %d of them for the user's own messages, "+
			"which are never cut. The context window of %d tokens has room for %d", needed, users, l.Window, room)
}

// After each failure in a row but the first, twice as many steps go without a compaction, up to maxStepsWithout.
// After maxTimeWithout one is tried in any case.
const (
	maxStepsWithout = 63
	maxTimeWithout  = 10 * time.Minute
)

// mayCompact is false once this attempt has had its compaction, and while a failing summariser is left alone.
func (st *Step) mayCompact(s *projections.Session) bool {
	failures := s.CompactionFailures
	if st.compaction != nil || failures.Count == 0 || failures.Engine != st.engine.ID {
		return st.compaction == nil
	}
	wait := min(1<<min(failures.Count-1, 16)-1, maxStepsWithout)
	return failures.StepsSince > wait || wait == 0 || st.env.Now().Sub(failures.Latest) > maxTimeWithout
}

// Resume goes on from events that had to be applied first.
func (st *Step) Resume(s *projections.Session) Output {
	if st.recovery.resending != nil {
		return st.resend(s)
	}
	if st.turn == nil {
		st.open(s, st.forms.ofAll(s.Open.Nodes))
	}
	overflowed := st.recovery.overflowed && st.lowerCeiling(s)
	if err := st.fitTurn(s); err != nil {
		return st.Fail(s, err)
	}
	if overflowed && st.mayCompact(s) {
		return st.compact(st.budget.history(st.turn.size()), st.recovery.sentTokens, engine.TargetBudget, true)
	}
	return st.assemble()
}

func (st *Step) assemble() Output {
	params := engine.AssembleParams{
		OpenTurnMessageCount: st.turn.lent,
		TokenBudget:          st.budget.history(st.turn.size()) + st.turn.sizeOf(0, st.turn.lent),
		WorkingTokens:        st.working,
		AvailableTools:       st.req.toolNames(),
		Model:                st.req.Chat.Model,
	}
	if i := st.turn.request(); i >= 0 {
		params.Prompt = st.turn.entries[i].Text()
	}
	return Output{Next: Assemble{params}}
}

func (st *Step) compact(budget, current int, target engine.CompactionTarget, force bool) Output {
	return Output{Events: st.takeClaim(), Next: Compact{
		Params: engine.CompactParams{TokenBudget: max(1, budget), CurrentTokenCount: current, CompactionTarget: target, Force: force},
		ByHost: target == engine.TargetThreshold && !st.engine.OwnsCompaction,
	}}
}

// Compacted takes the outcome of a compaction, which may have failed.
func (st *Step) Compacted(result engine.CompactResult) Output {
	st.compaction, st.Report.Compacted = &result, st.Report.Compacted || result.Compacted
	return st.assemble()
}
