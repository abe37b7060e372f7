package gateway

import (
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/turnpipe/turnpipe/internal/sessions"
	"github.com/turnpipe/turnpipe/projections"
)

// Tenant describes one that has a session or a token.
type Tenant struct {
	Name string `json:"name"`
	// Current marks the one that the request acts in.
	Current  bool      `json:"current,omitempty"`
	Sessions int       `json:"sessions"`
	ActiveAt time.Time `json:"activeAt,omitzero"`
}

// listTenants reads this node's projections as they are, so it answers without a quorum too.
func (g *Gateway) listTenants(w http.ResponseWriter, r *http.Request) error {
	tenants := map[string]Tenant{}
	if grants := g.grants.Load(); grants != nil {
		for _, token := range *grants {
			tenants[token.tenant] = Tenant{}
		}
	}
	tenants[callerOf(r).tenant] = Tenant{Current: true}
	for _, sh := range g.Shards {
		err := sh.Views.EachHead(func(head projections.Head) error {
			if head.Exists() {
				t := tenants[head.Tenant]
				t.Sessions++
				if head.Listing.Active.After(t.ActiveAt) {
					t.ActiveAt = head.Listing.Active
				}
				tenants[head.Tenant] = t
			}
			return r.Context().Err()
		})
		if err != nil {
			return sessions.Unavailable(err)
		}
	}
	page := newPage[Tenant]()
	for _, name := range slices.Sorted(maps.Keys(tenants)) {
		t := tenants[name]
		t.Name = name
		page.Data = append(page.Data, t)
	}
	return sendJSON(w, page)
}
