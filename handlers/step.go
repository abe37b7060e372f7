package handlers

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/sessions"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/projections"
)

// errOvertaken means that the session changed before the step's first write. The
// step has changed nothing, and can start again.
var errOvertaken = errors.New("the session changed before the step was admitted")

// stepRun drives one [turn.Step]: it writes what the machine returns, does what it
// asks, and feeds the outcome back.
type stepRun struct {
	*visit
	engine *serving
	req    turn.Request
	client Client
	answer *Answer
	// claimFirst makes the step claim the session before it assembles.
	claimFirst bool

	step  *turn.Step
	model turn.Model
	// basis is what the step was planned on, and claim is set by its first write.
	basis basis
	claim sessions.Guard
	// written holds the step's latest frame.
	written []events.Event
	// seen is the text that the client has been sent, round by round, and gone says that it has stopped reading.
	seen []string
	gone bool
	// route is where the request belongs, if the step has found that it is no turn of this session.
	route turn.Route
}

// input gives the machine one outcome.
type input func(*projections.Session) turn.Output

// basis is all of a session that a step's admission and prompt depend on.
type basis struct {
	id, context, turn string
	epoch             uint64
	turns, keys       int
}

func basisOf(state *projections.Session) basis {
	return basis{state.ID, state.ContextID, state.Turn.ID, state.Epoch, state.Turns, len(state.Used)}
}

func (r *stepRun) run(ctx context.Context) error {
	defer r.SetRunning("")
	next, err := r.start(ctx)
	if err != nil {
		return err
	}
	return r.drive(ctx, next)
}

func (r *stepRun) drive(ctx context.Context, next turn.Action) (err error) {
	for err == nil {
		var in input
		switch action := next.(type) {
		case turn.Resume:
			in = r.resume(ctx, action)
		case turn.Assemble:
			in = r.assemble(ctx, action)
		case turn.Compact:
			in = r.compact(ctx, action)
		case turn.CallModel:
			in = r.callModel(ctx, action)
		case turn.CallTools:
			in = r.callTools(ctx, action)
		case turn.Replay:
			return r.replay(ctx, action.Version, r.req, r.answer)
		case turn.Reroute:
			return r.reroute(ctx, action.To)
		case turn.Finish:
			if question, is := r.step.Unsendable(action.Err); is {
				r.p.unsendable.Add(question, struct{}{})
			}
			return r.finish(ctx, action.Reply, action.Err)
		}
		next, err = r.advance(ctx, in)
	}
	return err
}

func (r *stepRun) start(ctx context.Context) (turn.Action, error) {
	defer spend(&r.answer.Timing.Log)()
	// A step assembles before its first write can lose a race. If another gateway's turn
	// were missing here, the engine would be asked ahead of that turn's calls.
	if !r.engine.stateless() && !r.p.Alone() {
		if err := r.Refresh(ctx); err != nil {
			return nil, err
		}
	}
	var out turn.Output
	err := r.Write(ctx, sessions.Idle, func(state *projections.Session) ([]events.Event, error) {
		receipt, err := r.Receipt(ctx, r.req.Key)
		if err != nil {
			return nil, err
		}
		r.model = r.models.Describe(r.req.Chat.Model)
		limits := r.model.For(r.req)
		if r.Memo.LikelyModel == r.req.Chat.Model {
			limits.LikelyBytes = r.Memo.LikelyBytes
		}
		e := r.engine.forStep()
		e.Behind = r.claimFirst || !r.engine.stateless() && r.behind(state, *r.engine)
		r.req.WasUnsendable = r.p.unsendable.Contains
		r.step = turn.NewStep(r.p.Env, r.req, limits, e)
		r.step.Memo = &r.Memo.Prompt
		r.basis, out = basisOf(state), r.step.Start(state, receipt)
		if finish, is := out.Next.(turn.Finish); is && errors.Is(finish.Err, projections.ErrTrimmed) {
			return nil, finish.Err
		}
		r.SetRunning(r.step.Report.StepID)
		return out.Events, nil
	})
	return r.applied(out, err)
}

// advance gives the machine an input, once, and writes its events. They stay good
// if others append meanwhile, as long as the step's ground holds.
func (r *stepRun) advance(ctx context.Context, in input) (turn.Action, error) {
	defer spend(&r.answer.Timing.Log)()
	var out turn.Output
	var contextID string
	// The end of a step is recorded even if its client has gone.
	err := r.Write(context.WithoutCancel(ctx), sessions.Guard{}, func(state *projections.Session) ([]events.Event, error) {
		switch claimed := r.claim.Claimed; {
		case !claimed && basisOf(state) != r.basis:
			return nil, errOvertaken
		case claimed && state.Step.ID != r.step.Report.StepID:
			return nil, sessions.Unavailable(errors.New("another gateway took this session over before the reply was durable"))
		case out.Next == nil:
			out, contextID = in(state), state.ContextID
		case state.ContextID != contextID && isCallModel(out.Next):
			// The plan names entries by their places, which another gateway has just changed.
			out = r.step.Fail(state, turn.Refuse(turn.CodeBusy, "", "the session changed while its prompt was planned: try again"))
		}
		return out.Events, nil
	})
	return r.applied(out, err)
}

func isCallModel(a turn.Action) bool {
	_, is := a.(turn.CallModel)
	return is
}

