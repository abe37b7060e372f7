package registry

import (
	"context"
	"errors"
	"sync"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/bus"
)

// Fixed serves one context engine and no memory, with no bus.
type Fixed struct {
	Engine *bus.Client
	// Legacy, if set, stands in for an engine that has failed.
	Legacy *bus.Client

	mu         sync.Mutex
	quarantine *Quarantine
}

// EngineOf returns the engine's id, whatever a session has chosen.
func (f *Fixed) EngineOf(events.OwnEngine) (id string, isOwn bool) { return f.Engine.Info().ID, false }

// Disabled is never true.
func (*Fixed) Disabled(string) bool { return false }

// HasMemory is false.
func (*Fixed) HasMemory() bool { return false }

// Memory returns nil.
func (*Fixed) Memory(context.Context, string) *bus.Client { return nil }

// Resolve picks the engine, unless it is quarantined.
func (f *Fixed) Resolve(_ context.Context, tenant string, _ events.OwnEngine, _ string) (Choice, error) {
	choice := Choice{Client: f.Engine, Owed: f.Engine.Info().ID}
	if q := f.Quarantined(choice.Owed, tenant); q != nil {
		return f.StandIn(choice, q.Reason(), true)
	}
	return choice, nil
}

// Ready is true of the engine, unless it is quarantined.
func (f *Fixed) Ready(id, tenant string) (Choice, bool) {
	return Choice{Client: f.Engine, Owed: id}, id == f.Engine.Info().ID && f.Quarantined(id, tenant) == nil
}

// StandIn fails if there is no Legacy.
func (f *Fixed) StandIn(failed Choice, reason string, _ bool) (Choice, error) {
	if f.Legacy == nil {
		return failed, errors.New(reason)
	}
	return Choice{Client: f.Legacy, Owed: failed.Owed, Degraded: reason}, nil
}

// Quarantine lasts for ever, and holds for every tenant.
func (f *Fixed) Quarantine(c *bus.Client, _, operation string, cause error, _ Source) *Quarantine {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.quarantine == nil {
		f.quarantine = &Quarantine{Engine: c.Info().ID, Operation: operation, Cause: Brief(cause)}
	}
	return f.quarantine
}

// EraseCauses does nothing, since its host does not outlast a rerun or a test.
func (f *Fixed) EraseCauses(func(Source) bool) {}

// Quarantined returns the engine's quarantine, or nil.
func (f *Fixed) Quarantined(id, _ string) *Quarantine {
	f.mu.Lock()
	defer f.mu.Unlock()
	if id != f.Engine.Info().ID {
		return nil
	}
	return f.quarantine
}
