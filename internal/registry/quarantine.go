package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/turnpipe/turnpipe/engine/transcript"
	"github.com/turnpipe/turnpipe/internal/bus"
)

// maxCauseBytes bounds what an engine's error can put into logs and headers.
const maxCauseBytes = 500

// Quarantine says why a plugin gets no calls.
type Quarantine struct {
	Engine string `json:"engine"`
	// Tenant is the one whose call failed, and the only one that the quarantine holds for. It is
	// nil if the plugin itself is missing or invalid, which holds for all.
	Tenant    *string   `json:"tenant,omitempty"`
	Operation string    `json:"operation"`
	Cause     string    `json:"cause"`
	Since     time.Time `json:"since"`

	// registration is the plugin's when it failed. A later one ends the quarantine.
	registration int
	source       Source
}

// Source is the session that an error may quote. The zero value is none.
type Source struct {
	Subject string
	// Base is as in the session's head, where a deletion raises it.
	Base uint64
	// Notice is when the call failed, if it was a notice. Its session may have been deleted before.
	Notice time.Time
}

// ErasedCause takes the place of an error whose session has been deleted.
const ErasedCause = "the error has been erased, with the session that it was about"

// scope is whom a plugin is quarantined for: all tenants, or one.
type scope struct {
	all    bool
	tenant string
}

var everyone = scope{all: true}

func (q *Quarantine) scope() scope {
	if q.Tenant == nil {
		return everyone
	}
	return scope{tenant: *q.Tenant}
}

func (s scope) covers(tenant string) bool { return s.all || s.tenant == tenant }

// Reason describes the quarantine to a tenant that it holds for. Sessions log it, so it has no error that may quote one.
func (q *Quarantine) Reason() string { return q.ReasonFor(Source{}) }

// ReasonFor is [Quarantine.Reason] for a session, which gets the error if it is its own.
func (q *Quarantine) ReasonFor(session Source) string {
	reason := fmt.Sprintf("the engine %s is quarantined: it failed in %s", q.Engine, q.Operation)
	if q.source != (Source{}) && q.source != session {
		return reason + ": the error is another session's, and `pipeline engines list` has it"
	}
	return reason + ": " + q.Cause
}

// EraseCauses drops the errors of the quarantines whose sessions have been deleted.
func (r *Registry) EraseCauses(isDeleted func(Source) bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, byScope := range r.quarantines {
		for whom, q := range byScope {
			if q.source != (Source{}) && isDeleted(q.source) {
				erased := *q // others read q without the lock
				erased.Cause, erased.source = ErasedCause, Source{}
				byScope[whom] = &erased
			}
		}
	}
}

// ForWhom names the quarantine's tenant, to follow a word. It is empty for all, and for the default one.
func (q *Quarantine) ForWhom() string {
	if tenant := q.scope().tenant; tenant != "" {
		return fmt.Sprintf(" for the tenant %q", tenant)
	}
	return ""
}

// Quarantine stops the calls to a plugin that has failed a tenant's call. The tenant's own input
// may be the cause, so the others' calls go on, unless the plugin has no worker left.
func (r *Registry) Quarantine(c *bus.Client, tenant, operation string, cause error, source Source) *Quarantine {
	r.mu.Lock()
	defer r.mu.Unlock()
	id, whom := c.Info().ID, scope{tenant: tenant}
	if errors.Is(cause, bus.ErrMissing) {
		whom, source = everyone, Source{}
	}
	for _, held := range []scope{everyone, whom} {
		if q := r.quarantines[id][held]; q != nil && q.registration >= c.Registration() {
			return q // other sessions' calls have failed with it
		}
	}
	q := r.quarantine(id, whom, c.Registration(), operation, cause)
	q.source = source
	return q
}

func (r *Registry) quarantine(id string, whom scope, registration int, operation string, cause error) *Quarantine {
	q := &Quarantine{Engine: id, Operation: operation, Cause: Brief(cause), Since: time.Now().UTC(), registration: registration}
	if !whom.all {
		q.Tenant = &whom.tenant
	}
	if r.quarantines[id] == nil {
		r.quarantines[id] = map[scope]*Quarantine{}
	}
	r.quarantines[id][whom] = q
	r.quarantinesTotal.WithLabelValues(id, operation, KindOf(cause)).Inc()
	r.loggerFor(whom).Error("a plugin is quarantined", "engine", id, "operation", operation, "cause", q.Cause)
	return q
}

