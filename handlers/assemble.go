package handlers

import (
	"cmp"
	"context"
	"slices"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/tokens"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/bus/protocol"
	"github.com/turnpipe/turnpipe/internal/sessions"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/legacy"
	"github.com/turnpipe/turnpipe/projections"
)

// Assembly is the history for a host that builds the rest of its prompt itself.
type Assembly struct {
	engine.AssembleResult
	Served
	// Trimmed counts the messages that did not fit and that no summary covers.
	Trimmed int
}

// Assemble returns a valid history within the budget, which defaults to the
// model's. It never compacts: that is for the host to ask for. The log records the result.
func (p *Pipeline) Assemble(ctx context.Context, name turn.Name, params engine.AssembleParams) (Assembly, error) {
	v, err := p.enter(ctx, name)
	if err != nil {
		return Assembly{}, err
	}
	defer v.leave()
	e, err := v.resolve(ctx, "", params.Model, false)
	if err != nil {
		return Assembly{}, err
	}
	var reading sessions.Guard
	err = v.View(ctx, func(state *projections.Session) error {
		reading.SessionID = state.ID
		v.Memo.HostModel = cmp.Or(params.Model, v.Memo.HostModel)
		return nil
	})
	if err != nil || reading.SessionID == "" {
		return Assembly{Served: e.served()}, err
	}
	if params.TokenBudget == 0 {
		v.models.Discover(ctx, params.Model)
	}
	params.TokenBudget = cmp.Or(params.TokenBudget, v.models.Describe(params.Model).PromptLimit(0))
	// A percentage would be of the gateway's window, which need not be the host's.
	if threshold := v.models.Describe(params.Model).Threshold.Tokens; 0 < threshold && threshold < params.TokenBudget {
		params.WorkingTokens = threshold
	}
	var result engine.AssembleResult
	err = p.withFallback(&e, func() (err error) {
		if err = v.catchUp(ctx, e); err == nil {
			rt := v.lend(e, reading)
			rt.model = cmp.Or(params.Model, rt.model)
			result, err = rt.assemble(ctx, params)
		}
		return err
	})
	a := Assembly{Served: e.served()}
	if err != nil {
		return a, err
	}
	addition := tokens.Text(result.SystemPromptAddition)
	result.Messages, a.Trimmed = turn.Fit(result.Messages, max(0, params.TokenBudget-addition))
	result.EstimatedTokens = engine.TotalTokens(result.Messages) + addition
	a.AssembleResult = result
	given := turn.Given{AssembleResult: result, Engine: e.ID(), Degraded: e.forStep().Degraded, Model: params.Model, Budget: params.TokenBudget, Trimmed: a.Trimmed}
	return a, v.Write(ctx, reading, func(state *projections.Session) ([]events.Event, error) {
		return turn.RecordGiven(state, p.Env, given, v.models.Describe(params.Model).Limits), nil
	})
}

func (rt *runtime) assemble(ctx context.Context, params engine.AssembleParams) (result engine.AssembleResult, err error) {
	if rt.engine.follower != "" {
		params.Messages = slices.Clone(rt.context().Entries)
		return legacy.Engine{}.Assemble(ctx, params)
	}
	params.Call = rt.about(protocol.Assemble)
	if !rt.engine.accepts(engine.ParamPrompt) {
		params.Prompt = ""
	}
	messages, open := rt.contextWithTurn(params.OpenTurnMessageCount)
	params.OpenTurnMessageCount = open
	err = rt.call(ctx, protocol.Assemble, params, messages, &result)
	return result, err
}
