package handlers

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/provider"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/projections"
)

// maxJitter bounds what is added to a wait, so that sessions refused together do not return together.
const maxJitter = 250 * time.Millisecond

func backOff(ctx context.Context, wait time.Duration) error {
	select {
	case <-time.After(wait + rand.N(min(wait/2, maxJitter)+1)): //nolint:gosec // jitter is no secret
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (r *stepRun) resume(ctx context.Context, action turn.Resume) input {
	if action.After > 0 {
		defer spend(&r.answer.Timing.Model)()
		if err := backOff(ctx, action.After); err != nil {
			return r.fail(err)
		}
	}
	return r.step.Resume
}

// planner gives the body of a call and the events that record it, of which the last is the prompt's.
type planner func(*projections.Session, turn.Limits) ([]byte, []events.Event, error)

// callModel makes a call that is no step of a turn. Like one, it logs each attempt, waits
// out a short rate limit, and lowers a cap on the reply that is refused.
func (rt *runtime) callModel(ctx context.Context, model string, plan planner) (modelReply, error) {
	var backoff turn.Backoff
	for retries := 0; ; retries++ {
		reply, err := rt.callModelOnce(ctx, model, plan)
		failure, failed := errors.AsType[*provider.Error](err)
		if !failed || retries == turn.MaxRetries {
			return reply, err
		}
		if failure.Cause == provider.CauseOutputCap {
			rt.p.learnWindow(model, failure.Limit)
			// If the cap was known, the call had none, and the server's default is too high.
			if rt.p.learnOutputCap(model, failure.Allowed, false) || rt.p.learnOutputCap(model, failure.Allowed, true) {
				continue
			}
		}
		wait, again := backoff.Next(failure, rt.p.settings().MaxRetryWait)
		if !again {
			return reply, err
		}
		if err := backOff(ctx, wait); err != nil {
			return reply, err
		}
	}
}
