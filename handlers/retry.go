package handlers

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/turnpipe/turnpipe/engine"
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

// asideCall is a model call that is no step of a turn.
type asideCall struct {
	model string
	plan  planner
	// replied returns the event for the reply to the prompt with that id.
	replied func(prompt string, reply turn.Reply) *events.Replied
	// relay and hideUsage are as in [provider.Request].
	relay     func(chunk []byte) error
	hideUsage bool
	// refits says that plan keeps to the model's window, so it is worth calling again with a smaller one.
	refits bool
}

// callModel is [session.callAside] for the summariser and the engine, whose replies no client gets.
func (rt *runtime) callModel(ctx context.Context, model string, plan planner) (modelReply, error) {
	return rt.callAside(ctx, rt.hold, asideCall{model: model, plan: plan, replied: func(prompt string, reply turn.Reply) *events.Replied {
		return &events.Replied{Prompt: prompt, Entry: engine.Entry{Message: reply.Message}, Usage: reply.Usage}
	}})
}

// callAside, like a step, logs each attempt, waits out a short rate limit, and lowers a cap on the
// reply that is refused. It gives up once a client has seen part of a reply.
func (s *session) callAside(ctx context.Context, h hold, call asideCall) (modelReply, error) {
	var backoff turn.Backoff
	p, model, relayed := s.p, call.model, false
	if relay := call.relay; relay != nil {
		call.relay = func(chunk []byte) error {
			relayed = true
			return relay(chunk)
		}
	}
	for retries := 0; ; retries++ {
		window := p.limits(model).Window
		reply, err := s.callAsideOnce(ctx, h, call)
		failure, failed := errors.AsType[*provider.Error](err)
		if !failed || relayed || retries == turn.MaxRetries {
			return reply, err
		}
		switch {
		case failure.Cause == provider.CauseOutputCap:
			p.learnWindow(model, failure.Limit)
			// If the cap was known, the call had none, and the server's default is too high.
			if p.learnOutputCap(model, failure.Allowed, false) || p.learnOutputCap(model, failure.Allowed, true) {
				continue
			}
		case failure.Kind == provider.KindOverflow && call.refits && 0 < failure.Limit && failure.Limit < window:
			p.learnWindow(model, failure.Limit)
			continue
		}
		wait, again := backoff.Next(failure, p.settings().MaxRetryWait)
		if !again {
			return reply, err
		}
		if err := backOff(ctx, wait); err != nil {
			return reply, err
		}
	}
}
