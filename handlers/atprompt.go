package handlers

import (
	"context"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/projections"
)

// AtPrompt returns a model call's plan, and a copy of the session as it was when that was made.
func (p *Pipeline) AtPrompt(ctx context.Context, name turn.Name, id string) (then *projections.Session, plan *events.Planned, err error) {
	then, err = p.rewind(ctx, name, func(_ *projections.Session, e events.Event) bool {
		if e.ID == id {
			plan, _ = e.Data.(*events.Planned)
		}
		return e.ID == id
	})
	if err == nil && plan == nil {
		err = turn.Refuse(turn.CodeNotFound, "id", "the session has no prompt with the id %q", id)
	}
	return then, plan, err
}
