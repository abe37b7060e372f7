package handlers

import (
	"context"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/tokens"
	"github.com/turnpipe/turnpipe/enginebus"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/projections"
)

// Assembly is the history for a host that builds the rest of its prompt itself.
type Assembly struct {
	engine.AssembleResult
	Engine string
	// Trimmed counts the messages that did not fit and that no summary covers.
	Trimmed int
}

// Assemble returns a valid history within the budget, which defaults to the
// model's. It never compacts: that is for the host to ask for.
func (p *Pipeline) Assemble(ctx context.Context, name turn.Name, params engine.AssembleParams) (Assembly, error) {
	v, err := p.enter(ctx, name)
	if err != nil {
		return Assembly{}, err
	}
	defer v.leave()
	e, exists := p.resolve(), false
	a := Assembly{Engine: e.id()}
	err = v.refresh(ctx)
	if v.read(func(state *projections.Session) { exists = state.Exists() }); err != nil || !exists {
		return a, err
	}
	if err := v.catchUp(ctx, e); err != nil {
		return a, err
	}
	if params.TokenBudget == 0 {
		params.TokenBudget = p.limits(params.Model).PromptLimit(0)
	}
	result, err := v.lend(e, hold{}).assemble(ctx, params)
	if err != nil {
		return a, err
	}
	addition := tokens.Text(result.SystemPromptAddition)
	result.Messages, a.Trimmed = turn.Fit(result.Messages, max(0, params.TokenBudget-addition))
	result.EstimatedTokens = engine.TotalTokens(result.Messages) + addition
	a.AssembleResult = result
	return a, nil
}

func (rt *runtime) assemble(ctx context.Context, params engine.AssembleParams) (result engine.AssembleResult, err error) {
	params.Call = rt.about()
	err = rt.call(ctx, enginebus.Assemble, params, rt.context(), &result)
	return result, err
}
