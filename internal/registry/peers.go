package registry

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/turnpipe/turnpipe/internal/sessions/peers"
)

// What a gateway tells the others of, waiting up to tellTimeout for them.
const (
	tellRefresh = "refresh"
	tellRelease = "release"
	// tellTenantRelease is a kind of its own, which a gateway that knows no tenants passes over.
	tellTenantRelease = "release-tenant"
	tellTimeout       = 2 * time.Second
)

func (r *Registry) tell(ctx context.Context, kind string, about any) {
	ctx, cancel := context.WithTimeout(ctx, tellTimeout)
	defer cancel()
	r.cfg.Peers.Tell(ctx, kind, about)
}

func (r *Registry) answerPeers() {
	whenTold(r, tellRefresh, func(ctx context.Context, _ string) error { return r.Refresh(ctx) })
	whenTold(r, tellRelease, func(ctx context.Context, id string) error { return r.releaseHere(ctx, release{ID: id}) })
	whenTold(r, tellTenantRelease, r.releaseHere)
}

func whenTold[T any](r *Registry, kind string, do func(context.Context, T) error) {
	peers.Handle(r.cfg.Peers, kind, func(about T) (bool, error) {
		ctx, cancel := context.WithTimeout(context.Background(), tellTimeout)
		defer cancel()
		return true, do(ctx, about)
	})
}

// Quarantines returns this gateway's, for the member "quarantines" of its status. That is one
// message, so it has those for all tenants and then the oldest of the others.
func (r *Registry) Quarantines() (all []Quarantine) {
	const most = 100
	r.mu.Lock()
	defer r.mu.Unlock()
	var ofTenants []Quarantine
	for id := range r.quarantines {
		for _, q := range r.quarantinesOf(id) {
			if q.Tenant == nil {
				all = append(all, q)
			} else {
				ofTenants = append(ofTenants, q)
			}
		}
	}
	slices.SortFunc(ofTenants, oldestFirst)
	return append(all, ofTenants[:min(most, len(ofTenants))]...)
}

// addQuarantines sorts a plugin's quarantines, here and on other gateways, by whether they hold for the tenant.
func (r *Registry) addQuarantines(s *Status, tenant string) {
	for _, q := range r.quarantinesOf(s.ID) {
		if !q.scope().covers(tenant) {
			s.ForOthers = append(s.ForOthers, NodeQuarantine{Quarantine: q})
		}
	}
	for _, other := range r.cfg.Peers.Others() {
		var theirs []Quarantine
		_ = json.Unmarshal([]byte(other.Status.Get("quarantines")), &theirs) // one that is starting has none
		for _, q := range slices.Backward(theirs) {
			switch {
			case q.Engine != s.ID:
			case !q.scope().covers(tenant):
				s.ForOthers = append(s.ForOthers, NodeQuarantine{q, other.Name})
			case s.Elsewhere == nil:
				s.Elsewhere = map[string]Quarantine{other.Name: q}
			default:
				s.Elsewhere[other.Name] = q
			}
		}
	}
}
