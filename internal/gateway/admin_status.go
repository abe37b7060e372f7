package gateway

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/turnpipe/turnpipe/internal/archive"
	"github.com/turnpipe/turnpipe/internal/registry"
	"github.com/turnpipe/turnpipe/internal/sessions/peers"
	"github.com/turnpipe/turnpipe/projections"
	"github.com/turnpipe/turnpipe/store"
)

const (
	statusTimeout = 3 * time.Second
	// askApplied asks a gateway how far its projections of each shard have got.
	askApplied = "applied"
	// Projections that are more than maxLag records behind are a finding.
	maxLag = 1000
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
	// Lag is how many of the log's sequences its projections have yet to apply.
	Lag         uint64                `json:"projectionLag"`
	Quarantines []registry.Quarantine `json:"quarantines,omitempty"`
	Error       string                `json:"error,omitempty"`
}

// StreamStatus describes a stream, or says why it cannot.
type StreamStatus struct {
	store.StreamState
	Restoring bool   `json:"restoring,omitempty"`
	Error     string `json:"error,omitempty"`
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
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	var asking sync.WaitGroup
	for i, peer := range all {
		asking.Go(func() {
			applied, err := g.applied(), error(nil)
			if i > 0 {
				applied = nil
				err = g.Peers.Ask(ctx, peer.Holder, askApplied, struct{}{}, &applied)
			}
			node := NodeStatus{Name: peer.Name, Started: peer.Started, Error: errorText(err)}
			_ = json.Unmarshal([]byte(peer.Status.Get("quarantines")), &node.Quarantines) // one that is starting has none
			for shard, seq := range applied[:min(len(applied), len(g.Shards))] {
				node.Lag += max(s.Streams[shard].Last, seq) - seq
			}
			s.Nodes[i] = node
		})
	}
	asking.Wait()
	return s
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

func (g *Gateway) showStatus(w http.ResponseWriter, r *http.Request) error {
	return sendJSON(w, g.status(r.Context()))
}

// Diagnosis is the status, with what is wrong in it and beyond it.
type Diagnosis struct {
	archive.Findings
	Status Status `json:"status"`
}

func (d *Diagnosis) find(kind, remedy, format string, args ...any) {
	d.Add(archive.Finding{Kind: kind, Problem: fmt.Sprintf(format, args...), Remedy: remedy})
}

func (g *Gateway) doctor(w http.ResponseWriter, r *http.Request) error {
	d := &Diagnosis{archive.NoFindings(), g.status(r.Context())}
	if g.Peers.Connected() {
		d.examineStreams()
	} else {
		d.find("quorum", "Start the server at nats-url, or mend the way to it. The gateway reconnects by itself.", "this gateway has no connection to NATS, so it serves no session")
	}
	d.examineNodes()
	ctx, cancel := context.WithTimeout(r.Context(), statusTimeout)
	defer cancel()
	if warning := g.SyncWarning(ctx); warning != "" {
		d.find("sync", "Have every NATS server sync each write, unless a power cut may cost acknowledged turns.", "%s", warning)
	}
	for _, sh := range g.Shards {
		err := sh.Views.EachHead(func(head projections.Head) error {
			if head.Damage != "" {
				d.Add(archive.Damaged(head, head.Err().Error()))
			}
			return r.Context().Err()
		})
		if err != nil {
			d.find("projections_damaged", "Check the disk, and run `pipeline rebuild` against this gateway.", "the projections cannot be read: %v", err)
		}
	}
	return sendJSON(w, d)
}

func (d *Diagnosis) examineStreams() {
	if !d.Status.Quorum {
		d.find("quorum", "Start the nodes that are down, or mend the network between them.", "this node has no quorum, so it serves no session")
		return // which is why no stream answers
	}
	for _, s := range d.Status.Streams {
		if s.Error != "" {
			d.find("stream", "An election takes seconds. If this lasts, read the NATS servers' logs.", "%s", s.Error)
		}
		if len(s.Behind) > 0 {
			d.find("replica", "Start that node or let it catch up, and stop no other meanwhile.", "the stream %s is offline or behind on %s", s.Name, strings.Join(s.Behind, ", "))
		}
		if s.Restoring {
			d.find("restore", "Wait for it, or if it was interrupted, run `pipeline restore` again with the same file.", "a restore into the stream %s is not finished", s.Name)
		}
	}
}

func (d *Diagnosis) examineNodes() {
	for _, n := range d.Status.Nodes {
		if n.Error != "" {
			d.find("node", "Unless it is just starting, read its log and restart it.", "the gateway %s does not answer: %s", n.Name, n.Error)
		}
		if n.Lag > maxLag {
			d.find("lag", "Wait if it has just started. Otherwise read its log, and check its disk and load.", "the projections of %s are %d records behind", n.Name, n.Lag)
		}
		for _, q := range n.Quarantines {
			d.find("quarantine", fmt.Sprintf("Mend the engine, and run `pipeline engines release %s`.", q.Engine),
				"on %s, the engine %s is quarantined: it failed in %s: %s", n.Name, q.Engine, q.Operation, q.Cause)
		}
	}
}
