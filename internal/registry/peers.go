package registry

import (
	"context"
	"encoding/json"
	"time"

	"github.com/turnpipe/turnpipe/internal/sessions/peers"
)

// What a gateway tells the others of, waiting up to tellTimeout for them.
const (
	tellRefresh = "refresh"
	tellRelease = "release"
	tellTimeout = 2 * time.Second
)

func (r *Registry) tell(ctx context.Context, kind, id string) {
	ctx, cancel := context.WithTimeout(ctx, tellTimeout)
	defer cancel()
	r.cfg.Peers.Tell(ctx, kind, id)
}

func (r *Registry) answerPeers() {
	for kind, do := range map[string]func(context.Context, string) error{
		tellRefresh: func(ctx context.Context, _ string) error { return r.Refresh(ctx) },
		tellRelease: r.releaseHere,
	} {
		peers.Handle(r.cfg.Peers, kind, func(id string) (bool, error) {
			ctx, cancel := context.WithTimeout(context.Background(), tellTimeout)
			defer cancel()
			return true, do(ctx, id)
		})
	}
}

// Quarantines returns this gateway's, for the member "quarantines" of its status.
func (r *Registry) Quarantines() (all []Quarantine) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for id := range r.quarantines {
		client, _ := r.lookup(id)
		if q := r.quarantineOf(id, client); q != nil {
			all = append(all, *q)
		}
	}
	return all
}

func (r *Registry) quarantinesElsewhere(id string) (byNode map[string]Quarantine) {
	for _, other := range r.cfg.Peers.Others() {
		var theirs []Quarantine
		_ = json.Unmarshal([]byte(other.Status.Get("quarantines")), &theirs) // one that is starting has none
		for _, q := range theirs {
			if q.Engine == id {
				if byNode == nil {
					byNode = map[string]Quarantine{}
				}
				byNode[other.Name] = q
			}
		}
	}
	return byNode
}