func (r *stepRun) applied(out turn.Output, err error) (turn.Action, error) {
	if err != nil {
		return nil, err
	}
	report := r.step.Report
	if len(out.Events) > 0 && !r.claim.Claimed {
		r.claim = sessions.Claim(report.SessionID, r.basis.epoch+1)
	}
	if _, replay := out.Next.(turn.Replay); replay || r.claim.Claimed {
		r.answer.Report = report
	}
	r.written = out.Events
	r.models.Learn(r.req.Chat.Model, report.Lesson)
	if report.LikelyBytes > 0 {
		r.Read(func(*projections.Session) {
			r.Memo.LikelyModel, r.Memo.LikelyBytes = r.req.Chat.Model, report.LikelyBytes
		})
	}
	return out.Next, nil
}

func (r *stepRun) finish(ctx context.Context, reply wire.Reply, failure error) error {
	if failure == nil {
		r.answer.Reply = reply
		r.answer.take(r.req.Chat, r.written)
		return nil
	}
	if isRefusal(failure) && !r.claim.Claimed {
		return cmp.Or(r.checkBasis(ctx), failure)
	}
	return failure
}

func (r *stepRun) reroute(ctx context.Context, to turn.Route) error {
	err := r.checkBasis(ctx)
	if err == nil {
		r.route = to
	}
	return err
}

// checkBasis is for a decision that wrote nothing, and so may have been made on a state that is out of date.
func (r *stepRun) checkBasis(ctx context.Context) error {
	return r.View(ctx, func(state *projections.Session) error {
		if basisOf(state) != r.basis {
			return errOvertaken
		}
		return nil
	})
}

// fail ends the step. Its client can leave at any point after a round's words, and not only while a model speaks.
func (r *stepRun) fail(ctx context.Context, err error) input {
	if r.gone || ctx.Err() != nil {
		return func(state *projections.Session) turn.Output {
			return r.step.Stopped(state, err, strings.Join(r.seen, "\n\n"))
		}
	}
	return func(state *projections.Session) turn.Output { return r.step.Fail(state, err) }
}

// withEngine is [Pipeline.withFallback], and tells the machine and the client of the engine that served.
func (r *stepRun) withEngine(h sessions.Guard, do func(*runtime) error) error {
	served := r.engine.ID()
	err := r.p.withFallback(r.engine, func() error {
		rt := r.lend(*r.engine, h)
		rt.model = r.req.Chat.Model
		return do(rt)
	})
	r.answer.Served = r.engine.served()
	if r.engine.ID() != served {
		r.step.Use(r.engine.forStep())
	}
	return err
}

func (r *stepRun) assemble(ctx context.Context, action turn.Assemble) input {
	defer spend(&r.answer.Timing.Assemble)()
	var result engine.AssembleResult
	var took time.Duration
	err := r.withEngine(sessions.Guard{SessionID: r.step.Report.SessionID}, func(rt *runtime) (err error) {
		if claim, owed := r.owesAsHolder(rt.engine); owed {
			if err := r.deliver(ctx, rt.engine, claim, rt.model); err != nil {
				return err
			}
		}
		defer spend(&took)()
		result, err = rt.assemble(ctx, action.Params)
		return err
	})
	if err != nil {
		return r.fail(ctx, err)
	}
	return func(state *projections.Session) turn.Output { return r.step.Assembled(state, result, took) }
}

func (r *stepRun) compact(ctx context.Context, action turn.Compact) input {
	defer spend(&r.answer.Timing.Compact)()
	r.Read(func(*projections.Session) { r.Memo.Compacting = true })
	defer r.Read(func(*projections.Session) { r.Memo.Compacting = false })
	ctx, release := r.p.outlive(ctx)
	defer release()
	var result engine.CompactResult
	err := r.withEngine(r.claim, func(rt *runtime) (err error) {
		result, _, err = rt.compact(ctx, action.Params, action.ByHost)
		return err
	})
	if err != nil && !errors.Is(err, engine.ErrLeaseEnded) { // advance reports a claim that is lost
		return r.fail(ctx, err)
	}
	return func(*projections.Session) turn.Output { return r.step.Compacted(result) }
}

func (r *stepRun) callModel(ctx context.Context, action turn.CallModel) input {
	defer spend(&r.answer.Timing.Model)()
	call := r.p.watch(r.req.Chat, action.Body, r.answer, r.client)
	call.Prefix = action.Prefix
	r.measure(&call.Call, "")
	if action.Rounds != nil {
		call.joinTo(action.Rounds)
	}
	reply, err := r.p.complete(ctx, r.models, r.step.Report.SessionID, r.model, call.Call)
	if r.gone = call.gone; call.seen.Len() > 0 {
		r.seen = append(r.seen, call.seen.String())
	}
	switch failure, failed := errors.AsType[*wire.Failure](err); {
	case failed:
		return func(state *projections.Session) turn.Output { return r.step.ModelFailed(state, failure, call.relayed) }
	case err != nil:
		return r.fail(ctx, err)
	}
	return func(state *projections.Session) turn.Output { return r.step.Replied(state, reply) }
}

func (r *stepRun) resume(ctx context.Context, action turn.Resume) input {
	if action.After > 0 {
		defer spend(&r.answer.Timing.Model)()
		if err := r.p.backOff(ctx, action.After); err != nil {
			return r.fail(ctx, err)
		}
	}
	return r.step.Resume
}
