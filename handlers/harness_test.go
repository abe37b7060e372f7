package handlers_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/handlers"
	"github.com/turnpipe/turnpipe/internal/bus"
	"github.com/turnpipe/turnpipe/internal/registry"
	"github.com/turnpipe/turnpipe/internal/sessions"
	"github.com/turnpipe/turnpipe/internal/sessions/peers"
	"github.com/turnpipe/turnpipe/internal/test/testnats"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/internal/wire/chat"
	"github.com/turnpipe/turnpipe/legacy"
	"github.com/turnpipe/turnpipe/projections"
	"github.com/turnpipe/turnpipe/store"
)

var (
	quiet   = slog.New(slog.DiscardHandler)
	errLost = errors.New("the call was lost")
)

// onBothJournals runs a test in memory, and on JetStream with bbolt.
func onBothJournals(t *testing.T, test func(*testing.T, *cluster)) {
	t.Parallel()
	for name, open := range map[string]func(*testing.T) sessions.Journal{
		"memory":    func(*testing.T) sessions.Journal { return sessions.InMemory() },
		"jetstream": onJetStream,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCluster(open(t))
			t.Cleanup(c.close)
			test(t, c)
		})
	}
}

func onJetStream(t *testing.T) sessions.Journal {
	return followedOnJetStream(t, func(log *store.Log) sessions.FollowedLog { return log })
}

func followedOnJetStream(t *testing.T, followed func(*store.Log) sessions.FollowedLog) sessions.Journal {
	js, err := jetstream.New(testnats.Connect(t))
	require.NoError(t, err)
	log, err := store.Open(t.Context(), js, store.Config{})
	require.NoError(t, err)
	views, err := projections.Open(t.TempDir(), log.ID(), 0)
	require.NoError(t, err)
	ctx, stop := context.WithCancel(context.Background())
	var following sync.WaitGroup
	following.Go(func() {
		sessions.Follower{Log: followed(log), Views: views, Deleted: func(context.Context, string) {}, Logger: quiet}.Run(ctx)
	})
	t.Cleanup(func() {
		stop()
		following.Wait()
		require.NoError(t, views.Close())
	})
	return sessions.Journal{{Log: log, Views: views}}
}

// A point is where a host meets the world.
type point string

const (
	beforeAppend point = "append"
	afterAppend  point = "acknowledge"
	beforeRead   point = "read"
	beforeAsk    point = "ask"
	afterAsk     point = "answer"
	inModel      point = "model"
)

// cluster is some hosts of one journal.
type cluster struct {
	journal sessions.Journal
	engine  engine.Engine
	world   func(holder string) sessions.World
	// meet is called at each point, and may wait there, or fail it.
	meet func(h *host, at point, about string) error

	mu      sync.Mutex
	hosts   []*host
	hooks   map[string]func() error
	answers atomic.Int64
}

func newCluster(journal sessions.Journal) *cluster {
	c := &cluster{journal: journal, engine: legacy.Engine{}, world: sessions.RealWorld, hooks: map[string]func() error{}}
	c.meet = func(h *host, at point, _ string) error {
		c.mu.Lock()
		hook := c.hooks[h.Holder+string(at)]
		delete(c.hooks, h.Holder+string(at))
		c.mu.Unlock()
		if hook == nil {
			return nil
		}
		return hook()
	}
	return c
}

// host is a gateway, and its own log, peers and models.
type host struct {
	*handlers.Pipeline
	cluster   *cluster
	log       sessions.Log
	dead      atomic.Bool
	answerers map[string]peers.Answerer
}

func (c *cluster) start() *host { return c.startWith(c.journal[0].Views) }

// startLagging returns a host whose projections stand still while lag is locked.
func (c *cluster) startLagging(t *testing.T) (_ *host, lag *sync.Mutex) {
	views, lag := projections.InMemory(), &sync.Mutex{}
	var following sync.WaitGroup
	t.Cleanup(following.Wait)
	following.Go(func() {
		_ = c.journal[0].Log.FollowLazily(t.Context(), 0, func(r events.Record, _ store.Body) error {
			lag.Lock()
			defer lag.Unlock()
			return views.Apply(r)
		})
	})
	return c.startWith(views), lag
}

