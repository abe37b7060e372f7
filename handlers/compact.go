package handlers

import (
	"cmp"
	"context"
	"errors"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/enginebus"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/projections"
)

// Compaction asks for a compaction now. All its fields are optional.
type Compaction struct {
	// Focus is what the summary should attend to.
	Focus string
	// Model defaults to that of the session's last turn, and TokenBudget to the model's.
	Model       string
	TokenBudget int
}

// Compact compacts a session on request. Turns go on meanwhile if the engine is
// legacy: its summary covers a fixed range, and is dropped if that range is left.
func (p *Pipeline) Compact(ctx context.Context, name turn.Name, c Compaction) (engine.CompactResult, error) {
	v, err := p.enter(ctx, name)
	if err != nil {
		return engine.CompactResult{}, err
	}
	defer v.leave()
	if err := v.refresh(ctx); err != nil {
		return engine.CompactResult{}, err
	}
	e := p.resolve()
	return v.compactOnRequest(ctx, e, c, e.stateless())
}

// compactOnRequest runs under a lease. The caller has the floor, and gives it up
// for the length of the work if yield is set.
func (v *visit) compactOnRequest(ctx context.Context, e serving, c Compaction, yield bool) (engine.CompactResult, error) {
	if err := v.catchUp(ctx, e); err != nil {
		return engine.CompactResult{}, err
	}
	lease, err := v.lease(ctx, e.id(), "compact", v.p.callTimeout(enginebus.Compact)+v.p.callTimeout(enginebus.Maintain))
	if err != nil {
		return engine.CompactResult{}, err
	}
	if yield {
		v.yield()
	}
	rt := v.lend(e, lease)
	rt.model = cmp.Or(c.Model, rt.model)
	result, err := rt.compact(ctx, engine.CompactParams{
		TokenBudget: cmp.Or(c.TokenBudget, rt.historyBudget()), CurrentTokenCount: engine.TotalTokens(rt.context().Entries),
		CompactionTarget: engine.TargetThreshold, Force: true, CustomInstructions: c.Focus,
	}, false)
	if errors.Is(err, engine.ErrLeaseEnded) {
		result, err = engine.CompactResult{OK: true, Reason: turn.ErrStale.Error()}, nil
	}
	return result, cmp.Or(err, v.release(ctx, lease.lease))
}

// compact has the engine compact, or the built-in summariser, and records the outcome.
func (rt *runtime) compact(ctx context.Context, params engine.CompactParams, byHost bool) (result engine.CompactResult, err error) {
	if params.Call = rt.about(); byHost {
		result, err = rt.DelegateCompaction(ctx, params)
	} else {
		err = rt.call(ctx, enginebus.Compact, params, nil, &result)
	}
	if err != nil {
		return result, err
	}
	err = rt.writeUnder(ctx, rt.hold, func(state *projections.Session) ([]events.Event, error) {
		return turn.RecordCompaction(state, rt.p.env, rt.engine.id(), result)
	})
	if err == nil && result.Compacted {
		err = (&delivery{runtime: rt}).maintain(ctx)
	}
	return result, err
}

// historyBudget is the room that history would have in a prompt like the last one.
func (rt *runtime) historyBudget() (budget int) {
	rt.read(func(state *projections.Session) {
		budget = turn.ScaleOf(state, rt.model).ToHost(rt.p.limits(rt.model).PromptLimit(0))
		if last := state.TurnPrompt(state.Version); last != nil {
			budget = max(budget/4, budget-last.Plan.Tokens.System-last.Plan.Tokens.Tools)
		}
	})
	return budget
}
