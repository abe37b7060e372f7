package members

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/turnpipe/turnpipe/internal/work"
)

const (
	// Copies is how many nodes keep each stream.
	Copies = 3
	// leastQuorum is a majority of those.
	leastQuorum = Copies/2 + 1

	// A node greets the others every greetEvery, and every firstGreetEvery until one has
	// answered, so that one which must not be here leaves before it takes any part.
	greetEvery      = time.Second
	firstGreetEvery = 50 * time.Millisecond
	// answerTimeout is how long a server may take to answer before it counts as down.
	answerTimeout = 2 * time.Second

	greetSubject = "pipeline.members.greet"
)

// ErrRemoved is why a node that has been taken out of its cluster stops.
var ErrRemoved = errors.New("has been removed from its cluster")

// Config describes this node.
type Config struct {
	Name string
	// Server returns the embedded server, which may be replaced while the node runs.
	Server func() *server.Server
	// System is a connection to the server's system account.
	System *nats.Conn
	// Folder is the data folder, and Peers the setting of that name.
	Folder, Peers string
	// LogAccount has the streams whose records must not be lost.
	LogAccount string
	// Bus reaches the account of the engines' work queue.
	Bus jetstream.JetStream
	// Expel is told why this node has to stop. It may be called more than once.
	Expel  func(error)
	Logger *slog.Logger
}

// Cluster is this node's part in the membership. It is safe for concurrent use.
type Cluster struct {
	cfg Config
	// inbox gets the answers to greetings.
	inbox    string
	subs     []*nats.Subscription
	stops    []func()
	answered atomic.Bool
	quorum   atomic.Int64

	// mu guards roster, and savedSize, which is the size of the one on disk.
	mu        sync.Mutex
	roster    roster
	savedSize int

	// changing is held for each change of the membership, and guards retiring.
	changing sync.Mutex
	retiring retirement
}

// greeting is both what a node sends to all the others, and each one's answer.
type greeting struct {
	Name   string `json:"name"`
	Server string `json:"server"`
	Roster roster `json:"roster"`
	// TakenBy, in an answer, is the address of another running node with the greeter's name.
	TakenBy string `json:"takenBy,omitempty"`
}

// Join takes part in the membership until [Cluster.Close].
func Join(cfg Config) (*Cluster, error) {
	saved, err := loadRoster(cfg.Folder)
	if err != nil {
		return nil, err
	}
	c := &Cluster{cfg: cfg, inbox: cfg.System.NewInbox(), roster: saved.roster, savedSize: saved.size()}
	c.learn(roster{Names: []string{cfg.Name}})
	c.quorum.Store(leastQuorum)
	for subject, handle := range map[string]nats.MsgHandler{
		greetSubject: c.answerGreeting, c.inbox: c.hearAnswer, removeSubject: c.answerRemoval,
	} {
		sub, err := cfg.System.Subscribe(subject, func(msg *nats.Msg) { go handle(msg) })
		if err != nil {
			return nil, fmt.Errorf("listen for the cluster's members: %w", err)
		}
		c.subs = append(c.subs, sub)
	}
	c.stops = []func(){work.Start(c.keepGreeting), work.Start(c.followQuorum), work.Start(c.keepRepairing)}
	return c, nil
}

// Close ends this node's part. It stays a member.
func (c *Cluster) Close() {
	for _, sub := range c.subs {
		_ = sub.Unsubscribe() // fails only if it is gone already
	}
	for _, stop := range c.stops {
		stop()
	}
}

// Quorum is how many nodes are a majority of the members.
func (c *Cluster) Quorum() int { return int(c.quorum.Load()) }

// followQuorum raises the quorum a round late, since JetStream counts a new member before
// its gateway has been heard from.
func (c *Cluster) followQuorum(ctx context.Context) {
	before := leastQuorum
	for range work.Every(ctx, greetEvery) {
		if own, err := c.cfg.Server().Jsz(nil); err == nil && own.Meta != nil && own.Meta.Leader != "" {
			now := max(leastQuorum, own.Meta.QuorumNeeded)
			c.quorum.Store(int64(min(before, now)))
			before = now
		}
	}
}

func (c *Cluster) known() roster {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.roster
}

// learn adds to the roster, and stops this node if it is among the removed.
func (c *Cluster) learn(news roster) {
	c.mu.Lock()
	defer c.mu.Unlock()
	name := c.cfg.Name
	c.roster = c.roster.merge(news)
	// On a full disk this fails, and is tried again at the next greeting.
	if c.roster.size() > c.savedSize && (savedRoster{name, c.roster}).save(c.cfg.Folder) == nil {
		c.savedSize = c.roster.size()
	}
	if c.roster.isRemoved(peerID(name)) {
		c.cfg.Expel(removedError(name, c.cfg.Folder))
	}
}

func (c *Cluster) greeting(takenBy string) []byte {
	text, _ := json.Marshal(greeting{c.cfg.Name, c.cfg.Server().ID(), c.known(), takenBy}) // it holds only strings
	return text
}

func (c *Cluster) greet() {
	_ = c.cfg.System.PublishRequest(greetSubject, c.inbox, c.greeting("")) // another follows
}

func (c *Cluster) keepGreeting(ctx context.Context) {
	for pause := firstGreetEvery; work.Sleep(ctx, pause) == nil; {
		c.greet()
		if c.answered.Load() {
			pause = greetEvery
		}
	}
}

func (c *Cluster) answerGreeting(msg *nats.Msg) {
	var g greeting
	if json.Unmarshal(msg.Data, &g) != nil || g.Name == c.cfg.Name {
		return
	}
	c.learn(g.Roster)
	_ = msg.Respond(c.greeting(c.earlierNamesake(g))) // it will greet again
}

func (c *Cluster) hearAnswer(msg *nats.Msg) {
	var g greeting
	if json.Unmarshal(msg.Data, &g) != nil {
		return
	}
	c.answered.Store(true)
	c.learn(g.Roster)
	if g.TakenBy != "" {
		c.cfg.Expel(fmt.Errorf("another node named %s is running, at %s: stop that one first, or start this one with a new --name and an empty data folder",
			c.cfg.Name, g.TakenBy))
	}
}

// earlierNamesake returns the address of a running server that has the greeter's name and
// connected before it, or "". Raft would take the two for one voter. They refuse a route to
// each other, so only a third node can tell.
func (c *Cluster) earlierNamesake(g greeting) string {
	var first *server.RouteInfo
	for _, route := range c.routes() {
		if route.RemoteName == g.Name && (first == nil || route.Start.Before(first.Start)) {
			first = route
		}
	}
	if first == nil || first.RemoteID == g.Server {
		return ""
	}
	// The route to a machine that has lost power stays open for a while.
	if _, err := c.cfg.System.Request("$SYS.REQ.SERVER."+first.RemoteID+".IDZ", nil, answerTimeout); err != nil {
		return ""
	}
	return first.IP
}

func (c *Cluster) routes() []*server.RouteInfo {
	list, err := c.cfg.Server().Routez(nil)
	if err != nil {
		return nil // only options can be wrong, and there are none
	}
	return list.Routes
}
