package handlers

import (
	"context"
	"errors"
	"time"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/bus/protocol"
	"github.com/turnpipe/turnpipe/internal/sessions"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/projections"
)

// Spawn describes a sub-agent.
type Spawn struct {
	ChildKey string
	Mode     engine.ContextMode
	// TTL is 0 for a child that lives until it is ended.
	TTL time.Duration
	// Light spares an isolated child the engine's preparation.
	Light bool
	// Derived is as in [events.SubagentPrepared].
	Derived bool
}

// PrepareSubagent reserves a child session, and lets the engine prepare for it. A
// fork's transcript is its parent's as of now.
func (p *Pipeline) PrepareSubagent(ctx context.Context, parent turn.Name, spawn Spawn) (projections.Child, error) {
	v, err := p.enter(ctx, parent)
	if err != nil {
		return projections.Child{}, err
	}
	defer v.leave()
	prepared, e, err := v.planChild(ctx, spawn)
	if err != nil {
		return projections.Child{}, err
	}
	reading := sessions.Guard{SessionID: prepared.Origin.SessionID}
	held := events.HeldKey{ChildID: prepared.ChildID, Parent: v.Subject, Key: spawn.ChildKey}
	err = p.withFallback(&e, func() error {
		if !e.Has(protocol.PrepareSubagentSpawn) || spawn.Light && spawn.Mode == engine.Isolated {
			return nil
		}
		if err := v.catchUp(ctx, e); err != nil {
			return err
		}
		rt := v.lend(e, reading)
		params := engine.SubagentSpawnParams{Call: rt.about(protocol.PrepareSubagentSpawn), ContextMode: spawn.Mode, TTLMillis: spawn.TTL.Milliseconds()}
		v.Read(func(state *projections.Session) { params.Subagent = turn.DescribeChild(state, *prepared) })
		params.ChildSessionKey, rt.childKey = spawn.ChildKey, spawn.ChildKey
		var result engine.SubagentPreparation
		err := rt.call(ctx, protocol.PrepareSubagentSpawn, params, nil, &result)
		if err == nil {
			held.Rollback, prepared.HasToken = result.Rollback, result.Rollback != ""
		}
		return err
	})
	ctx = context.WithoutCancel(ctx) // once the engine has prepared, its token has to be kept for a rollback
	if err == nil {
		err = p.holdKey(ctx, prepared.Subject, held)
	}
	if err == nil {
		err = v.Record(ctx, reading, prepared)
	}
	if err != nil {
		return projections.Child{}, err
	}
	child, err := v.child(prepared.ChildID)
	child.ChildKey = spawn.ChildKey
	return child, err
}

func (v *visit) planChild(ctx context.Context, spawn Spawn) (prepared *events.SubagentPrepared, e serving, err error) {
	// A derived child may come first. It needs its parent all the same, whose deletion has to find it.
	if err = v.find(ctx); isRefusal(err) && spawn.Derived {
		err = v.Write(ctx, sessions.Guard{}, func(state *projections.Session) ([]events.Event, error) {
			return v.p.Create(state, v.name), nil
		})
	}
	if err != nil {
		return nil, e, err
	}
	if e, err = v.resolve(ctx, engine.OperationSubagentSpawn, "", false); err != nil {
		return nil, e, err
	}
	if head, err := v.p.Find(ctx, turn.Name{Tenant: v.name.Tenant, Key: spawn.ChildKey}); err == nil {
		return nil, e, turn.ChildKeyTaken(head.Key)
	}
	if spawn.Derived {
		if err := v.makeRoomForChild(ctx); err != nil {
			return nil, e, err
		}
	}
	prepared = &events.SubagentPrepared{
		ChildID: v.p.NewID(), Subject: events.Subject(v.name.Tenant, spawn.ChildKey), Mode: spawn.Mode, Engine: e.Owed, Derived: spawn.Derived,
	}
	if spawn.TTL > 0 {
		prepared.Expires = v.p.Expiry(spawn.TTL)
	}
	v.Read(func(state *projections.Session) {
		prepared.Origin, err = turn.OriginOf(state, spawn.ChildKey, spawn.Mode)
	})
	return prepared, e, err
}

