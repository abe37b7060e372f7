package handlers

import (
	"context"

	"github.com/turnpipe/turnpipe/internal/sessions"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/projections"
)

// Redo takes the step that the session has admitted as far as a model's reply or a refusal, for a
// rerun of a log. The step is left running, for the log's own outcome.
func (p *Pipeline) Redo(ctx context.Context, name turn.Name, recorded turn.Recorded) error {
	v, err := p.enter(ctx, name)
	if err != nil {
		return err
	}
	defer v.leave()
	v.caller = callerOf(v.models, recorded.Chat)
	e, err := v.resolve(ctx, "", recorded.Chat.Model, false)
	if err != nil {
		return err
	}
	run := &stepRun{visit: v, engine: &e, req: turn.Request{Chat: recorded.Chat}, answer: &Answer{}}
	run.model = v.models.Describe(recorded.Chat.Model)
	v.Read(func(state *projections.Session) {
		run.step = turn.RedoStep(state, p.Env, recorded, run.model.Limits, e.forStep())
		run.claim = sessions.Claim(state.ID, state.Epoch)
	})
	return run.drive(ctx, turn.Resume{})
}

// Deliver makes the calls that the engine is owed for events that were written to the session
// directly. Model is the session's, if it has no prompt yet.
func (p *Pipeline) Deliver(ctx context.Context, name turn.Name, model string) error {
	v, err := p.enter(ctx, name)
	if err != nil {
		return err
	}
	defer v.leave()
	v.Read(func(*projections.Session) { v.Memo.HostModel = model })
	return v.catchUp(ctx, p.owedEngine(ctx, name))
}
