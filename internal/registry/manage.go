package registry

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"maps"
	"slices"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/bus/protocol"
	"github.com/turnpipe/turnpipe/internal/turn"
)

const maxInstalled = 256

// Select puts a plugin into a slot. The empty id gives the slot its default.
func (r *Registry) Select(ctx context.Context, slot engine.Slot, id string) error {
	return r.change(ctx, "select "+id, func(state *shared) error {
		if id != "" {
			if err := r.checkFills(slot, id); err != nil {
				return err
			}
		}
		state.Slots[slot] = id
		return nil
	})
}

// Install reserves an id for a plugin, and returns its bus password. Only a hash of
// that is kept. Installing again gives a new one, and the old one stops working.
func (r *Registry) Install(ctx context.Context, id string) (secret string, err error) {
	if err := protocol.CheckID(id); err != nil {
		return "", turn.Refuse(turn.CodeInvalid, "id", "%v", err)
	}
	secret = rand.Text()
	return secret, r.changePlugin(ctx, "install", id, func(state *shared) error {
		if b, builtin := r.builtins[id]; builtin && !b.Shipped {
			return turn.Refuse(turn.CodeConflict, "id", "the id %q is reserved for a built-in plugin", id)
		}
		hash := sha256.Sum256([]byte(secret))
		state.Plugins[id] = plugin{Secret: hash[:], Disabled: state.Plugins[id].Disabled}
		return nil
	})
}

// Enable lets a plugin serve, or stops that. Its slot stays as it is.
func (r *Registry) Enable(ctx context.Context, id string, enabled bool) error {
	verb := map[bool]string{true: "enable", false: "disable"}[enabled]
	return r.changePlugin(ctx, verb, id, func(state *shared) error {
		if err := r.checkRemovable(id); err != nil {
			return err
		}
		p := state.Plugins[id]
		if p.Disabled = !enabled; enabled && p.Secret == nil {
			delete(state.Plugins, id)
		} else {
			state.Plugins[id] = p
		}
		return nil
	})
}

// Uninstall gives a plugin's slots and sessions their defaults, calls drain to wait for the work
// that the plugin still has, and then revokes its password. A plugin that is built
// in or is in the config file cannot go, so it is left disabled.
func (r *Registry) Uninstall(ctx context.Context, id string, drain func()) error {
	err := r.change(ctx, "deselect "+id, func(state *shared) error {
		maps.DeleteFunc(state.Slots, func(_ engine.Slot, selected string) bool { return selected == id })
		delete(state.Grants, id)
		return r.checkRemovable(id)
	})
	if err != nil {
		return err
	}
	drain()
	defer r.cfg.Changed(id, true) // one without credentials is cut off too
	return r.changePlugin(context.WithoutCancel(ctx), "uninstall", id, func(state *shared) error {
		_, builtin := r.builtin(id)
		if delete(state.Plugins, id); builtin || slices.Contains(r.settings.Commands, id) {
			state.Plugins[id] = plugin{Disabled: true}
		}
		delete(state.Grants, id) // a session may have chosen it during the drain
		delete(r.quarantines, id)
		return nil
	})
}

func (r *Registry) changePlugin(ctx context.Context, verb, id string, edit func(*shared) error) error {
	return r.change(ctx, verb+" "+id, func(state *shared) error {
		before := len(state.Plugins)
		err := edit(state)
		if err == nil && len(state.Plugins) > max(before, maxInstalled) {
			return turn.Refuse(turn.CodeConflict, "id", "there are already %d plugins, which is the limit", maxInstalled)
		}
		return err
	})
}

func (r *Registry) checkRemovable(id string) error {
	if id == engine.LegacyID {
		return turn.Refuse(turn.CodeConflict, "id", "legacy is what every other engine falls back on, so it is always enabled")
	}
	return r.checkKnown(id)
}

func (r *Registry) checkFills(slot engine.Slot, id string) error {
	if own := r.slotOf(id); own != "" && own != slot {
		return turn.Refuse(turn.CodeInvalid, "id", "the plugin %q fills the %s slot, not the %s slot", id, own, slot)
	}
	return r.checkKnown(id)
}

func (r *Registry) checkKnown(id string) error {
	if !slices.Contains(r.ids(), id) {
		return turn.Refuse(turn.CodeNotFound, "id", "no plugin has the id %q: start it, or install it first", id)
	}
	return nil
}

// Authenticate reports whether secret is the password of an installed plugin.
func (r *Registry) Authenticate(id, secret string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	hash := sha256.Sum256([]byte(secret))
	return subtle.ConstantTimeCompare(hash[:], r.shared.Plugins[id].Secret) == 1
}

// Owned returns the ids that only their own credentials may serve.
func (r *Registry) Owned() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	ids := slices.Clone(r.settings.Commands)
	for id, p := range r.shared.Plugins {
		if p.Secret != nil {
			ids = append(ids, id)
		}
	}
	return ids
}

// Disabled reports whether an operator has disabled the plugin.
func (r *Registry) Disabled(id string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.shared.Plugins[id].Disabled
}
