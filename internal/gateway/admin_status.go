package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/turnpipe/turnpipe/internal/archive"
	"github.com/turnpipe/turnpipe/internal/registry"
	"github.com/turnpipe/turnpipe/internal/sessions/peers"
	"github.com/turnpipe/turnpipe/store"
)

const (
	statusTimeout = 3 * time.Second
	// askApplied asks a gateway how far its projections of each shard have got.
	askApplied = "applied"
	// askFindings asks a gateway to examine itself.
	askFindings = "findings"
)

// Status describes the deployment, as one gateway sees it.
type Status struct {
	// Nodes begins with the gateway that answered.
	Nodes  []NodeStatus `json:"nodes"`
	Quorum bool         `json:"quorum"`
	// Streams begins with the log's shards.
	Streams []StreamStatus `json:"streams"`
}

// NodeStatus describes a gateway.
type NodeStatus struct {
	Name    string    `json:"name"`
	Started time.Time `json:"started"`
	// Ready is what its /readyz says.
	Ready bool `json:"ready"`
	// Lag is how many of the log's sequences its projections have yet to apply.
	Lag         uint64                `json:"projectionLag"`
	Quarantines []registry.Quarantine `json:"quarantines,omitempty"`
	Error       string                `json:"error,omitempty"`

	findings []archive.Finding
}

// StreamStatus describes a stream, or says why it cannot.
type StreamStatus struct {
	store.StreamState
	Restoring bool   `json:"restoring,omitempty"`
	Error     string `json:"error,omitempty"`
}

func (g *Gateway) answerPeers() {
	peers.Handle(g.Peers, askApplied, func(struct{}) ([]uint64, error) { return g.applied(), nil })
	peers.Handle(g.Peers, askFindings, func(struct{}) ([]archive.Finding, error) { return g.examineSelf(context.Background()), nil })
}

func (g *Gateway) applied() (seqs []uint64) {
	for _, sh := range g.Shards {
		seqs = append(seqs, sh.Views.Applied())
	}
	return seqs
}

func errorText(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

func (g *Gateway) status(ctx context.Context) Status {
	all, connected := []peers.Peer{g.Peers.Self()}, g.Peers.Connected()
	if connected {
		all = append(all, g.Peers.Others()...)
	}
	s := Status{Quorum: connected && g.Peers.CheckQuorum() == nil, Streams: g.streams(ctx), Nodes: make([]NodeStatus, len(all))}
	var asking sync.WaitGroup
	for i, peer := range all {
		asking.Go(func() { s.Nodes[i] = g.nodeStatus(ctx, peer, i == 0, s.Streams) })
	}
	asking.Wait()
	return s
}

func (g *Gateway) nodeStatus(ctx context.Context, peer peers.Peer, isSelf bool, streams []StreamStatus) NodeStatus {
	node := NodeStatus{Name: peer.Name, Started: peer.Started}
	var applied []uint64
	var err error
	if isSelf {
		applied, node.findings = g.applied(), g.examineSelf(ctx)
	} else {
		applied, node.findings, err = g.askPeer(ctx, peer)
	}
	node.Ready, node.Error = err == nil && !slices.ContainsFunc(node.findings, isUnready), errorText(err)
	_ = json.Unmarshal([]byte(peer.Status.Get("quarantines")), &node.Quarantines) // one that is starting has none
	for shard, seq := range applied[:min(len(applied), len(g.Shards))] {
		node.Lag += max(streams[shard].Last, seq) - seq
	}
	return node
}

func (g *Gateway) askPeer(ctx context.Context, peer peers.Peer) (applied []uint64, findings []archive.Finding, _ error) {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	if err := g.Peers.Ask(ctx, peer.Holder, askApplied, struct{}{}, &applied); err != nil {
		return nil, nil, err
	}
	// During a rolling upgrade, a gateway may refuse this question. Only silence is its fault.
	if err := g.Peers.Ask(ctx, peer.Holder, askFindings, struct{}{}, &findings); errors.Is(err, context.DeadlineExceeded) {
		return nil, nil, err
	}
	return applied, findings, nil
}

func (g *Gateway) streams(ctx context.Context) []StreamStatus {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	streams := make([]StreamStatus, len(g.Shards)+2)
	var asking sync.WaitGroup
	for i, sh := range g.Shards {
		asking.Go(func() {
			var note store.Note
			state, err := sh.Log.State(ctx)
			if err == nil {
				note, err = sh.Log.Note(ctx)
			}
			streams[i] = StreamStatus{state, note.Restoring, errorText(err)}
		})
	}
	for i, describe := range []func(context.Context) (store.StreamState, error){g.Shards[0].Log.BodiesState, g.Control.State} {
		asking.Go(func() {
			state, err := describe(ctx)
			streams[len(g.Shards)+i] = StreamStatus{StreamState: state, Error: errorText(err)}
		})
	}
	asking.Wait()
	return streams
}
