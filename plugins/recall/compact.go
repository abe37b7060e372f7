package recall

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/legacy"
)

const (
	// After a summary has failed, maintenance leaves the model alone for retryAfter.
	retryAfter = time.Minute
	// defaultBudget is for a host that names none.
	defaultBudget = 32_000
)

// Maintain indexes what has been committed. It summarises before the window is full, so that
// no reply has to wait for that.
func (r *recall) Maintain(ctx context.Context, p engine.MaintainParams) (engine.MaintainResult, error) {
	s := r.sessions.open(p.SessionID)
	defer r.sessions.close(s)
	if err := s.summarising.Acquire(ctx, 1); err != nil {
		return engine.MaintainResult{}, err
	}
	defer s.summarising.Release(1)
	var work *rollUp
	err := s.catchUp(ctx, p.Runtime, func(summary *engine.Compaction) {
		// The budget of a prompt is the host's own number. The call's is only the gateway's setting for the model.
		budget := int(s.hostsSize.Load())
		if budget == 0 && p.RuntimeContext != nil {
			budget = p.RuntimeContext.TokenBudget
		}
		if budget > 0 && time.Now().After(s.retryAt) {
			work = s.archive.plan(summary, budget, inBackground)
		}
	})
	if err != nil || work == nil {
		return engine.MaintainResult{}, err
	}
	result, err := work.run(ctx, p.Runtime, engine.CompactParams{Call: p.Call, TokenBudget: work.budget})
	if err != nil || !result.OK {
		s.retryAt = time.Now().Add(retryAfter)
	}
	return engine.MaintainResult{Changed: result.Compacted, Reason: result.Reason}, err
}

func (r *recall) Compact(ctx context.Context, p engine.CompactParams) (engine.CompactResult, error) {
	s := r.sessions.open(p.SessionID)
	defer r.sessions.close(s)
	if err := s.summarising.Acquire(ctx, 1); err != nil {
		return engine.CompactResult{}, err
	}
	defer s.summarising.Release(1)
	budget, why := cmp.Or(p.TokenBudget, int(s.hostsSize.Load()), defaultBudget), onRequest
	if p.Force && p.CompactionTarget == engine.TargetBudget {
		why = afterRefusal
	} else if p.Force {
		why = forced
	}
	var work *rollUp
	switch err := s.catchUp(ctx, p.Runtime, func(summary *engine.Compaction) { work = s.archive.plan(summary, budget, why) }); {
	case err != nil:
		return engine.CompactResult{}, err
	case work == nil:
		return engine.CompactResult{OK: true, Reason: legacy.ErrNothingToDo.Error()}, nil
	}
	return work.run(ctx, p.Runtime, p)
}

// run has the host record the new summary. If the engine's own calls fail, the host's
// summariser tries instead, which knows the summary model's window and its fallbacks.
func (w *rollUp) run(ctx context.Context, rt engine.Runtime, p engine.CompactParams) (engine.CompactResult, error) {
	switch summary, err := w.write(ctx, rt, p.CustomInstructions); {
	case ctx.Err() != nil || errors.Is(err, engine.ErrLeaseEnded):
		return engine.CompactResult{}, cmp.Or(err, ctx.Err())
	case errors.Is(err, legacy.ErrNothingToDo):
		return engine.CompactResult{OK: true, Reason: err.Error()}, nil
	case err == nil:
		p.Written = &summary
	}
	return rt.DelegateCompaction(ctx, p)
}
