package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/bus"
	"github.com/turnpipe/turnpipe/internal/bus/protocol"
)

// startGrace is how long after its start, or a change to the plugins, a gateway waits
// for the selected plugin's first worker, before it calls that plugin missing.
const startGrace = 3 * time.Second

// ErrStrict is the error where legacy would have stood in, but for the strict setting.
var ErrStrict = errors.New("engine-strict is set, so legacy does not stand in")

// Choice is the engine that serves an operation.
type Choice struct {
	*bus.Client
	// Owed is the engine that is owed the operation's commits: the selected one,
	// unless that takes no part in turns.
	Owed string
	// Degraded says why legacy stands in, if it does.
	Degraded string
	// Quarantined is set if making the choice began a quarantine.
	Quarantined *Quarantine
	// Revoked says that the session's own engine has been uninstalled, so the slot's is selected.
	Revoked bool
}

// ID is the serving engine's.
func (c Choice) ID() string { return c.Info().ID }

// Resolve picks the engine for any operation: the session's own or else the slot's if it can serve, and
// otherwise legacy. An operation that continues a turn passes the engine that the
// turn began on, since a turn never goes from legacy to another, or between two others.
func (r *Registry) Resolve(ctx context.Context, tenant string, own events.OwnEngine, began string) (Choice, error) {
	selected, revoked := r.selectFor(ctx, own)
	choice, err := r.resolve(ctx, tenant, selected, began)
	choice.Revoked = revoked
	return choice, err
}

func (r *Registry) resolve(ctx context.Context, tenant, id, began string) (Choice, error) {
	if began != "" && began != engine.LegacyID {
		id = began
	}
	r.awaitStart(ctx, id)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.shared.Plugins[id].Disabled {
		return r.standIn(id, fmt.Sprintf("the engine %s is disabled", id)), nil
	}
	client, q, news := r.usable(id, tenant, engine.SlotContextEngine)
	switch {
	case q != nil:
		choice, err := r.standInForBroken(id, q.Reason())
		if news {
			choice.Quarantined = q
		}
		return choice, err
	case !takesPart(client):
		choice := r.standIn(id, fmt.Sprintf("the engine %s %s", id, lacksSemantics))
		choice.Owed = engine.LegacyID
		return choice, nil
	case began == engine.LegacyID && id != engine.LegacyID:
		return r.standIn(id, fmt.Sprintf("the turn began on legacy, and the engine %s serves the next", id)), nil
	}
	return Choice{Client: client, Owed: id}, nil
}

const lacksSemantics = "takes no part in turns: it needs commitTurn and both transcriptSemantics"

func takesPart(c *bus.Client) bool {
	return c.Info().ID == engine.LegacyID || c.Info().TranscriptSemantics == engine.DurableTurns() && c.Has(protocol.CommitTurn)
}

// StandIn returns legacy for the rest of an operation in which a call has failed.
func (r *Registry) StandIn(failed Choice, reason string, broken bool) (Choice, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !broken {
		return r.standIn(failed.ID(), reason), nil
	}
	return r.standInForBroken(failed.ID(), reason)
}

func (r *Registry) standInForBroken(id, reason string) (Choice, error) {
	if r.settings.Strict {
		return Choice{Client: r.legacy, Owed: id}, fmt.Errorf("%s (%w)", reason, ErrStrict)
	}
	return r.standIn(id, reason), nil
}

func (r *Registry) standIn(id, reason string) Choice {
	r.fallbacksTotal.WithLabelValues(id).Inc()
	return Choice{Client: r.legacy, Owed: id, Degraded: reason}
}

// usable returns a plugin's client or its quarantine, and whether that is new. A
// plugin that is wanted and cannot be called is quarantined here. The caller holds mu.
func (r *Registry) usable(id, tenant string, slot engine.Slot) (client *bus.Client, q *Quarantine, news bool) {
	client, err := r.lookup(id)
	if q := r.quarantineOf(id, tenant, client); q != nil {
		return nil, q, false
	}
	if err == nil && client.Slot() != slot {
		err = fmt.Errorf("invalid registration: it fills the %s slot", client.Slot())
	}
	if err == nil {
		return client, nil, false
	}
	return nil, r.quarantine(id, everyone, registrationOf(client), "resolve", err), true
}

func (r *Registry) awaitStart(ctx context.Context, id string) {
	r.mu.Lock()
	_, builtin := r.builtin(id)
	deadline := r.changed.Add(startGrace)
	expected := !builtin && !r.shared.Plugins[id].Disabled && time.Now().Before(deadline)
	r.mu.Unlock()
	if expected {
		ctx, cancel := context.WithDeadline(context.WithoutCancel(ctx), deadline)
		defer cancel()
		r.cfg.Host.AwaitRemote(ctx, id)
	}
}

// Selected returns the id in a slot. That is empty for a memory slot with no plugin.
func (r *Registry) Selected(slot engine.Slot) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.selected(slot)
}

func (r *Registry) selected(slot engine.Slot) string {
	if slot == engine.SlotContextEngine {
		return cmp.Or(r.shared.Slots[slot], engine.LegacyID)
	}
	return r.shared.Slots[slot]
}

// HasMemory reports whether the memory slot is filled.
func (r *Registry) HasMemory() bool { return r.Selected(engine.SlotMemory) != "" }

// Memory returns the selected memory plugin, or nil if none can serve the tenant.
func (r *Registry) Memory(ctx context.Context, tenant string) *bus.Client {
	id := r.Selected(engine.SlotMemory)
	if id == "" {
		return nil
	}
	r.awaitStart(ctx, id)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.shared.Plugins[id].Disabled {
		return nil
	}
	client, _, _ := r.usable(id, tenant, engine.SlotMemory)
	return client
}

// Ready returns an engine that is owed calls, if it can take the tenant's now. Nobody is
// waiting for those, so one that is missing is not quarantined.
func (r *Registry) Ready(id, tenant string) (choice Choice, ready bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	client, err := r.lookup(id)
	if err != nil || r.shared.Plugins[id].Disabled || r.quarantineOf(id, tenant, client) != nil || !takesPart(client) {
		return Choice{}, false
	}
	return Choice{Client: client, Owed: id}, true
}
