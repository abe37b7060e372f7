package handlers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/legacy"
	"github.com/turnpipe/turnpipe/projections"
)

// unnamedModel is asked for a summary when nothing names a model. A server that
// has only one usually takes any name.
const unnamedModel = "default"

// DelegateCompaction implements [engine.Runtime]. A call that arrives twice, or
// that a second worker takes over, gets the summary that it has already made.
func (rt *runtime) DelegateCompaction(ctx context.Context, params engine.CompactParams) (result engine.CompactResult, err error) {
	if rt.guard.ReadOnly() {
		return result, errReadOnly
	}
	defer rt.serving(&err)()
	rt.delegating.Lock()
	defer rt.delegating.Unlock()
	if rt.delegated.Compacted && rt.delegatedFor == rt.context().ID {
		return rt.delegated, nil
	}
	if params.Written != nil {
		err = rt.Write(ctx, rt.guard, func(state *projections.Session) (batch []events.Event, err error) {
			batch, result, err = turn.RecordWritten(state, rt.p.Env, rt.engine.ID(), *params.Written)
			return batch, err
		})
	} else if result, err = rt.summarise(ctx, params); err == nil && !result.OK {
		rt.troubled.Store(true)
	}
	rt.delegated, rt.delegatedFor = result, rt.context().ID
	return result, err
}

// summarise runs the built-in summariser. One that fails is not the engine's fault,
// so that is a result and not an error.
func (rt *runtime) summarise(ctx context.Context, params engine.CompactParams) (result engine.CompactResult, err error) {
	// A turn needs its compaction, so it tries again if maintenance got in between.
	const attempts = 3
	for range attempts {
		if result, err = rt.summariseOnce(ctx, params); !errors.Is(err, turn.ErrStale) {
			return result, err
		}
		if !rt.guard.Claimed {
			break
		}
	}
	return engine.CompactResult{OK: !rt.guard.Claimed, Reason: err.Error()}, nil
}

// summariseOnce tries the summary models in turn. They share the deadline, so that one
// that hangs leaves time for the rest.
func (rt *runtime) summariseOnce(ctx context.Context, params engine.CompactParams) (engine.CompactResult, error) {
	models, deadline := rt.summaryModels(), time.Now().Add(rt.p.settings().CompactTimeout)
	if len(models) == 0 {
		return engine.CompactResult{Reason: "the session's backend runs a program, which summarises only if summary-model names it"}, nil
	}
	var reasons []string
	for i, model := range models {
		share := time.Until(deadline) / time.Duration(len(models)-i)
		result, err := rt.summariseWith(ctx, model, share, params)
		if err != nil || result.OK || len(models) == 1 {
			return result, err
		}
		reasons = append(reasons, model+": "+result.Reason)
	}
	return engine.CompactResult{Reason: strings.Join(reasons, "; ")}, nil
}

func (rt *runtime) summariseWith(ctx context.Context, model string, share time.Duration, params engine.CompactParams) (engine.CompactResult, error) {
	rt.models.Discover(ctx, model)
	own := rt.models.Describe(rt.model)
	job := legacy.Job{
		Budget: cmp.Or(max(0, params.TokenBudget), rt.historyBudget()), KeepRecent: own.KeepRecent,
		Force: params.Force, Guidance: own.Summary.Guidance, Focus: params.CustomInstructions,
	}
	summariser := legacy.Summariser{Ask: func(ctx context.Context, q legacy.Question) (string, error) { return rt.ask(ctx, model, q) }}
	var basis turn.Basis
	rt.Read(func(state *projections.Session) {
		job, basis = turn.SummaryJob(state, job)
		summariser.Window = turn.ScaleOf(state, model).ForOtherText().ToHost(rt.models.Describe(model).InputWindow())
	})

	timeout := fmt.Errorf("the summary took longer than %s (compact-timeout)", share.Round(10*time.Millisecond))
	bounded, cancel := context.WithTimeoutCause(ctx, share, timeout)
	defer cancel()
	summary, err := rt.p.cfg.Summarise(summariser, bounded, job)
	var described *engine.Compaction
	if err == nil {
		// What was summarised before a cancellation is kept, so that a retry gets further.
		err = rt.Write(context.WithoutCancel(ctx), rt.guard, func(state *projections.Session) (_ []events.Event, err error) {
			var event events.Event
			event, described, err = basis.Record(state, rt.p.Env, rt.engine.ID(), summary)
			return []events.Event{event}, err
		})
	}
	switch {
	case err == nil:
		return engine.CompactResult{OK: true, Compacted: true, Result: described}, nil
	case ctx.Err() != nil:
		return engine.CompactResult{}, context.Cause(ctx)
	case errors.Is(err, engine.ErrLeaseEnded), errors.Is(err, turn.ErrStale):
		return engine.CompactResult{}, err
	case errors.Is(err, legacy.ErrNothingToDo):
		return engine.CompactResult{OK: true, Reason: err.Error()}, nil
	case bounded.Err() != nil:
		err = timeout
	case model == unnamedModel:
		err = fmt.Errorf("%w (the session names no model: set summary-model, or give one with the request)", err)
	}
	rt.p.cfg.Logger.Warn("could not summarise", "subject", events.Subject(rt.tenant, rt.key), "model", model, "error", err)
	return engine.CompactResult{Reason: err.Error()}, nil
}

// summaryModels returns the models to try, in order. A program is one only by name.
func (rt *runtime) summaryModels() (models []string) {
	own := rt.models.Describe(rt.model)
	if own.Summary.Model != "" || !own.IsProgram {
		models = append(models, cmp.Or(own.Summary.Model, rt.model, unnamedModel))
	}
	for _, model := range own.Summary.Fallbacks {
		if !slices.Contains(models, model) {
			models = append(models, model)
		}
	}
	return models
}

// ask makes one call to the summary model.
func (rt *runtime) ask(ctx context.Context, model string, q legacy.Question) (string, error) {
	m := rt.models.Describe(model)
	reply, err := rt.callModel(ctx, model, m, turn.NewSummaryCall(rt.p.Env, rt.engine.ID(), model, m.Limits, q))
	switch failure, failed := errors.AsType[*wire.Failure](err); {
	case failed && (failure.Kind == wire.KindOverflow || failure.Kind == wire.KindTooLarge || failure.Cause == wire.CauseCeiling):
		return "", fmt.Errorf("%w: %w", legacy.ErrOverflow, err)
	case err == nil && reply.Ending() != "stop":
		return "", fmt.Errorf("the summary model's reply was cut off (%.40s)", reply.Ending())
	}
	return reply.Message.Text(), err
}
