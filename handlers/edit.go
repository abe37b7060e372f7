package handlers

import (
	"context"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/sessions"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/projections"
)

// Reset empties a session's transcript. The log keeps what it held.
func (p *Pipeline) Reset(ctx context.Context, name turn.Name) error {
	owed := p.owedEngine(ctx, name).Owed
	return p.edit(ctx, name, func(state *projections.Session) ([]events.Event, error) {
		return turn.Reset(state, p.Env, owed), nil
	})
}

// Pin marks an entry of the transcript as one to keep in every prompt, or unmarks it.
func (p *Pipeline) Pin(ctx context.Context, name turn.Name, entryID string, pinned bool) error {
	return p.edit(ctx, name, func(state *projections.Session) ([]events.Event, error) {
		switch node := state.Node(entryID); {
		case !state.OnPath(node):
			return nil, turn.Refuse(turn.CodeNotFound, "id", "the session's transcript has no entry with the id %q", entryID)
		case node.Pinned == pinned:
			return nil, nil
		}
		return []events.Event{p.Event(&events.Pinned{Entry: entryID, Pinned: pinned})}, nil
	})
}

// UndoCompaction takes the summary in force out of force, and so brings back what it covered.
func (p *Pipeline) UndoCompaction(ctx context.Context, name turn.Name) error {
	return p.edit(ctx, name, func(state *projections.Session) ([]events.Event, error) {
		summary, _ := state.Summary()
		if summary == nil {
			return nil, turn.Refuse(turn.CodeConflict, "key", "the session has no summary in force, so there is no compaction to undo")
		}
		return []events.Event{p.Event(&events.CompactionUndone{Summary: summary.ID})}, nil
	})
}

// edit changes a session that exists, between its turns.
func (p *Pipeline) edit(ctx context.Context, name turn.Name, decide sessions.Decision) error {
	return p.change(ctx, name, func(state *projections.Session) ([]events.Event, error) {
		if !state.Exists() {
			return nil, sessions.NotFound(name)
		}
		return decide(state)
	})
}
