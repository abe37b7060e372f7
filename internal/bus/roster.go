package bus

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/turnpipe/turnpipe/internal/bus/protocol"
	"github.com/turnpipe/turnpipe/internal/work"
)

const (
	// The host sends itself an echo every echoEvery, along the heartbeats' way. A
	// worker is gone when missedEchoes have come back since its last heartbeat. While
	// the bus is in trouble none come back, so nobody is blamed for that.
	echoEvery    = protocol.HeartbeatEvery / 2
	missedEchoes = 6
	// rollCallWait is how long a worker gets to answer a roll call.
	rollCallWait = time.Second
	openTimeout  = 10 * time.Second
)

// roster knows the remote plugins, and which of their workers are alive.
type roster struct {
	host *Host
	sub  *nats.Subscription

	mu      sync.Mutex
	plugins map[string]*remote
	// registrations counts the workers that have joined, of any plugin.
	registrations int
	// changed is closed, and replaced, at each heartbeat.
	changed chan struct{}
	// aged is when an echo last counted.
	aged time.Time
}

type remote struct {
	// client is replaced at each registration.
	client  *Client
	workers map[string]*presence
	// gone is closed when the last of those workers goes.
	gone chan struct{}
}

type presence struct {
	draining bool
	echoes   int
	heard    time.Time
}

func startRoster(h *Host) (r *roster, err error) {
	r = &roster{host: h, plugins: map[string]*remote{}, changed: make(chan struct{})}
	if r.sub, err = h.conn.Subscribe(protocol.WorkerSubject("*"), r.receive); err != nil {
		return nil, err
	}
	go func() {
		for work.Sleep(h.open, echoEvery) == nil {
			if h.conn.IsConnected() {
				_ = h.conn.Publish(protocol.WorkerSubject("@"+h.cfg.Name), nil)
			}
		}
	}()
	return r, h.conn.Publish(protocol.RollCallSubject, nil)
}

func (r *roster) stop() { _ = r.sub.Unsubscribe() } // fails only if it is gone already

func (r *roster) receive(msg *nats.Msg) {
	id := strings.TrimPrefix(msg.Subject, protocol.WorkerSubject(""))
	switch {
	case id == "@"+r.host.cfg.Name:
		r.age()
	case strings.HasPrefix(id, "@"): // another host's echo
	default:
		err := r.hear(id, msg.Data)
		if !errors.Is(err, ErrBus) { // the worker's next heartbeat tries again
			r.host.respond(msg, protocol.Welcome{Time: time.Now().UnixMilli()}, err)
		}
	}
}

func (r *roster) age() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.aged) < echoEvery/2 {
		return // echoes that a stalled bus held back come at once, and may overtake the heartbeats
	}
	r.aged = time.Now()
	for _, p := range r.plugins {
		for name, w := range p.workers {
			w.echoes++
			if w.echoes >= missedEchoes {
				p.drop(name)
			}
		}
	}
}

func (p *remote) drop(worker string) {
	if _, present := p.workers[worker]; present {
		delete(p.workers, worker)
		if len(p.workers) == 0 {
			close(p.gone)
		}
	}
}

// notify wakes those who wait for a heartbeat. The caller holds mu.
func (r *roster) notify() {
	close(r.changed)
	r.changed = make(chan struct{})
}

// await returns once done, which is called with mu held, is true, or ctx ends.
func (r *roster) await(ctx context.Context, done func() bool) {
	for ctx.Err() == nil {
		r.mu.Lock()
		finished, changed := done(), r.changed
		r.mu.Unlock()
		if finished {
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// rollCall drops the plugin's workers that do not answer at once, and reports whether
// it has lost any since it had these. The bus must be known to work.
func (r *roster) rollCall(ctx context.Context, p *remote, had []string) (lost bool) {
	start := time.Now()
	silent := func(name string) bool { return p.workers[name] != nil && p.workers[name].heard.Before(start) }
	waiting, cancel := context.WithTimeout(ctx, rollCallWait)
	defer cancel()
	_ = r.host.conn.Publish(protocol.RollCallSubject, nil) // if it is lost, heartbeats come anyway
	r.await(waiting, func() bool { return !slices.ContainsFunc(had, silent) })
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, name := range had {
		if silent(name) && ctx.Err() == nil {
			p.drop(name)
		}
		lost = lost || p.workers[name] == nil
	}
	return lost
}

// queues returns the methods of each plugin that has workers, by id.
func (r *roster) queues() map[string][]protocol.Method {
	r.mu.Lock()
	defer r.mu.Unlock()
	queues := map[string][]protocol.Method{}
	for id, p := range r.plugins {
		if len(p.workers) > 0 {
			queues[id] = p.client.declared.Methods
		}
	}
	return queues
}

// workers returns the names of a plugin's workers, and how many of them take calls.
func (r *roster) workers(p *remote) (names []string, ready int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for name, w := range p.workers {
		names = append(names, name)
		if !w.draining {
			ready++
		}
	}
	return names, ready
}

// Remote returns the plugin that last registered under id, or nil.
func (h *Host) Remote(id string) *Client {
	h.roster.mu.Lock()
	defer h.roster.mu.Unlock()
	return cmp.Or(h.roster.plugins[id], &remote{}).client
}

// Forget drops a plugin whose workers have been cut off, without waiting for their
// silence to show. One that can still reach the bus registers again.
func (h *Host) Forget(id string) {
	h.roster.mu.Lock()
	defer h.roster.mu.Unlock()
	if p := h.roster.plugins[id]; p != nil {
		for name := range p.workers {
			p.drop(name)
		}
		delete(h.roster.plugins, id)
	}
}

// AwaitRemote returns once a plugin has registered under id, or ctx ends.
func (h *Host) AwaitRemote(ctx context.Context, id string) {
	h.roster.await(ctx, func() bool { return h.roster.plugins[id] != nil })
}

// RemoteIDs returns the ids that [Host.Remote] knows.
func (h *Host) RemoteIDs() []string {
	h.roster.mu.Lock()
	defer h.roster.mu.Unlock()
	return slices.Sorted(maps.Keys(h.roster.plugins))
}
