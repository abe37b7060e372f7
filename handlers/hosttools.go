package handlers

import (
	"cmp"
	"context"
	"slices"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/sessions"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/projections"
)

// ListTools returns the tools of the engine that would serve a session, for a host that offers them to its
// model itself. The session need not exist yet.
func (p *Pipeline) ListTools(ctx context.Context, name turn.Name) ([]engine.Tool, Served, error) {
	v, err := p.join(name)
	if err != nil {
		return nil, Served{}, err
	}
	defer v.leave()
	e, err := v.resolve(ctx, "", "", false)
	if err != nil {
		return nil, Served{}, err
	}
	return v.lend(e, sessions.Guard{}).tools(), e.served(), nil
}

// CallTool has the engine answer a call that such a host's model has made. The call and its result are the
// host's to keep, so they reach the transcript with its turn.
func (p *Pipeline) CallTool(ctx context.Context, name turn.Name, params engine.CallToolParams) (result engine.CallToolResult, served Served, err error) {
	v, err := p.enter(ctx, name)
	if err != nil {
		return result, served, err
	}
	defer v.leave()
	var reading sessions.Guard
	err = p.Peek(ctx, name, func(state *projections.Session) error {
		reading.SessionID = state.ID
		return nil
	})
	if err != nil {
		return result, served, err
	}
	e, err := v.resolve(ctx, "", "", false)
	if err != nil {
		return result, served, err
	}
	params.ToolCallID = cmp.Or(params.ToolCallID, p.NewID())
	err = p.withFallback(&e, func() (err error) {
		rt := v.lend(e, reading)
		if !slices.ContainsFunc(rt.tools(), func(tool engine.Tool) bool { return tool.Name == params.Name }) {
			result, err = rt.answerMissingTool(params.Name)
			return err
		}
		if err := v.catchUp(ctx, e); err != nil {
			return err
		}
		const shareOfHistory = 4
		params.TokenBudget = cmp.Or(params.TokenBudget, rt.historyBudget()/shareOfHistory)
		result, err = rt.callTool(ctx, params)
		return err
	})
	return result, e.served(), err
}

func (rt *runtime) tools() []engine.Tool {
	if rt.models.Describe(rt.model).EngineTools == turn.OfferNever {
		return nil
	}
	return rt.engine.Info().Tools
}

// answerMissingTool lets a turn go on while legacy stands in, as X4 does. Otherwise the name is wrong.
func (rt *runtime) answerMissingTool(name string) (engine.CallToolResult, error) {
	if rt.engine.Degraded != "" {
		return turn.UnavailableTool(), nil
	}
	var names []string
	for _, tool := range rt.tools() {
		names = append(names, tool.Name)
	}
	return engine.CallToolResult{}, turn.Refuse(turn.CodeNotFound, "name", "the engine %s has no tool %.80q: its tools are %q", rt.engine.ID(), name, names)
}
