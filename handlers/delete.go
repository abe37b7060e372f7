package handlers

import (
	"context"
	"errors"
	"slices"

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
	if err == nil || errors.Is(err, projections.ErrDamaged) {
		err = v.deleteDerived(ctx, shouldGo)
	}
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

// deleteDerived deletes the sub-agents that are part of the session. They go first, so that after a
// crash a second deletion still finds the rest. One of which shouldGo is false keeps the session too.
func (v *visit) deleteDerived(ctx context.Context, shouldGo func(*projections.Head) bool) error {
	var children []projections.Child
	v.Read(func(state *projections.Session) { children = slices.Clone(state.Subagents) })
	for _, child := range children {
		if !child.Derived {
			continue
		}
		key, err := v.p.childKey(ctx, v.name.Tenant, child.SubagentPrepared)
		if err == nil && key == "" {
			err = v.p.deleteUnreadable(ctx, child.ChildSubject(v.name.Tenant))
		}
		if err != nil {
			return err
		}
		if key == "" {
			continue
		}
		keyIsReused := false
		err = v.p.deleteIf(ctx, turn.Name{Tenant: v.name.Tenant, Key: key}, func(head *projections.Head) bool {
			keyIsReused = head.ID != child.ChildID
			return !keyIsReused && shouldGo(head)
		})
		refusal, refused := errors.AsType[*turn.Refusal](err)
		if gone := keyIsReused || refused && refusal.Code == turn.CodeNotFound; err != nil && !gone {
			return err
		}
	}
	return nil
}

// deleteUnreadable deletes a log that is damaged before it says whose it is, and leaves any other.
func (p *Pipeline) deleteUnreadable(ctx context.Context, subject string) error {
	head, err := p.Head(subject)
	if err != nil || head.Exists() || !errors.Is(head.Err(), projections.ErrDamaged) {
		return err
	}
	s := p.open(subject)
	defer s.Close()
	if err := s.LockTurn(ctx); err != nil {
		return err
	}
	defer s.UnlockTurn()
	// Only a log that is not damaged comes to the decision.
	err = s.Write(ctx, sessions.Erasing, func(*projections.Session) ([]events.Event, error) { return nil, errNoTombstone })
	if errors.Is(err, errNoTombstone) {
		return nil
	}
	return err
}

// RenewOldTombstone replaces a deleted session's tombstone of format 1 with one that holds nothing
// of its messages. It leaves any other session as it is.
func (p *Pipeline) RenewOldTombstone(ctx context.Context, subject string) error {
	s := p.open(subject)
	defer s.Close()
	if err := s.LockTurn(ctx); err != nil {
		return err
	}
	defer s.UnlockTurn()
	return s.renewTombstone(ctx, func(state *projections.Session) []events.Event {
		if !state.OldTombstone {
			return nil
		}
		return turn.Delete(state, p.Env)
	})
}

// renewTombstone replaces a log that has no session with the tombstone that renewed returns, if any.
// The caller holds the turn lock.
func (s *session) renewTombstone(ctx context.Context, renewed func(*projections.Session) []events.Event) error {
	err := s.Refresh(ctx) // which keeps a damaged session from the write, since that would delete it
	if err == nil {
		err = s.Write(ctx, sessions.Erasing, func(state *projections.Session) ([]events.Event, error) {
			if state.Exists() {
				return nil, errNoTombstone
			}
			if tombstone := renewed(state); tombstone != nil {
				return tombstone, nil
			}
			return nil, errNoTombstone
		})
	}
	if errors.Is(err, errNoTombstone) || projections.IsStopped(err) {
		return nil
	}
	return err
}

var errNoTombstone = errors.New("the log needs no new tombstone")
