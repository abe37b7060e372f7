package handlers

import (
	"context"
	"errors"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/sessions"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/projections"
)

// createChild writes a child's first frame, unless it has one. Its event has the id
// that the engine was told.
func (v *visit) createChild(ctx context.Context, child projections.Child, marks []string) error {
	if child.ChildKey == "" {
		return turn.Refuse(turn.CodeConflict, "childSessionKey", "another session took the sub-agent's key, which was erased with it")
	}
	inheritance, err := v.p.Inheritance(ctx, v.name.Tenant, child.Origin)
	if err != nil {
		return err
	}
	s := v.p.open(child.ChildSubject(v.name.Tenant))
	defer s.Close()
	if err := s.Refresh(ctx); err != nil {
		return err
	}
	return s.Write(ctx, sessions.Guard{}, func(state *projections.Session) ([]events.Event, error) {
		switch {
		case state.ID == child.ChildID:
			return nil, nil
		case state.Exists():
			return nil, turn.ChildKeyTaken(child.ChildKey)
		}
		state.Inherit(inheritance)
		created := &events.Created{Key: child.ChildKey, Tenant: v.name.Tenant, Origin: new(child.Origin.Keyless(v.name.Tenant)), Marks: marks}
		return []events.Event{{ID: child.ChildID, Data: created}}, nil
	})
}

// ParentKey returns the key of the session that another was started from, until that is deleted.
func (p *Pipeline) ParentKey(ctx context.Context, child *projections.Head) (string, error) {
	if child.Origin == nil {
		return "", nil
	}
	subject := child.Origin.Parent(child.Tenant)
	parent, err := p.Head(subject)
	if err == nil && parent.Subject == "" { // the projections may be a moment behind
		err = p.Seek(ctx, func() (found bool, err error) {
			parent, err = p.Head(subject)
			return parent.Subject != "", err
		})
	}
	if err != nil || parent.Tenant != child.Tenant {
		return "", err
	}
	return parent.Key, nil
}

// leaveFamily readies a session for deletion: its forks get their own copy of what
// they share, and its parent learns that it has ended.
func (v *visit) leaveFamily(ctx context.Context) error {
	var children []projections.Child
	var head projections.Head
	v.Read(func(state *projections.Session) { children, head = append(children, state.Subagents...), state.Head })
	for _, child := range children {
		if child.Mode == engine.Fork {
			if err := v.detach(ctx, child); err != nil && !errors.Is(err, projections.ErrDamaged) {
				return err
			}
		}
	}
	if head.Origin == nil {
		return nil
	}
	parent := v.p.open(head.Origin.Parent(head.Tenant))
	defer parent.Close()
	err := parent.Refresh(ctx)
	if err == nil {
		err = parent.end(ctx, head.ID, engine.EndDeleted)
	}
	if errors.Is(err, projections.ErrDamaged) {
		return nil
	}
	return err
}

func (v *visit) detach(ctx context.Context, child projections.Child) error {
	s := v.p.open(child.ChildSubject(v.name.Tenant))
	defer s.Close()
	shares := false
	err := s.View(ctx, func(state *projections.Session) error {
		shares = state.ID == child.ChildID && state.Detached == 0
		return nil
	})
	if err != nil || !shares {
		return err
	}
	inheritance, err := v.p.Inheritance(ctx, v.name.Tenant, child.Origin)
	if err == nil {
		err = s.Record(ctx, sessions.Guard{SessionID: child.ChildID}, &events.Detached{Inheritance: inheritance})
	}
	if errors.Is(err, engine.ErrLeaseEnded) { // the fork has been deleted too
		return nil
	}
	return err
}
