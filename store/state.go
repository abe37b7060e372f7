package store

import (
	"context"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// A busy replica is always a little behind, so it is named only past these.
const (
	maxSilence = 5 * time.Second
	maxLag     = 1000
)

// StreamState describes a stream, as its leader sees it.
type StreamState struct {
	Name string `json:"name"`
	// Leader is empty outside a cluster. Behind names the replicas that are offline or
	// catching up.
	Leader   string   `json:"leader,omitempty"`
	Replicas int      `json:"replicas"`
	Behind   []string `json:"behind,omitempty"`
	// Missing is how many of the replicas have no node, since one has been removed.
	Missing int    `json:"missing,omitempty"`
	Records uint64 `json:"records"`
	Bytes   uint64 `json:"bytes"`
	// Last is the last sequence given out, whether or not its record is still there.
	Last uint64 `json:"lastSequence"`
}

// State describes the log's stream. The name is set even with an error.
func (l *Log) State(ctx context.Context) (StreamState, error) {
	return stateOf(ctx, l.js, l.cfg, l.name)
}

// BodiesState describes the stream of large bodies, which all shards share.
func (l *Log) BodiesState(ctx context.Context) (StreamState, error) {
	return stateOf(ctx, l.js, l.cfg, "OBJ_"+bodyBucket)
}

// State describes the control log's stream.
func (c *Control) State(ctx context.Context) (StreamState, error) {
	return stateOf(ctx, c.js, c.cfg, controlStream)
}

// stateOf takes a handle of its own, because asking through a shared one writes to it.
func stateOf(ctx context.Context, js jetstream.JetStream, cfg Config, name string) (StreamState, error) {
	stream, err := retry(ctx, cfg, func(ctx context.Context) (jetstream.Stream, error) { return js.Stream(ctx, name) })
	if err != nil {
		return StreamState{Name: name}, fmt.Errorf("describe the stream %s: %w", name, err)
	}
	info := stream.CachedInfo()
	state := StreamState{Name: name, Replicas: info.Config.Replicas, Records: info.State.Msgs, Bytes: info.State.Bytes, Last: info.State.LastSeq}
	if info.Cluster != nil && info.Cluster.Name != "" {
		state.Leader, state.Missing = info.Cluster.Leader, max(0, state.Replicas-1-len(info.Cluster.Replicas))
		for _, replica := range info.Cluster.Replicas {
			if replica.Offline || replica.Active > maxSilence || !replica.Current && (replica.Active == 0 || replica.Lag > maxLag) {
				state.Behind = append(state.Behind, replica.Name)
			}
		}
	}
	return state, nil
}
