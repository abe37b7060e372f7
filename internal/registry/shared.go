package registry

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/store"
)

const (
	// sharedVersion is the version of the control log's records.
	sharedVersion = 1
	maxConflicts  = 16
)

// shared is a record of the control log: a change, and the state after it.
type shared struct {
	Version int       `json:"v"`
	Change  string    `json:"change"`
	Time    time.Time `json:"time"`

	Plugins map[string]plugin      `json:"plugins"`
	Slots   map[engine.Slot]string `json:"slots"`
	// Grants holds a random name for each engine that sessions may have as their own.
	Grants map[string]string `json:"grants,omitempty"`
	// Configured holds the slots of the last configuration that was applied, and
	// Generation is that one's.
	Configured map[engine.Slot]string `json:"configured"`
	Generation int                    `json:"generation"`
}

// plugin is what operators have said of a plugin.
type plugin struct {
	// Secret is the SHA-256 of an installed plugin's bus password.
	Secret   []byte `json:"secret,omitempty"`
	Disabled bool   `json:"disabled,omitempty"`
}

// errUnchanged is for an edit to return when there is nothing to write.
var errUnchanged = errors.New("nothing has changed")

// change applies edit to the latest shared state. Edit is called with mu held.
func (r *Registry) change(ctx context.Context, what string, edit func(*shared) error) error {
	err := r.changeHere(ctx, what, edit)
	if err == nil {
		r.tell(ctx, tellRefresh, "")
	}
	return err
}

// Refresh takes up what other gateways have changed. They say when they have, so
// this is for when that was lost.
func (r *Registry) Refresh(ctx context.Context) error {
	return r.changeHere(ctx, "", func(*shared) error { return errUnchanged })
}

func (r *Registry) changeHere(ctx context.Context, what string, edit func(*shared) error) error {
	r.changeMu.Lock()
	defer r.changeMu.Unlock()
	for range maxConflicts {
		state, seq, err := r.readShared(ctx)
		if err != nil {
			return err
		}
		r.mu.Lock()
		err = edit(&state)
		r.mu.Unlock()
		if err == nil {
			state.Version, state.Change, state.Time = sharedVersion, what, time.Now().UTC()
			record, _ := json.Marshal(state) // it holds nothing that can fail
			if _, err = r.cfg.Control.Append(ctx, record, seq); errors.Is(err, store.ErrConflict) {
				continue
			}
		}
		if err != nil && !errors.Is(err, errUnchanged) {
			return err
		}
		r.adopt(state)
		return nil
	}
	return errors.New("other gateways keep changing the plugins: try again")
}

// adopt puts a state in force, and reports each plugin that it changes.
func (r *Registry) adopt(state shared) {
	r.mu.Lock()
	old := r.shared
	if r.shared = state; r.changed.IsZero() || !old.Time.Equal(state.Time) {
		r.changed = time.Now()
	}
	r.mu.Unlock()
	if old.Plugins == nil { // the start
		return
	}
	ids := slices.AppendSeq(slices.Collect(maps.Keys(old.Plugins)), maps.Keys(state.Plugins))
	slices.Sort(ids)
	for _, id := range slices.Compact(ids) {
		before, after := old.Plugins[id], state.Plugins[id]
		if credentials := !bytes.Equal(before.Secret, after.Secret); credentials || before.Disabled != after.Disabled {
			r.cfg.Changed(id, credentials)
		}
	}
}

func (r *Registry) readShared(ctx context.Context) (state shared, seq uint64, err error) {
	state = shared{Plugins: map[string]plugin{}, Slots: map[engine.Slot]string{}, Configured: map[engine.Slot]string{}, Grants: map[string]string{}}
	record, seq, err := r.cfg.Control.Last(ctx)
	if err != nil || seq == 0 {
		return state, seq, err
	}
	if err := json.Unmarshal(record, &state); err != nil {
		return state, seq, fmt.Errorf("the control log's last record is unreadable: %w", err)
	}
	if state.Version > sharedVersion {
		return state, seq, fmt.Errorf("the control log has format version %d, and this release reads up to %d", state.Version, sharedVersion)
	}
	return state, seq, nil
}

// Configure applies a configuration. A slot takes its value only if that differs
// from the last configuration's, so that a restart undoes no selection, and only if
// the configuration is not older, so that a rolling release cannot flip it back.
func (r *Registry) Configure(ctx context.Context, settings Settings) error {
	slots := map[engine.Slot]string{engine.SlotContextEngine: settings.Engine, engine.SlotMemory: settings.Memory}
	if settings.Engine == engine.LegacyID {
		slots[engine.SlotContextEngine] = ""
	}
	err := r.change(ctx, "configure", func(state *shared) error {
		if settings.Generation < state.Generation {
			r.cfg.Logger.Warn("the slots stay as a newer configuration set them", "generation", settings.Generation, "newest", state.Generation)
			return errUnchanged
		}
		changed := settings.Generation > state.Generation
		state.Generation = settings.Generation
		for slot, id := range slots {
			if state.Configured[slot] != id {
				state.Configured[slot], state.Slots[slot], changed = id, id, true
			}
		}
		if !changed {
			return errUnchanged
		}
		return nil
	})
	if err == nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.settings = settings
	}
	return err
}