// makeRoomForChild ends one that its client has most likely abandoned. Its session stays, and can go on.
// A derived child that was refused would stand alone, and outlive its parent's deletion.
func (v *visit) makeRoomForChild(ctx context.Context) error {
	var id string
	v.Read(func(state *projections.Session) { id = turn.ChildInTheWay(state) })
	if id == "" {
		return nil
	}
	return v.end(ctx, id, engine.EndSwept)
}

// StartSubagent creates a prepared child's session. If its key has been taken
// meanwhile, the preparation is rolled back. Starting again changes nothing.
func (p *Pipeline) StartSubagent(ctx context.Context, parent turn.Name, id string) (projections.Child, error) {
	return p.startSubagent(ctx, parent, id, nil)
}

func (p *Pipeline) startSubagent(ctx context.Context, parent turn.Name, id string, marks []string) (projections.Child, error) {
	return p.changeChild(ctx, parent, id, func(v *visit, child projections.Child) error {
		if child.Ended {
			return turn.Refuse(turn.CodeConflict, "id", "the sub-agent has ended, or was rolled back")
		}
		if child.Started {
			return nil
		}
		ctx := context.WithoutCancel(ctx)
		err := v.createChild(ctx, child, marks)
		if isRefusal(err) {
			return errors.Join(err, v.end(ctx, id, ""))
		}
		if err != nil {
			return err
		}
		return v.Record(ctx, sessions.Guard{SessionID: child.Origin.SessionID}, &events.SubagentStarted{ChildID: id})
	})
}

// EndSubagent ends a child, whose session stays. With no reason it rolls back one
// that has not started. Doing either again changes nothing.
func (p *Pipeline) EndSubagent(ctx context.Context, parent turn.Name, id string, reason engine.EndReason) (projections.Child, error) {
	return p.changeChild(ctx, parent, id, func(v *visit, child projections.Child) error {
		switch {
		case child.Started && reason == "":
			return turn.Refuse(turn.CodeConflict, "id", "the sub-agent has started, so it can be ended but not rolled back")
		case !child.Started && reason != "":
			return turn.Refuse(turn.CodeConflict, "id", "the sub-agent has not started, so it can be rolled back but not ended")
		}
		return v.end(ctx, id, reason)
	})
}

func (p *Pipeline) changeChild(ctx context.Context, parent turn.Name, id string, change func(*visit, projections.Child) error) (child projections.Child, err error) {
	v, err := p.enter(ctx, parent)
	if err != nil {
		return child, err
	}
	defer v.leave()
	if err = v.find(ctx); err == nil {
		child, err = v.child(id)
	}
	if err == nil {
		child.ChildKey, err = p.childKey(ctx, parent.Tenant, child.SubagentPrepared)
	}
	if err == nil {
		err = change(v, child)
	}
	if err != nil {
		return child, err
	}
	changed, err := v.child(id)
	changed.ChildKey = child.ChildKey
	return changed, err
}

func (s *session) child(id string) (child projections.Child, err error) {
	err = turn.Refuse(turn.CodeNotFound, "id", "the session has no sub-agent with the id %q", id)
	s.Read(func(state *projections.Session) {
		if found := state.Subagent(id); found != nil {
			child, err = *found, nil
		}
	})
	return child, err
}

// end ends a child, if nobody else has.
func (s *session) end(ctx context.Context, id string, reason engine.EndReason) error {
	return s.Write(ctx, sessions.Guard{}, func(state *projections.Session) ([]events.Event, error) {
		if child := state.Subagent(id); child != nil && !child.Ended {
			return turn.EndChild(state, s.p.Env, *child, s.p.childExists(state.Tenant, *child), reason), nil
		}
		return nil, nil
	})
}

func (p *Pipeline) childExists(tenant string, child projections.Child) bool {
	head, _ := p.Head(child.ChildSubject(tenant))
	return head.ID == child.ChildID
}
