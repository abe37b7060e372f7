package registry

import (
	"context"
	"crypto/rand"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
)

// Grant lets sessions name an engine as their own, and returns what they are to record. An
// uninstall takes the grant back, which resets all those sessions without a write to any.
func (r *Registry) Grant(ctx context.Context, id string) (own events.OwnEngine, _ error) {
	own.ID = id
	granted := false
	err := r.changeHere(ctx, "grant "+id, func(state *shared) error {
		if err := r.checkFills(engine.SlotContextEngine, id); err != nil {
			return err
		}
		own.Grant, granted = state.Grants[id], false
		if own.Grant != "" {
			return errUnchanged
		}
		own.Grant, granted = rand.Text(), true
		state.Grants[id] = own.Grant
		return nil
	})
	if err == nil && granted {
		r.tell(ctx, tellRefresh, "")
	}
	return own, err
}

// EngineOf returns the engine that is selected for a session: its own, or else the slot's.
func (r *Registry) EngineOf(own events.OwnEngine) (id string, isOwn bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if grant, granted := r.shared.Grants[own.ID]; granted && grant == own.Grant {
		return own.ID, true
	}
	return r.selected(engine.SlotContextEngine), false
}

// selectFor is [Registry.EngineOf] for an operation. It reads the control log before it says that
// a session's own engine was revoked, since this gateway may only have missed the grant.
func (r *Registry) selectFor(ctx context.Context, own events.OwnEngine) (id string, revoked bool) {
	id, isOwn := r.EngineOf(own)
	if isOwn || own.ID == "" {
		return id, false
	}
	err := r.Refresh(ctx)
	id, isOwn = r.EngineOf(own)
	return id, err == nil && !isOwn
}
