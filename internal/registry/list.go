package registry

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/bus"
	"github.com/turnpipe/turnpipe/internal/turn"
)

// Status describes a plugin and how it is doing for one tenant.
type Status struct {
	engine.Info
	// Slot is empty until the plugin has registered or been selected.
	Slot     engine.Slot `json:"slot,omitempty"`
	Selected bool        `json:"selected"`
	// State is ready, quarantined, disabled or offline.
	State string `json:"state"`
	// Source is builtin, command, installed, or unmanaged for a worker that just connected.
	Source     string      `json:"source"`
	Workers    int         `json:"workers"`
	Quarantine *Quarantine `json:"quarantine,omitempty"`
	// Elsewhere holds its quarantines on other gateways, by their names.
	Elsewhere map[string]Quarantine `json:"quarantinedElsewhere,omitempty"`
	// ForOthers holds its quarantines for other tenants, on any gateway.
	ForOthers []NodeQuarantine `json:"quarantinedForOthers,omitempty"`
	// Note is anything else that keeps it from serving.
	Note string `json:"note,omitempty"`
}

// NodeQuarantine is a quarantine, with the name of its gateway if that is another.
type NodeQuarantine struct {
	Quarantine
	Node string `json:"node,omitempty"`
}

// List describes every plugin for a tenant, in the order of their ids.
func (r *Registry) List(tenant string) (list []Status) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, id := range r.ids() {
		list = append(list, r.status(id, tenant))
	}
	return list
}

// Status describes one plugin. It need not exist.
func (r *Registry) Status(id, tenant string) Status {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.status(id, tenant)
}

// Client returns a plugin that has registered, whatever its state, for checking.
func (r *Registry) Client(id string) (*bus.Client, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	client, err := r.lookup(id)
	if client == nil || errors.Is(err, bus.ErrMissing) {
		return nil, cmp.Or(r.checkKnown(id), turn.Refuse(turn.CodeConflict, "id", "the plugin %q cannot be called: %v", id, err))
	}
	return client, nil
}

func (r *Registry) ids() []string {
	ids := slices.Concat(r.cfg.Host.RemoteIDs(), r.settings.Commands)
	ids = slices.AppendSeq(slices.AppendSeq(ids, maps.Keys(r.builtins)), maps.Keys(r.shared.Plugins))
	ids = slices.AppendSeq(slices.AppendSeq(ids, maps.Values(r.shared.Slots)), maps.Keys(r.shared.Grants))
	slices.Sort(ids)
	return slices.DeleteFunc(slices.Compact(ids), func(id string) bool { return id == "" })
}

// slotOf is empty for a plugin that has not said.
func (r *Registry) slotOf(id string) engine.Slot {
	if client, _ := r.lookup(id); client != nil {
		return client.Slot()
	}
	return ""
}

func (r *Registry) status(id, tenant string) Status {
	client, err := r.lookup(id)
	s := Status{Info: engine.Info{ID: id}, State: "ready", Source: "unmanaged", Quarantine: r.quarantineOf(id, tenant, client)}
	r.addQuarantines(&s, tenant)
	if client != nil {
		s.Info, s.Slot, s.Workers = client.Info(), client.Slot(), client.Workers()
	}
	for _, slot := range []engine.Slot{engine.SlotContextEngine, engine.SlotMemory} {
		if r.selected(slot) == id {
			s.Slot, s.Selected = cmp.Or(s.Slot, slot), true
		}
	}
	switch {
	case r.shared.Plugins[id].Disabled:
		s.State = "disabled"
	case s.Quarantine != nil:
		s.State = "quarantined"
	case err != nil:
		s.State, s.Note = "offline", Brief(err)
	case s.Slot == engine.SlotContextEngine && !takesPart(client):
		s.Note = "it " + lacksSemantics
	}
	switch _, builtin := r.builtin(id); {
	case builtin:
		s.Source = "builtin"
	case slices.Contains(r.settings.Commands, id):
		s.Source = "command"
	case r.shared.Plugins[id].Secret != nil:
		s.Source = "installed"
	}
	return s
}
