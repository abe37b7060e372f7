package handlers

import (
	"context"
	"errors"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/projections"
)

// createChild writes a child's first frame, unless it has one. Its event has the id
// that the engine was told.
func (v *visit) createChild(ctx context.Context, child projections.Child) error {
	inheritance, err := v.bequest(ctx, child.Origin)
	if err != nil {
		return err
	}
	s := v.p.open(events.Subject(v.name.Tenant, child.ChildKey))
	defer s.close()
	if err := s.refresh(ctx); err != nil {
		return err
	}
	return s.write(ctx, func(state *projections.Session) ([]events.Event, error) {
		switch {
		case state.ID == child.ChildID:
			return nil, nil
		case state.Exists():
			return nil, childKeyTaken(child.ChildKey)
		}
		state.Inherit(inheritance)
		return []events.Event{{ID: child.ChildID, Data: &events.Created{Key: child.ChildKey, Tenant: v.name.Tenant, Origin: &child.Origin}}}, nil
	})
}

// bequest returns what a child of this session begins with.
func (v *visit) bequest(ctx context.Context, origin events.Origin) (events.Inheritance, error) {
	if origin.Frame == 0 {
		return events.Inheritance{}, nil
	}
	then, err := v.p.asOf(ctx, v.subject, origin.Frame)
	if err != nil {
		return events.Inheritance{}, err
	}
	return then.Bequest(), nil
}

// inheritance returns what a fork began with: from its parent's log, or from its own if
// it has a copy. If that is nowhere, the fold finds the session damaged.
func (p *Pipeline) inheritance(ctx context.Context, head projections.Head) (none events.Inheritance, _ error) {
	if head.Origin == nil || head.Origin.Frame == 0 {
		return none, nil
	}
	if head.Detached == 0 {
		parent, err := p.asOf(ctx, events.Subject(head.Tenant, head.Origin.Key), head.Origin.Frame)
		if err == nil && parent.ID == head.Origin.SessionID {
			return parent.Bequest(), nil
		}
		if err != nil && !errors.Is(err, projections.ErrDamaged) {
			return none, err
		}
		// The parent may have been deleted just now.
		if err := p.shard(head.Subject).catchUp(ctx, head.Subject); err != nil {
			return none, err
		}
		if head, err = p.shard(head.Subject).Views.Head(head.Subject); err != nil || head.Detached == 0 {
			return none, err
		}
	}
	records, err := p.shard(head.Subject).Views.Records(head.Subject, head.Detached-1, 0)
	if err != nil || len(records) == 0 {
		return none, err
	}
	frame, err := records[0].Decode()
	for _, e := range frame.Events {
		if detached, ok := e.Data.(*events.Detached); ok {
			return detached.Inheritance, nil
		}
	}
	return none, err
}

// leaveFamily readies a session for deletion: its forks get their own copy of what
// they share, and its parent learns that it has ended.
func (v *visit) leaveFamily(ctx context.Context) error {
	var children []projections.Child
	var head projections.Head
	v.read(func(state *projections.Session) { children, head = append(children, state.Subagents...), state.Head })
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
	parent := v.p.open(events.Subject(head.Tenant, head.Origin.Key))
	defer parent.close()
	err := parent.refresh(ctx)
	if err == nil {
		err = parent.end(ctx, head.ID, engine.EndDeleted)
	}
	if errors.Is(err, projections.ErrDamaged) {
		return nil
	}
	return err
}

func (v *visit) detach(ctx context.Context, child projections.Child) error {
	s := v.p.open(events.Subject(v.name.Tenant, child.ChildKey))
	defer s.close()
	shares := false
	err := s.refresh(ctx)
	if s.read(func(state *projections.Session) { shares = state.ID == child.ChildID && state.Detached == 0 }); err != nil || !shares {
		return err
	}
	inheritance, err := v.bequest(ctx, child.Origin)
	if err == nil {
		err = s.record(ctx, hold{sessionID: child.ChildID}, &events.Detached{Inheritance: inheritance})
	}
	if errors.Is(err, engine.ErrLeaseEnded) { // the fork has been deleted too
		return nil
	}
	return err
}
