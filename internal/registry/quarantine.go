package registry

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/turnpipe/turnpipe/engine/transcript"
	"github.com/turnpipe/turnpipe/internal/bus"
)

// maxCauseBytes bounds what an engine's error can put into logs and headers.
const maxCauseBytes = 500

// Quarantine says why a plugin gets no calls.
type Quarantine struct {
	Engine    string    `json:"engine"`
	Operation string    `json:"operation"`
	Cause     string    `json:"cause"`
	Since     time.Time `json:"since"`

	// registration is the plugin's when it failed. A later one ends the quarantine.
	registration int
	// tenant is set if the cause came from one tenant's call, and so may quote that.
	tenant *string
}

// Reason describes the quarantine to a tenant.
func (q *Quarantine) Reason(tenant string) string {
	reason := fmt.Sprintf("the engine %s is quarantined: it failed in %s", q.Engine, q.Operation)
	if q.tenant == nil || *q.tenant == tenant {
		reason += ": " + q.Cause
	}
	return reason
}

// Quarantine stops the calls to a plugin whose call has failed.
func (r *Registry) Quarantine(c *bus.Client, tenant, operation string, cause error) *Quarantine {
	r.mu.Lock()
	defer r.mu.Unlock()
	id := c.Info().ID
	if q, held := r.quarantines[id]; held && q.registration >= c.Registration() {
		return &q // other sessions' calls have failed with it
	}
	q := r.quarantine(id, c.Registration(), operation, cause)
	q.tenant = &tenant
	r.quarantines[id] = *q
	return q
}

func (r *Registry) quarantine(id string, registration int, operation string, cause error) *Quarantine {
	q := Quarantine{Engine: id, Operation: operation, Cause: Brief(cause), Since: time.Now().UTC(), registration: registration}
	r.quarantines[id] = q
	r.quarantinesTotal.WithLabelValues(id, operation, kindOf(cause)).Inc()
	r.cfg.Logger.Error("a plugin is quarantined", "engine", id, "operation", operation, "cause", q.Cause)
	return &q
}

// Quarantined returns the quarantine that a plugin is in, or nil.
func (r *Registry) Quarantined(id string) *Quarantine {
	r.mu.Lock()
	defer r.mu.Unlock()
	client, _ := r.lookup(id)
	return r.quarantineOf(id, client)
}

// Brief returns an engine's error at a length that is fit to pass on.
func Brief(cause error) string { return transcript.Clip(cause.Error(), maxCauseBytes) }

// kindOf sorts causes into a few kinds, for a metric's label.
func kindOf(cause error) string {
	if errors.Is(cause, bus.ErrMissing) {
		return "missing"
	}
	for prefix, kind := range map[string]string{"panic": "panic", "invalid ": "invalid", "it missed its deadline": "deadline"} {
		if strings.HasPrefix(cause.Error(), prefix) {
			return kind
		}
	}
	return "error"
}

// quarantineOf returns the quarantine that is in force, or nil. The caller holds mu.
func (r *Registry) quarantineOf(id string, client *bus.Client) *Quarantine {
	q, held := r.quarantines[id]
	switch cooldown := r.settings.Cooldown; {
	case !held:
	case registrationOf(client) > q.registration:
		r.lift(id, "it has registered anew")
	case client != nil && client.Registration() < q.registration:
		r.lift(id, "the built-in plugin has its id back")
	case cooldown > 0 && time.Since(q.Since) > cooldown:
		r.lift(id, "its cool-down has passed")
	default:
		return &q
	}
	return nil
}

func (r *Registry) lift(id, why string) {
	if _, held := r.quarantines[id]; held {
		delete(r.quarantines, id)
		r.cfg.Logger.Info("a plugin's quarantine has ended", "engine", id, "reason", why)
	}
}

func registrationOf(c *bus.Client) int {
	if c == nil {
		return 0
	}
	return c.Registration()
}

// Release ends a quarantine, on every gateway. A built-in plugin whose factory failed
// is made again.
func (r *Registry) Release(ctx context.Context, id string) error {
	r.tell(ctx, tellRelease, id)
	return r.releaseHere(ctx, id)
}

func (r *Registry) releaseHere(ctx context.Context, id string) error {
	r.changeMu.Lock()
	defer r.changeMu.Unlock()
	r.mu.Lock()
	err, builtin := r.checkKnown(id), r.builtins[id]
	r.lift(id, "an operator released it")
	r.mu.Unlock()
	if err == nil && builtin.err != nil {
		return r.load(ctx, builtin.Builtin)
	}
	return err
}
