package handlers

import (
	"context"
	"errors"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/bus/protocol"
	"github.com/turnpipe/turnpipe/internal/registry"
	"github.com/turnpipe/turnpipe/internal/sessions"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/projections"
)

// callTools has the engine answer a reply's calls to its tools, one at a time. If it breaks, legacy
// takes over the step, and the calls that are left get no result.
func (r *stepRun) callTools(ctx context.Context, action turn.CallTools) input {
	defer spend(&r.answer.Timing.Assemble)()
	for i := 0; i < len(action.Relay) && r.client.Relay != nil; i++ {
		_ = r.client.Relay(action.Relay[i]) // a client that has gone ends the next call to the model
	}
	results := map[string]engine.CallToolResult{}
	err := r.withEngine(sessions.Guard{SessionID: r.step.Report.SessionID}, func(rt *runtime) error {
		for i := 0; i < len(action.Calls) && rt.engine.Has(protocol.CallTool); i++ {
			result, err := rt.callTool(ctx, action.Calls[i])
			if err != nil {
				return err
			}
			results[action.Calls[i].ToolCallID] = result
		}
		return nil
	})
	if err != nil {
		return r.fail(ctx, err)
	}
	return func(state *projections.Session) turn.Output { return r.step.ToolsCalled(state, results) }
}

func (rt *runtime) callTool(ctx context.Context, params engine.CallToolParams) (result engine.CallToolResult, err error) {
	params.Call = rt.about(protocol.CallTool)
	messages, open := rt.contextWithTurn(unfenced)
	params.OpenTurnMessageCount = open
	err = rt.call(ctx, protocol.CallTool, params, messages, &result)
	if isToolFailure(protocol.CallTool, err) {
		return engine.CallToolResult{Content: []engine.Block{engine.Text(registry.Brief(err))}, IsError: true}, nil
	}
	return result, err
}

// isToolFailure is true of an error that a worker has answered a tool's call with. That keeps the contract.
func isToolFailure(method protocol.Method, err error) bool {
	_, answered := errors.AsType[*protocol.WireError](err)
	return answered && method == protocol.CallTool
}

// joinTo makes the call one round of a reply, so the client is sent only what rounds lets through.
func (c *watchedCall) joinTo(rounds wire.Rounds) {
	rounds.Begin()
	relay := c.Relay
	if relay == nil {
		return
	}
	c.Relay = func(e wire.Event, text string) error {
		for _, passed := range rounds.Pass(e) {
			if err := relay(passed, text); err != nil {
				return err
			}
			text = ""
		}
		return nil
	}
}
