package handlers

import (
	"context"
	"errors"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/projections"
	"github.com/turnpipe/turnpipe/store"
)

// Reset empties a session's transcript. The log keeps what it held.
func (p *Pipeline) Reset(ctx context.Context, name turn.Name) error {
	return p.edit(ctx, name, func(state *projections.Session) ([]events.Event, error) {
		return turn.Reset(state, p.env, p.resolve().selected), nil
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
		return []events.Event{p.env.Event(&events.Pinned{Entry: entryID, Pinned: pinned})}, nil
	})
}

// edit changes a session that exists, between its turns.
func (p *Pipeline) edit(ctx context.Context, name turn.Name, decide decision) error {
	v, err := p.enter(ctx, name)
	if err != nil {
		return err
	}
	defer v.leave()
	return v.settle(ctx, func(state *projections.Session) ([]events.Event, error) {
		if !state.Exists() {
			return nil, notFound(v.name)
		}
		return decide(state)
	})
}

// Delete replaces a session's log with a tombstone. It works on a damaged one too.
func (p *Pipeline) Delete(ctx context.Context, name turn.Name) error {
	v, err := p.enter(ctx, name)
	if err != nil {
		return err
	}
	defer v.leave()
	v.mu.Lock()
	defer v.mu.Unlock()
	for range maxConflicts {
		if err = v.bury(ctx); !errors.Is(err, store.ErrConflict) {
			return err
		}
	}
	return unavailable(err)
}

// bury makes one attempt at a deletion. The caller holds mu.
func (s *session) bury(ctx context.Context) error {
	err := s.sync(ctx)
	frame, after := s.state.NextFrame(turn.Delete(&s.state, s.p.env)), s.state.Seq
	switch {
	case errors.Is(err, projections.ErrDamaged):
		// The tombstone has to follow whatever the log and its readers have.
		head, headErr := s.p.cfg.Views.Head(s.subject)
		frame.Version = max(frame.Version, head.Version+1)
		if after, err = s.p.cfg.Log.SubjectEnd(ctx, s.subject); err != nil || headErr != nil {
			return unavailable(errors.Join(err, headErr))
		}
	case err != nil:
		return err
	case !s.state.Exists():
		return notFound(s.name)
	}
	record, err := frame.Encode(s.subject)
	if err != nil {
		return err
	}
	record.Seq, err = s.p.cfg.Log.Replace(context.WithoutCancel(ctx), record, after)
	return s.appended(record, err)
}