func (r *Registry) loggerFor(whom scope) *slog.Logger {
	if whom.tenant == "" {
		return r.cfg.Logger
	}
	return r.cfg.Logger.With("tenant", whom.tenant)
}

// Quarantined returns the quarantine that a plugin is in for a tenant, or nil.
func (r *Registry) Quarantined(id, tenant string) *Quarantine {
	r.mu.Lock()
	defer r.mu.Unlock()
	client, _ := r.lookup(id)
	return r.quarantineOf(id, tenant, client)
}

// Brief returns an engine's error at a length that is fit to pass on.
func Brief(cause error) string { return transcript.Clip(cause.Error(), maxCauseBytes) }

// KindOf sorts causes into a few kinds, for a metric's label or in place of the engine's words.
func KindOf(cause error) string {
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

// quarantineOf returns the quarantine that is in force for a tenant, or nil. The caller holds mu.
func (r *Registry) quarantineOf(id, tenant string, client *bus.Client) *Quarantine {
	return cmp.Or(r.inForce(id, everyone, client), r.inForce(id, scope{tenant: tenant}, client))
}

// quarantinesOf returns all of a plugin's that are in force, oldest first. The caller holds mu.
func (r *Registry) quarantinesOf(id string) (all []Quarantine) {
	client, _ := r.lookup(id)
	for whom := range r.quarantines[id] {
		if q := r.inForce(id, whom, client); q != nil {
			all = append(all, *q)
		}
	}
	slices.SortFunc(all, oldestFirst)
	return all
}

func oldestFirst(a, b Quarantine) int { return a.Since.Compare(b.Since) }

func (r *Registry) inForce(id string, whom scope, client *bus.Client) *Quarantine {
	q := r.quarantines[id][whom]
	switch cooldown := r.settings.Cooldown; {
	case q == nil:
	case registrationOf(client) > q.registration:
		r.lift(id, whom, "it has registered anew")
	case client != nil && client.Registration() < q.registration:
		r.lift(id, whom, "the built-in plugin has its id back")
	case cooldown > 0 && time.Since(q.Since) > cooldown:
		r.lift(id, whom, "its cool-down has passed")
	default:
		return q
	}
	return nil
}

func (r *Registry) lift(id string, whom scope, why string) {
	delete(r.quarantines[id], whom)
	r.loggerFor(whom).Info("a plugin's quarantine has ended", "engine", id, "reason", why)
}

func registrationOf(c *bus.Client) int {
	if c == nil {
		return 0
	}
	return c.Registration()
}

// release asks for a plugin's quarantines to end: those that hold for a tenant, or with no tenant, all.
type release struct {
	ID     string `json:"id"`
	Tenant string `json:"tenant"`
}

// Release ends the quarantines that hold for a tenant, on every gateway. For the default tenant it
// ends every tenant's. A built-in plugin whose factory failed is made again.
func (r *Registry) Release(ctx context.Context, id, tenant string) error {
	if tenant == "" {
		r.tell(ctx, tellRelease, id)
	} else {
		r.tell(ctx, tellTenantRelease, release{id, tenant})
	}
	return r.releaseHere(ctx, release{id, tenant})
}

func (r *Registry) releaseHere(ctx context.Context, of release) error {
	r.changeMu.Lock()
	defer r.changeMu.Unlock()
	r.mu.Lock()
	err, builtin := r.checkKnown(of.ID), r.builtins[of.ID]
	for whom := range r.quarantines[of.ID] {
		if of.Tenant == "" || whom.covers(of.Tenant) {
			r.lift(of.ID, whom, "an operator released it")
		}
	}
	r.mu.Unlock()
	if err == nil && builtin.err != nil {
		return r.load(ctx, builtin.Builtin)
	}
	return err
}
