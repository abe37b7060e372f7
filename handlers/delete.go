package handlers

import (
	"context"
	"errors"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/sessions"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/projections"
)

// Delete replaces a session's log with a tombstone. It works on a damaged one too.
func (p *Pipeline) Delete(ctx context.Context, name turn.Name) error {
	return p.deleteIf(ctx, name, func(*projections.Head) bool { return true })
}

// deleteIf spares a session of which shouldGo is false at the moment of its deletion.
func (p *Pipeline) deleteIf(ctx context.Context, name turn.Name, shouldGo func(*projections.Head) bool) error {
	ctx = sessions.Freeing(ctx)
	v, err := p.enter(ctx, name)
	if err != nil {
		return err
	}
	defer v.leave()
	check := func(state *projections.Session) error {
		switch {
		case !state.Exists():
			return sessions.NotFound(name)
		case !shouldGo(&state.Head):
			return turn.Refuse(turn.CodeConflict, "key", "the session has been used since")
		}
		return nil
	}
	// Another gateway's step or calls come first.
	err = v.Write(ctx, sessions.Settled, func(state *projections.Session) ([]events.Event, error) { return nil, check(state) })
	if err == nil {
		err = v.SaveNotes(ctx) // they may name an engine that has served the session
	}
	if err == nil || errors.Is(err, projections.ErrDamaged) {
		err = v.leaveFamily(ctx)
	}
	if err == nil {
		err = v.Write(ctx, sessions.Erasing, func(state *projections.Session) ([]events.Event, error) {
			return turn.Delete(state, p.Env), check(state)
		})
	}
	if err == nil {
		v.EndLeases(ctx) // work that outlived this would reach an engine after the word of the deletion
	}
	return err
}
