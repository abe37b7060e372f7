package bus

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/bus/protocol"
)

const (
	maxPlugins = 256
	maxWorkers = 1024
)

// hear takes a heartbeat, and returns why its worker is refused.
func (r *roster) hear(id string, text []byte) error {
	switch {
	case len(text) > protocol.MaxHeartbeatBytes:
		return fmt.Errorf("a heartbeat may have at most %d bytes", protocol.MaxHeartbeatBytes)
	case id == engine.LegacyID || slices.Contains(r.host.cfg.Reserved, id):
		return fmt.Errorf("the id %q is reserved for a built-in plugin", id)
	case gjson.GetBytes(text, "worker").Str == "" || gjson.GetBytes(text, "info.id").Str != id:
		// Anyone can have a reply sent here, so what is not plainly the plugin's changes nothing.
		return errors.New(`a heartbeat needs a "worker", and an "info.id" that is the end of its subject`)
	}
	beat := protocol.Heartbeat{Declaration: protocol.Declaration{Slot: engine.SlotContextEngine}}
	err := json.Unmarshal(text, &beat)
	beat.Info.ID = id // of two members with that name, the decoder takes the other
	var problem error
	err = cmp.Or(err, protocol.OneOf("state", beat.State, "", protocol.StateDraining, protocol.StateGone))
	switch {
	case err != nil:
		problem = fmt.Errorf("invalid registration: %w", err)
	case r.refresh(id, &beat):
		return nil
	case beat.Version != protocol.ProtocolVersion:
		problem = fmt.Errorf("the worker speaks protocol version %d, and this host speaks %d", beat.Version, protocol.ProtocolVersion)
	case beat.Error != "":
		problem = fmt.Errorf("it could not be created: %s", beat.Error)
	default:
		problem = beat.Validate()
	}
	if err := protocol.CheckID(id); err != nil {
		return err
	}
	if err := r.makeRoom(id, &beat); err != nil {
		return err
	}
	if problem == nil {
		ctx, cancel := context.WithTimeout(context.Background(), openTimeout)
		defer cancel()
		if err := r.host.openQueue(ctx, id, beat.Methods); err != nil {
			r.host.cfg.Logger.Warn("could not open a plugin's queue", "plugin", id, "error", err)
			return ErrBus
		}
	}
	r.register(id, &beat, problem)
	return problem
}

// refresh reports whether the heartbeat needs nothing more: its worker is known, or leaving.
func (r *roster) refresh(id string, beat *protocol.Heartbeat) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	p := r.plugins[id]
	if p == nil || p.workers[beat.Worker] == nil {
		return beat.State != ""
	}
	*p.workers[beat.Worker] = presence{draining: beat.State != "", heard: time.Now()}
	if beat.State == protocol.StateGone {
		p.drop(beat.Worker)
	}
	r.notify()
	return true
}

// makeRoom refuses a worker of another plugin than the one that has the id.
func (r *roster) makeRoom(id string, beat *protocol.Heartbeat) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	p := r.plugins[id]
	if p == nil && len(r.plugins) >= maxPlugins {
		maps.DeleteFunc(r.plugins, func(_ string, p *remote) bool { return len(p.workers) == 0 })
	}
	switch {
	case p == nil && len(r.plugins) >= maxPlugins:
		return fmt.Errorf("the host already has the limit of %d plugins", maxPlugins)
	case p == nil || len(p.workers) == 0:
		return nil
	case len(p.workers) >= maxWorkers:
		return fmt.Errorf("the plugin already has the limit of %d workers", maxWorkers)
	case p.client.Info().Name != beat.Info.Name || p.client.Slot() != beat.Slot:
		return fmt.Errorf("the id %q belongs to the running plugin %q", id, p.client.Info().Name)
	}
	return nil
}

func (r *roster) register(id string, beat *protocol.Heartbeat, problem error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	p := r.plugins[id]
	switch {
	case p == nil || len(p.workers) == 0:
		p = &remote{workers: map[string]*presence{}, gone: make(chan struct{})}
	case problem != nil:
		return // one bad worker does not displace good ones
	}
	r.registrations++
	r.plugins[id] = p
	p.client = &Client{declared: beat.Declaration, host: r.host, queue: id, remote: p, registration: r.registrations, problem: problem}
	if problem == nil {
		p.workers[beat.Worker] = &presence{heard: time.Now()}
		r.host.cfg.Logger.Info("a worker has registered", "plugin", id, "version", beat.Info.Version, "workers", len(p.workers))
	}
	r.notify()
}
