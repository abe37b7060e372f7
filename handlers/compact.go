package handlers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"go.opentelemetry.io/otel/trace"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/bus/protocol"
	"github.com/turnpipe/turnpipe/internal/sessions"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/projections"
)

// The purposes of a lease.
const (
	purposeCompact  = "compact"
	purposeMaintain = "maintain"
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
func (p *Pipeline) Compact(ctx context.Context, name turn.Name, c Compaction) (engine.CompactResult, Served, error) {
	v, err := p.enter(ctx, name)
	if err != nil {
		return engine.CompactResult{}, Served{}, err
	}
	defer v.leave()
	return v.compactNow(ctx, c, true)
}

func (v *visit) compactNow(ctx context.Context, c Compaction, mayYield bool) (engine.CompactResult, Served, error) {
	e, l, err := v.acceptCompaction(ctx, engine.OperationManualCompact, c.Model)
	if err != nil {
		return engine.CompactResult{}, Served{}, err
	}
	ctx, release := v.p.outlive(ctx)
	defer release()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(l.Context, func() { cancel(engine.ErrLeaseEnded) })()
	result, err := v.compactUnder(ctx, l, &e, c, engine.CompactParams{CompactionTarget: engine.TargetThreshold, Force: true}, mayYield)
	return result, e.served(), err
}

// outlive returns the context for a compaction, which ends with the host and not with its request.
// A client that gives up sooner than a summary takes would otherwise start it again at every retry.
func (p *Pipeline) outlive(request context.Context) (_ context.Context, release func()) {
	return context.WithCancel(trace.ContextWithSpan(p.Context(), trace.SpanFromContext(request)))
}

// QueueCompaction accepts a compaction, and returns the lease that it will run
// under. That is released once the compaction and the maintenance after it are done.
func (p *Pipeline) QueueCompaction(ctx context.Context, name turn.Name, c Compaction) (lease string, served Served, err error) {
	return p.queueCompaction(ctx, name, c, engine.OperationManualCompact)
}

// queueOwnCompaction is for an engine that has asked for one. One at a time is enough.
func (rt *runtime) queueOwnCompaction(ctx context.Context) (err error) {
	queued := false
	rt.Read(func(state *projections.Session) {
		queued = slices.ContainsFunc(state.Leases, func(l projections.Lease) bool { return l.Purpose == purposeCompact })
	})
	if !queued {
		_, _, err = rt.p.queueCompaction(ctx, turn.Name{Tenant: rt.tenant, Key: rt.key}, Compaction{}, "")
	}
	return err
}

func (p *Pipeline) queueCompaction(ctx context.Context, name turn.Name, c Compaction, operation engine.Operation) (string, Served, error) {
	v, err := p.join(name)
	if err != nil {
		return "", Served{}, err
	}
	e, l, err := v.acceptCompaction(ctx, operation, c.Model)
	if err != nil {
		v.leave()
		return "", Served{}, err
	}
	served := e.served()
	p.Background(p.Later, func() {
		defer v.leave()
		if v.wait(l.Context) != nil {
			l.Release()
			return
		}
		params := engine.CompactParams{CompactionTarget: engine.TargetBudget, Force: operation == engine.OperationManualCompact}
		_, err := v.compactUnder(l.Context, l, &e, c, params, true)
		v.report("compact a session", err)
	})
	return l.ID, served, nil
}

func (v *visit) acceptCompaction(ctx context.Context, operation engine.Operation, model string) (e serving, l *sessions.Lease, err error) {
	if err = v.find(ctx); err == nil {
		e, err = v.resolve(ctx, operation, model, false)
	}
	if err == nil {
		l, err = v.Lease(ctx, e.ID(), purposeCompact, v.p.settings().LeaseTerm)
	}
	return e, l, err
}

// compactUnder compacts, and sees to the lease's release. The caller holds the turn lock,
// which it loses if mayYield is set and the engine needs no order.
func (v *visit) compactUnder(ctx context.Context, l *sessions.Lease, e *serving, c Compaction, params engine.CompactParams, mayYield bool) (result engine.CompactResult, err error) {
	var maintained <-chan struct{}
	defer func() { l.ReleaseAfter(maintained) }()
	err = v.p.withFallback(e, func() (err error) {
		if err := v.catchUp(ctx, *e); err != nil {
			return err
		}
		if mayYield && e.stateless() {
			v.yield()
		}
		rt := v.lend(*e, l.Guard())
		rt.model = cmp.Or(c.Model, rt.model)
		rt.models.Discover(ctx, rt.model)
		params.TokenBudget, params.CustomInstructions = cmp.Or(c.TokenBudget, rt.historyBudget()), c.Focus
		params.CurrentTokenCount = engine.TotalTokens(rt.context().Entries)
		result, maintained, err = rt.compact(ctx, params, false)
		return err
	})
	if errors.Is(err, engine.ErrLeaseEnded) {
		return engine.CompactResult{Reason: "the session was deleted, or the compaction's lease ended, before it was done"}, nil
	}
	return result, err
}

// compact has the engine compact, or the built-in summariser, records the outcome,
// and offers maintenance. Maintained is as in [delivery.maintain].
func (rt *runtime) compact(ctx context.Context, params engine.CompactParams, byHost bool) (result engine.CompactResult, maintained <-chan struct{}, err error) {
	params.Call = rt.about(protocol.Compact)
	if byHost || !rt.models.Describe(rt.model).Can(engine.CanCompact) {
		result, err = rt.summarise(ctx, params)
	} else {
		err = rt.call(ctx, protocol.Compact, params, nil, &result)
	}
	if err != nil {
		return result, nil, err
	}
	if err = rt.checkSuccessor(ctx, result); err == nil {
		err = rt.Write(ctx, rt.guard, func(state *projections.Session) ([]events.Event, error) {
			batch, err := turn.RecordCompaction(state, rt.p.Env, rt.engine.ID(), result)
			if errors.Is(err, turn.ErrStale) {
				result = engine.CompactResult{Reason: err.Error()}
				return turn.RecordCompaction(state, rt.p.Env, rt.engine.ID(), result)
			}
			return batch, err
		})
	}
	if errors.Is(err, turn.ErrInvalidResult) {
		err = rt.blame(ctx, protocol.Compact, err)
	}
	// An engine that was asked under a lease may have left the work for its maintenance.
	if err == nil && (result.Compacted || result.OK && rt.guard.Lease != nil && rt.engine.maintainsInBackground()) {
		var failed error
		maintained, failed = (&delivery{runtime: rt}).maintain(ctx)
		rt.report("maintain a session", failed)
	}
	return result, maintained, err
}

// checkSuccessor refuses an id that another session has.
func (rt *runtime) checkSuccessor(ctx context.Context, result engine.CompactResult) error {
	if result.Result == nil || result.Result.SessionID == "" || result.Result.SessionID == rt.guard.SessionID {
		return nil
	}
	taken, err := rt.p.Knows(ctx, result.Result.SessionID)
	if taken {
		return fmt.Errorf("%w: result.sessionId is another session's", turn.ErrInvalidResult)
	}
	return err
}

// historyBudget is the room that history would have in a prompt like the last one.
func (rt *runtime) historyBudget() (budget int) {
	rt.Read(func(state *projections.Session) {
		budget = turn.ScaleOf(state, rt.model).ToHost(rt.models.Describe(rt.model).PromptLimit(0))
		if last := state.TurnPrompt(state.Version); last != nil {
			budget = max(budget/4, budget-last.Plan.Tokens.System-last.Plan.Tokens.Tools)
		}
	})
	return budget
}
