package handlers

import (
	"context"
	"errors"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/projections"
	"github.com/turnpipe/turnpipe/store"
)

// Delete replaces a session's log with a tombstone. It works on a damaged one too.
func (p *Pipeline) Delete(ctx context.Context, name turn.Name) error {
	return p.deleteIf(ctx, name, func(*projections.Head) bool { return true })
}

// deleteIf does nothing to a session that is not doomed at the moment of its deletion.
func (p *Pipeline) deleteIf(ctx context.Context, name turn.Name, doomed func(*projections.Head) bool) error {
	v, err := p.enter(ctx, name)
	if err != nil {
		return err
	}
	defer v.leave()
	err = v.find(ctx)
	if err == nil { // another gateway's step or calls come first
		err = v.writeIdle(ctx, func(state *projections.Session) ([]events.Event, error) {
			if !doomed(&state.Head) {
				return nil, errSpared
			}
			return nil, nil
		})
	}
	if err == nil {
		err = v.saveNotes(ctx) // they may name an engine that has served the session
	}
	if err == nil || errors.Is(err, projections.ErrDamaged) {
		err = v.leaveFamily(ctx)
	}
	if err != nil {
		return err
	}
	for range maxConflicts {
		if err = v.bury(ctx, doomed); !errors.Is(err, store.ErrConflict) {
			break
		}
	}
	if err == nil {
		// Work that outlived this would reach an engine after the word of the deletion.
		p.leases.cancel(ctx, func(l *lease) bool { return l.session == v.session })
	}
	return err
}

var errSpared = turn.Refuse(turn.CodeConflict, "key", "the session has been used since")

// bury makes one attempt at a deletion.
func (v *visit) bury(ctx context.Context, doomed func(*projections.Head) bool) error {
	s := v.session
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.sync(ctx)
	frame, after := s.state.NextFrame(turn.Delete(&s.state, s.p.env)), s.state.Seq
	switch {
	case errors.Is(err, projections.ErrDamaged):
		// The tombstone has to follow whatever the log and its readers have.
		head, headErr := s.shard().Views.Head(s.subject)
		frame.Version = max(frame.Version, head.Frames()+1)
		if after, err = s.shard().Log.SubjectEnd(ctx, s.subject); err != nil || headErr != nil {
			return unavailable(errors.Join(err, headErr))
		}
	case err != nil:
		return err
	case !s.state.Exists():
		return notFound(v.name)
	case !doomed(&s.state.Head):
		return errSpared
	}
	record, err := frame.Encode(s.subject)
	if err != nil {
		return err
	}
	record.Seq, err = s.shard().Log.Replace(context.WithoutCancel(ctx), record, after)
	return s.appended(record, err)
}
