// Package peers lets the gateways on one log know of each other, and ask each other
// questions. Nothing that is stored depends on its answers: a wrong guess at who is
// alive costs a wait or a repeated call, and the log's own check decides the rest.
package peers

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/work"
)

const (
	beatEvery = 500 * time.Millisecond
	// A peer is gone when missedBeats of our own heartbeats have come back since its
	// last. A process that was paused has had none, so it takes nobody for dead.
	missedBeats = 10
	// A peer counts towards the quorum for quorumTerm after a heartbeat that it has
	// acknowledged was sent. That is less than it takes the others to elect a leader,
	// so a node that is cut off stops answering before its reads can be stale.
	quorumTerm = 3 * time.Second
	maxPeers   = 1024

	beatSubject = "pipeline.peers.beat"
)

// ErrNoQuorum means that this node cannot reach a majority of its cluster.
var ErrNoQuorum = errors.New("this node has no quorum")

// Config describes this gateway.
type Config struct {
	// Holder is the id of this process, and Name that of its node.
	Holder, Name string
	// Alone says that no other process can be using the log.
	Alone bool
	// Quorum returns how many nodes, this one included, the log needs, or 0.
	Quorum func() int
}

// Peer is a gateway, as of its last heartbeat.
type Peer struct {
	Holder  string    `json:"holder"`
	Name    string    `json:"name"`
	Started time.Time `json:"started"`
	// Status is whatever that gateway has given to [Peers.Describe].
	Status engine.JSON `json:"status,omitempty"`
	Gone   bool        `json:"gone,omitempty"`
}

type presence struct {
	Peer
	missed int
	// acknowledged is when the latest heartbeat that it has answered was sent.
	acknowledged time.Duration
}

// Peers is safe for concurrent use.
type Peers struct {
	cfg     Config
	conn    *nats.Conn
	started time.Time
	subs    []*nats.Subscription
	stop    func()

	mu       sync.Mutex
	others   map[string]*presence
	ownBeats int
	describe func() engine.JSON
	answers  map[string]Answerer
}

// Join starts this gateway's heartbeats.
func Join(conn *nats.Conn, cfg Config) (*Peers, error) {
	p := &Peers{
		cfg: cfg, conn: conn, started: time.Now(),
		others: map[string]*presence{}, answers: map[string]Answerer{}, describe: func() engine.JSON { return "" },
	}
	for subject, handle := range map[string]nats.MsgHandler{
		beatSubject: p.hear, p.ackSubject("*"): p.noteAck, questionSubject(cfg.Holder, "*"): p.answer,
	} {
		sub, err := conn.Subscribe(subject, handle)
		if err != nil {
			return nil, fmt.Errorf("listen for other gateways: %w", err)
		}
		p.subs = append(p.subs, sub)
	}
	p.stop = work.Start(func(ctx context.Context) {
		if cfg.Alone {
			return
		}
		for range work.Every(ctx, beatEvery) {
			p.beat(false)
		}
	})
	return p, nil
}

// Leave tells the others, so that they need not wait for this gateway's silence.
func (p *Peers) Leave() {
	p.stop()
	for _, sub := range p.subs {
		_ = sub.Unsubscribe() // fails only if it is gone already
	}
	p.beat(true)
	if p.conn.IsConnected() {
		_ = p.conn.FlushTimeout(beatEvery)
	}
}

// Describe sets the source of this gateway's [Peer.Status].
func (p *Peers) Describe(describe func() engine.JSON) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.describe = describe
}

// Self describes this gateway.
func (p *Peers) Self() Peer {
	p.mu.Lock()
	describe := p.describe
	p.mu.Unlock()
	return Peer{Holder: p.cfg.Holder, Name: p.cfg.Name, Started: p.started.UTC(), Status: describe()}
}

func (p *Peers) ackSubject(sent string) string {
	return "pipeline.peers.ack." + p.cfg.Holder + "." + sent
}

// beat sends nothing while disconnected, since buffered heartbeats would all come back at once.
func (p *Peers) beat(gone bool) {
	self := p.Self()
	self.Gone = gone
	if text, err := json.Marshal(self); err == nil && p.conn.IsConnected() {
		_ = p.conn.PublishRequest(beatSubject, p.ackSubject(strconv.FormatInt(int64(time.Since(p.started)), 10)), text)
	}
}

func (p *Peers) hear(msg *nats.Msg) {
	var peer Peer
	if json.Unmarshal(msg.Data, &peer) != nil || peer.Holder == "" {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	switch known := p.others[peer.Holder]; {
	case peer.Holder == p.cfg.Holder:
		p.ownBeats++
		maps.DeleteFunc(p.others, func(_ string, other *presence) bool {
			other.missed++
			return other.missed >= missedBeats
		})
		return
	case peer.Gone:
		delete(p.others, peer.Holder)
		return
	case known != nil:
		known.Peer, known.missed = peer, 0
	case len(p.others) < maxPeers:
		p.others[peer.Holder] = &presence{Peer: peer, acknowledged: -quorumTerm}
	}
	_ = msg.Respond([]byte(p.cfg.Holder))
}

func (p *Peers) noteAck(msg *nats.Msg) {
	sent, _ := strconv.ParseInt(msg.Subject[strings.LastIndexByte(msg.Subject, '.')+1:], 10, 64)
	p.mu.Lock()
	defer p.mu.Unlock()
	if other := p.others[string(msg.Data)]; other != nil {
		other.acknowledged = max(other.acknowledged, time.Duration(sent))
	}
}

// Alone reports whether no other process can be using the log.
func (p *Peers) Alone() bool { return p.cfg.Alone }

// Connected reports whether this gateway reaches NATS. Without that, it knows nothing of the others.
func (p *Peers) Connected() bool { return p.conn.IsConnected() }

// CheckQuorum returns an error that matches [ErrNoQuorum], or nil.
func (p *Peers) CheckQuorum() error {
	quorum := p.cfg.Quorum()
	if quorum == 0 {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	// A node that has restarted can be heard under two holders for a while.
	names := map[string]bool{p.cfg.Name: true}
	for _, other := range p.others {
		if time.Since(p.started)-other.acknowledged < quorumTerm {
			names[other.Name] = true
		}
	}
	if len(names) < quorum {
		return fmt.Errorf("%w: it is in touch with %d of the %d nodes that it needs, itself included", ErrNoQuorum, len(names), quorum)
	}
	return nil
}

// Alive reports whether a process may still be at work. Until this one has listened
// for long enough, any may.
func (p *Peers) Alive(holder string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return holder == p.cfg.Holder || p.others[holder] != nil || !p.cfg.Alone && p.ownBeats < missedBeats
}

// Mine reports whether work that is nobody's in particular falls to this gateway.
// Each key falls to one of those alive, and few move when they change.
func (p *Peers) Mine(key string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	own := events.HashStrings(key, p.cfg.Holder)
	for holder := range p.others {
		if events.HashStrings(key, holder) > own {
			return false
		}
	}
	return true
}

// Others returns the other gateways that are alive, in the order of their names.
func (p *Peers) Others() (others []Peer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, other := range p.others {
		others = append(others, other.Peer)
	}
	slices.SortFunc(others, func(a, b Peer) int { return cmp.Or(cmp.Compare(a.Name, b.Name), a.Started.Compare(b.Started)) })
	return others
}
