package conformance

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/bus"
	"github.com/turnpipe/turnpipe/internal/bus/protocol"
)

func (s *session) id() string { return s.ids[len(s.ids)-1] }

func (s *session) accepts(field engine.HostParam) bool {
	return s.accepted == nil || slices.Contains(s.accepted, field)
}

// keyed returns the common parameters of a method whose one host field is the session key.
func (s *session) keyed() engine.Call {
	call := engine.Call{SessionID: s.id()}
	if s.accepts(engine.ParamSessionKey) {
		call.SessionKey = s.key
	}
	return call
}

// described returns the common parameters with each host field that the engine accepts.
func (s *session) described(budget int) engine.Call {
	call := s.keyed()
	call.AbortSignal = s.accepts(engine.ParamAbortSignal)
	if s.accepts(engine.ParamSessionTarget) {
		call.SessionTarget = &engine.SessionTarget{SessionID: s.id(), SessionKey: s.key}
	}
	if s.accepts(engine.ParamRuntimeContext) {
		call.RuntimeContext = &engine.RuntimeContext{TokenBudget: budget, CurrentTokenCount: s.contextTokens()}
	}
	if s.accepts(engine.ParamRuntimeSettings) {
		settings := &engine.RuntimeSettings{SchemaVersion: 1}
		settings.Runtime.Host, settings.Runtime.Mode = "turnpipe", "normal"
		settings.Model.Requested, settings.Model.Resolved = model, model
		settings.ContextEngineSelection.SelectedID, settings.ContextEngineSelection.Source = s.client.Info().ID, "configured"
		settings.Limits.PromptTokenBudget = budget
		call.RuntimeSettings = settings
	}
	return call
}

func (s *session) request(method protocol.Method, params any) bus.Request {
	return bus.Request{Method: method, SessionID: s.ids[0], Params: params, Timeout: callTimeout}
}

// send makes a call. Of two deliveries the first answer counts, as with a host.
func send[R any](ctx context.Context, s *session, req bus.Request) (result R, err error) {
	result, err = deliver[R](ctx, s, req)
	if err == nil && s.twice {
		if _, err = deliver[R](ctx, s, req); err != nil {
			err = fmt.Errorf("on its second delivery, %w. Any call can arrive twice, so a repeat has to succeed", err)
		}
	}
	return result, err
}

// deliver makes a call once, with a runtime that ends when the call does.
func deliver[R any](ctx context.Context, s *session, req bus.Request) (result R, err error) {
	rt := s.log.lend()
	rt.readOnly = req.Method == protocol.Assemble || req.Method == protocol.CallTool
	rt.ended.Store(req.Method == protocol.OnSessionDeleted)
	if req.Method == protocol.Maintain {
		rt.beforeComplete = s.duringMaintenance
	}
	defer rt.ended.Store(true)
	req.Runtime = rt
	if assembled, ok := any(&result).(*engine.AssembleResult); ok {
		*assembled, err = s.client.Assemble(ctx, req)
	} else {
		err = s.client.Call(ctx, req, &result)
	}
	return result, failed(req.Method, err)
}

// failed names the method, and says so when the engine is not to blame.
func failed(method protocol.Method, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, bus.ErrBus):
		return fmt.Errorf("%s could not be checked, through no fault of the engine's: %w", method, err)
	case errors.Is(err, bus.ErrMissing):
		return fmt.Errorf("%s failed: %w. Start the engine, or see in its log why it stopped", method, err)
	}
	return fmt.Errorf("%s failed: %w", method, err)
}
