package turn

import (
	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/projections"
)

// Given is what a host that calls its model itself has got from assemble.
type Given struct {
	engine.AssembleResult
	Engine, Degraded, Model string
	Budget, Trimmed         int
}

// RecordGiven returns the events that log it as a prompt. There are none if the host's last call got the same.
func RecordGiven(s *projections.Session, env Env, g Given, l Limits) []events.Event {
	req := wire.Common().Compose(g.Model, "", 0, nil)
	prompt := wire.Prompt{API: req.API, Fields: req.Fields, Addition: g.SystemPromptAddition, Messages: pointers(g.Messages)}
	renderer := Target{}.renderer()
	body, _ := renderer.Render(prompt)
	if n := len(s.Prompts); n > 0 && s.Prompts[n-1].TurnNumber > s.TurnsBegun() && s.Prompts[n-1].Plan.Hash == events.Hash(body) {
		return nil
	}
	plan := &events.Planned{
		Purpose: events.PurposeHost, Engine: g.Engine, Degraded: g.Degraded, Model: g.Model, Renderer: renderer.Name,
		Budget: g.Budget, Trimmed: g.Trimmed,
	}
	plan.Tokens.Additions = g.EstimatedTokens - engine.TotalTokens(g.Messages)
	for _, e := range g.Messages {
		switch {
		case e.Role == engine.RoleCompactionSummary:
			plan.Tokens.Summary += e.Tokens
		case e.ID == "":
			plan.Tokens.Additions += e.Tokens
		default:
			plan.Tokens.History += e.Tokens
		}
	}
	w := newWriter(env, s)
	plan.Parts = w.parts(prompt.Messages, s.HostPrompt, forms{}, nil)
	w.plan(plan, prompt, events.Hash(body), requestSize{}, l)
	return w.events
}
