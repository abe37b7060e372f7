package handlers

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/provider"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/legacy"
	"github.com/turnpipe/turnpipe/projections"
)

// unnamedModel is asked for a summary when nothing names a model. A server that
// has only one usually takes any name.
const unnamedModel = "default"

// DelegateCompaction implements [engine.Runtime]. A summariser that fails is not
// the engine's fault, so that is a result and not an error.
func (rt *runtime) DelegateCompaction(ctx context.Context, params engine.CompactParams) (engine.CompactResult, error) {
	if rt.hold == (hold{}) {
		return engine.CompactResult{}, errors.New("assemble may only read: the host calls compact when a result is over budget")
	}
	settings := rt.p.cfg.Settings
	model := cmp.Or(settings.SummaryModel, rt.model, unnamedModel)
	job := legacy.Job{
		Budget: cmp.Or(max(0, params.TokenBudget), rt.historyBudget()), KeepRecent: rt.p.limits(rt.model).KeepRecent,
		Force: params.Force, Guidance: settings.SummaryGuidance, Focus: params.CustomInstructions,
	}
	summariser := legacy.Summariser{Ask: func(ctx context.Context, q legacy.Question) (string, error) { return rt.ask(ctx, model, q) }}
	var basis turn.Basis
	rt.read(func(state *projections.Session) {
		job, basis = turn.SummaryJob(state, job)
		summariser.Window = turn.ScaleOf(state, model).ToHost(rt.p.limits(model).Window)
	})

	timeout := fmt.Errorf("the summary took longer than %s (compact-timeout)", settings.CompactTimeout)
	bounded, cancel := context.WithTimeoutCause(ctx, settings.CompactTimeout, timeout)
	defer cancel()
	summary, err := summariser.Summarise(bounded, job)
	var described *engine.Compaction
	if err == nil {
		// What was summarised before a cancellation is kept, so that a retry gets further.
		err = rt.writeUnder(context.WithoutCancel(ctx), rt.hold, func(state *projections.Session) (_ []events.Event, err error) {
			var event events.Event
			event, described, err = basis.Record(state, rt.p.env, rt.engine.id(), summary)
			return []events.Event{event}, err
		})
	}
	switch {
	case err == nil:
		return engine.CompactResult{OK: true, Compacted: true, Result: described}, nil
	case ctx.Err() != nil:
		return engine.CompactResult{}, context.Cause(ctx)
	case errors.Is(err, engine.ErrLeaseEnded):
		return engine.CompactResult{Reason: err.Error()}, nil
	case errors.Is(err, legacy.ErrNothingToDo), errors.Is(err, turn.ErrStale):
		return engine.CompactResult{OK: true, Reason: err.Error()}, nil
	case bounded.Err() != nil:
		err = timeout
	case model == unnamedModel:
		err = fmt.Errorf("%w (the session names no model: set summary-model, or give one with the request)", err)
	}
	rt.p.cfg.Logger.Warn("could not summarise", "session", rt.name.Key, "model", model, "error", err)
	return engine.CompactResult{Reason: err.Error()}, nil
}

// ask makes one call to the summary model, and logs it like any other.
func (rt *runtime) ask(ctx context.Context, model string, q legacy.Question) (string, error) {
	var body []byte
	var prompt string
	err := rt.writeUnder(ctx, rt.hold, func(state *projections.Session) (batch []events.Event, _ error) {
		body, batch = turn.PlanSummary(state, rt.p.env, rt.engine.id(), model, q)
		prompt = batch[len(batch)-1].ID
		return batch, nil
	})
	if err != nil {
		return "", err
	}
	reply, err := rt.p.complete(ctx, provider.Request{Body: body})
	var outcome events.Data
	failure, failed := errors.AsType[*provider.Error](err)
	switch {
	case failed:
		outcome = turn.FailureEvent(prompt, failure)
		if failure.Kind == provider.KindOverflow || failure.Kind == provider.KindTooLarge {
			rt.p.learnWindow(model, failure.Limit)
			err = fmt.Errorf("%w: %w", legacy.ErrOverflow, err)
		}
	case err != nil:
		return "", err
	default:
		outcome = &events.Replied{Prompt: prompt, Entry: engine.Entry{Message: reply.Message}, Usage: reply.Usage}
		if reply.finishReason == "length" || reply.finishReason == "content_filter" {
			err = fmt.Errorf("the summary model's reply was cut off (%s)", reply.finishReason)
		}
	}
	return reply.Message.Text(), cmp.Or(rt.writeUnder(ctx, rt.hold, func(*projections.Session) ([]events.Event, error) {
		return []events.Event{rt.p.env.Event(outcome)}, nil
	}), err)
}