func (c *cluster) startWith(views *projections.DB) *host {
	c.mu.Lock()
	defer c.mu.Unlock()
	h := &host{cluster: c, log: c.journal[0].Log, answerers: map[string]peers.Answerer{}}
	h.Pipeline = handlers.New(context.Background(), handlers.Config{
		World: c.world(fmt.Sprint("host", len(c.hosts))), Journal: sessions.Journal{{Log: hostLog{h.log, h}, Views: views}},
		Peers: hostPeers{h}, Models: func(string) handlers.Models { return hostModels{h} }, Logger: quiet,
		Engines: &registry.Fixed{Engine: bus.Direct(c.engine), Legacy: bus.Direct(legacy.Engine{})},
		Settings: handlers.Settings{
			MaxWaiting: 64, CacheBytes: 1 << 20, TrimBytes: 1, CallTimeout: time.Minute, MaintainTimeout: time.Minute, CompactTimeout: time.Minute,
			LeaseTerm: 30 * time.Second, TurnIdleTimeout: 24 * time.Hour, IdleFlush: time.Second,
		},
	})
	c.hosts = append(c.hosts, h)
	return h
}

func (c *cluster) alive() (hosts []*host) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, h := range c.hosts {
		if !h.dead.Load() {
			hosts = append(hosts, h)
		}
	}
	return hosts
}

func (c *cluster) close() {
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	for _, h := range c.hosts {
		h.Close(ended)
	}
}

// once runs do the next time that the host comes to a point, which fails with its error.
func (h *host) once(at point, do func() error) {
	h.cluster.mu.Lock()
	defer h.cluster.mu.Unlock()
	h.cluster.hooks[h.Holder+string(at)] = do
}

func (h *host) pass(at point, about string) error {
	if err := h.cluster.meet(h, at, about); err != nil || !h.dead.Load() {
		return err
	}
	return errLost
}

type hostLog struct {
	sessions.Log
	host *host
}

func (l hostLog) Append(ctx context.Context, r events.Record, after uint64) (seq uint64, err error) {
	if err = l.host.pass(beforeAppend, r.Subject); err == nil {
		seq, err = l.Log.Append(ctx, r, after)
	}
	if lost := l.host.pass(afterAppend, r.Subject); lost != nil {
		return 0, lost
	}
	return seq, err
}

func (l hostLog) SubjectEnd(ctx context.Context, subject string) (uint64, error) {
	if err := l.host.pass(beforeRead, subject); err != nil {
		return 0, err
	}
	return l.Log.SubjectEnd(ctx, subject)
}

type hostPeers struct{ *host }

func (p hostPeers) find(holder string) *host {
	for _, h := range p.cluster.alive() {
		if h.Holder == holder {
			return h
		}
	}
	return nil
}

func (p hostPeers) Answer(kind string, answerer peers.Answerer) { p.answerers[kind] = answerer }
func (p hostPeers) Alive(holder string) bool                    { return p.find(holder) != nil }
func (hostPeers) Alone() bool                                   { return false }
func (hostPeers) Tell(context.Context, string, any)             {}

func (p hostPeers) Mine(string) bool {
	alive := p.cluster.alive()
	return len(alive) > 0 && alive[0] == p.host
}

func (p hostPeers) Ask(_ context.Context, holder, kind string, question, answer any) error {
	text, _ := json.Marshal(question)
	if err := p.pass(beforeAsk, gjson.GetBytes(text, "subject").Str); err != nil {
		return err
	}
	other := p.find(holder)
	if other == nil {
		return peers.ErrGone
	}
	answered, err := other.answerers[kind](text)
	if err = errors.Join(err, p.pass(afterAsk, gjson.GetBytes(text, "subject").Str)); err != nil {
		return err
	}
	text, _ = json.Marshal(answered)
	return json.Unmarshal(text, answer)
}

