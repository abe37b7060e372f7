package handlers

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/enginebus"
)

// serving is the engine that serves an operation.
type serving struct {
	*enginebus.Client
	// selected is the engine in the slot.
	selected string
}

// resolve is the one rule that picks the engine, for every operation.
func (p *Pipeline) resolve() serving {
	return serving{Client: p.cfg.Engine, selected: p.cfg.Engine.Info().ID}
}

func (e serving) id() string { return e.Info().ID }

// stateless says that calls change nothing in the engine, so they need neither a
// claim nor their place in the session's order.
func (e serving) stateless() bool { return e.id() == engine.LegacyID }

// Engine describes the selected engine.
func (p *Pipeline) Engine() engine.Info { return p.resolve().Info() }

// call makes one lifecycle call, with rt as its runtime.
func (rt *runtime) call(ctx context.Context, method enginebus.Method, params any, messages *enginebus.Context, result any) error {
	timeout := rt.p.callTimeout(method)
	callCtx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("no answer within %s", timeout))
	defer cancel()
	req := enginebus.Request{Method: method, SessionID: rt.sessionID, Params: params, Context: messages, Runtime: rt}
	var err error
	if assembled, ok := result.(*engine.AssembleResult); ok {
		*assembled, err = rt.engine.Assemble(callCtx, req)
	} else {
		err = rt.engine.Call(callCtx, req, result)
	}
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case errors.Is(err, enginebus.ErrBus):
		return unavailable(err)
	}
	return unavailable(fmt.Errorf("the context engine %q failed in %s: %w", rt.engine.id(), method, err))
}

// callTimeout gives a compaction time to report that its summariser ran out of time.
func (p *Pipeline) callTimeout(method enginebus.Method) time.Duration {
	if method == enginebus.Compact {
		return p.cfg.Settings.CompactTimeout + p.cfg.Settings.CallTimeout
	}
	return p.cfg.Settings.CallTimeout
}