// hostModels answers with the question, how many messages it was sent, and a serial number.
type hostModels struct{ *host }

func (hostModels) Discover(context.Context, string) {}

func (hostModels) Learn(string, turn.Lesson) {}

func (hostModels) Describe(string) turn.Model {
	return turn.Model{Limits: turn.DefaultLimits, Capabilities: []engine.Capability{engine.CanAssemble, engine.CanCompact}}
}

func (m hostModels) Complete(_ context.Context, _ turn.Target, call wire.Call) (wire.Reply, error) {
	messages := gjson.GetBytes(call.Body, "messages").Array()
	question := messages[len(messages)-1].Get("content").Str
	if err := m.cluster.meet(m.host, inModel, question); err != nil {
		return wire.Reply{}, &wire.Failure{Kind: wire.KindCut, Message: err.Error()}
	}
	text := fmt.Sprintf("re %.100s, of %d, #%d", question, len(messages), m.cluster.answers.Add(1))
	return wire.Reply{Message: engine.NewMessage(engine.RoleAssistant, text), Envelope: "{}"}, nil
}

func named(key string) turn.Name { return turn.Name{Key: key} }

// ask sends a question, which is its own idempotency key.
func (h *host) ask(session, question string) (*handlers.Answer, error) {
	req := chat.API.Compose("m", "", 0, nil)
	req.Messages, req.Indexes = []engine.Message{engine.NewMessage(engine.RoleUser, question)}, []int{0}
	return h.Chat(context.Background(), turn.Request{Name: named(session), Chat: req, Key: question, History: turn.HistoryDelta}, handlers.Client{})
}

func (h *host) say(t *testing.T, session, question string) *handlers.Answer {
	t.Helper()
	a, err := h.ask(session, question)
	require.NoError(t, err)
	return a
}

func (h *host) commit(session, question string) (engine.CommitStatus, error) {
	return h.CommitTurn(context.Background(), turn.HostTurn{Name: named(session), Key: question, Messages: []engine.Message{
		engine.NewMessage(engine.RoleUser, question), engine.NewMessage(engine.RoleAssistant, "noted"),
	}})
}

func (h *host) transcript(t *testing.T, session string) (texts []string) {
	t.Helper()
	require.NoError(t, h.View(context.Background(), named(session), func(s *projections.Session) error {
		for _, n := range s.Path {
			texts = append(texts, n.Text())
		}
		return nil
	}))
	return texts
}

// diary is an engine that notes each turn once, and is maintained in the background.
type diary struct {
	legacy.Engine
	// during is called in each call but assemble, which fails with its error.
	during func(ctx context.Context, method, about string) error

	mu    sync.Mutex
	keys  map[string]bool
	turns map[string][]string
}

func newDiary(during func(ctx context.Context, method, about string) error) *diary {
	return &diary{during: during, keys: map[string]bool{}, turns: map[string][]string{}}
}

func (*diary) Info() engine.Info {
	return engine.Info{ID: "diary", Name: "Diary", TranscriptSemantics: engine.DurableTurns(), TurnMaintenanceMode: engine.Background}
}

func (d *diary) CommitTurn(ctx context.Context, p engine.CommitTurnParams) (engine.CommitTurnResult, error) {
	if err := d.during(ctx, "commitTurn", p.Messages[0].Text()); err != nil {
		return engine.CommitTurnResult{}, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.keys[p.AdvancementKey] {
		return engine.CommitTurnResult{Status: engine.Duplicate}, nil
	}
	d.keys[p.AdvancementKey] = true
	d.turns[p.SessionKey] = append(d.turns[p.SessionKey], p.Messages[0].Text())
	return engine.CommitTurnResult{Status: engine.Committed}, nil
}

func (d *diary) Maintain(ctx context.Context, p engine.MaintainParams) (engine.MaintainResult, error) {
	return engine.MaintainResult{}, d.during(ctx, "maintain", p.SessionKey)
}

func (d *diary) of(session string) []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.turns[session]
}
