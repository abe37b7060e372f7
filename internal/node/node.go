package node

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/nats-io/nats.go"
	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel/trace"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/tokens"
	"github.com/turnpipe/turnpipe/handlers"
	"github.com/turnpipe/turnpipe/internal/archive"
	"github.com/turnpipe/turnpipe/internal/backend"
	"github.com/turnpipe/turnpipe/internal/bus"
	"github.com/turnpipe/turnpipe/internal/gateway"
	"github.com/turnpipe/turnpipe/internal/members"
	"github.com/turnpipe/turnpipe/internal/registry"
	"github.com/turnpipe/turnpipe/internal/sessions"
	"github.com/turnpipe/turnpipe/internal/sessions/peers"
	"github.com/turnpipe/turnpipe/internal/shadow"
	"github.com/turnpipe/turnpipe/internal/usage"
	"github.com/turnpipe/turnpipe/internal/work"
	"github.com/turnpipe/turnpipe/store"
)

// Node is a gateway that is serving.
type Node struct {
	// URL is where the node's clients on this machine reach it.
	URL     string
	Models  *backend.Router
	Engines *registry.Registry

	cfg    Config
	logger *slog.Logger
	folder *folder
	// tracer is nil without a collector.
	tracer trace.Tracer
	// nats is nil with an external NATS.
	nats     *embedded
	peers    *peers.Peers
	control  *store.Control
	metrics  *prometheus.Registry
	usage    *usage.Meter
	shards   []archive.Shard
	pipeline *handlers.Pipeline
	shadow   *shadow.Shadow
	commands *commands
	workers  *bus.Host
	// members is nil outside an embedded cluster. expel ends welcome.
	members *members.Cluster
	welcome context.Context
	expel   context.CancelCauseFunc
	// account is an external NATS's, logBytes the size of an embedded one's log, and heard a [neighbours].
	account  account
	logBytes atomic.Int64
	heard    atomic.Value
	// gateway is nil until the node can serve, and starting says why.
	gateway  atomic.Pointer[gateway.Gateway]
	starting atomic.Value
	// mu guards wanted, which holds the commands of the latest configuration.
	mu     sync.Mutex
	wanted map[string]Command
	// reloaded holds the settings as text, once there has been a reload.
	reloaded atomic.Pointer[map[string]string]
	// stops undoes each step of the start, and is run in reverse.
	stops []func() error
}

// Start starts a node that has legacy and the given plugins built in. In a cluster it
// returns once that has a quorum, or ctx ends.
func Start(ctx context.Context, cfg Config, logger *slog.Logger, builtins ...registry.Builtin) (*Node, error) {
	go tokens.Text("warm") // the tokenizer takes a tenth of a second to load
	n := &Node{cfg: cfg, logger: logger, wanted: cfg.Commands, shadow: shadow.New()}
	n.shadow.Select(cfg.ShadowEngine)
	n.welcome, n.expel = context.WithCancelCause(context.Background())
	ctx, cancel := context.WithCancel(ctx)
	defer context.AfterFunc(n.welcome, cancel)()
	if err := n.start(ctx, builtins); err != nil {
		_ = n.Stop() // the first error is the one to report
		return nil, cmp.Or(context.Cause(n.welcome), err)
	}
	return n, nil
}

// BusURL is where engines reach the node.
func (n *Node) BusURL() string {
	if n.nats == nil {
		return withoutCredentials(cmp.Or(n.cfg.Cluster.NATSBusURL, n.cfg.Cluster.NATSURL))
	}
	if n.cfg.busCert != nil {
		return "tls://" + localAddress(n.nats.Addr())
	}
	return "nats://" + localAddress(n.nats.Addr())
}

// Stop lets running requests finish, up to the shutdown timeout, and closes everything.
func (n *Node) Stop() error {
	var errs []error
	for _, stop := range slices.Backward(n.stops) {
		errs = append(errs, stop())
	}
	n.stops = nil
	return errors.Join(errs...)
}

func (n *Node) onStop(stop func() error) { n.stops = append(n.stops, stop) }

// background runs do until the node stops.
func (n *Node) background(do func(context.Context)) { n.onStop(infallibly(work.Start(do))) }

func infallibly(stop func()) func() error {
	return func() error {
		stop()
		return nil
	}
}

func (n *Node) start(ctx context.Context, builtins []registry.Builtin) (err error) {
	if err := n.openBackends(); err != nil {
		return err
	}
	if err := n.startTracing(ctx); err != nil {
		return err
	}
	listener, err := listen("listen", n.cfg.Listen)
	if err != nil {
		return err
	}
	n.onStop(infallibly(func() { _ = listener.Close() })) // a server that ran has closed it
	if n.folder, err = lockFolder(n.cfg.Data); err != nil {
		return err
	}
	n.onStop(n.folder.lock.Unlock)
	n.closeFolders()
	if err := n.folder.makeRoomToStart(); err != nil {
		return err
	}
	if err := n.folder.checkKind(&n.cfg.Cluster); err != nil {
		return err
	}
	if err := n.openUsage(); err != nil {
		return err
	}
	// A single node is ready in a moment, so its first clients just wait in the backlog.
	serve := sync.OnceValue(func() func() error { return n.serve(listener) })
	if !n.cfg.Cluster.alone() {
		n.onStop(serve())
	}
	g, err := n.assemble(ctx, builtins)
	if err != nil {
		return err
	}
	n.gateway.Store(g)
	n.onStop(serve())
	return n.announce()
}

// assemble starts everything behind the gateway.
func (n *Node) assemble(ctx context.Context, builtins []registry.Builtin) (_ *gateway.Gateway, err error) {
	if !n.cfg.Cluster.external() {
		if n.nats, err = startNATS(n.cfg, n.folder, n.logger); err != nil {
			return nil, err
		}
		n.onStop(n.nats.stop)
		n.admitOwnerToBus()
	}
	if err := n.joinMembers(); err != nil {
		return nil, err
	}
	conn, err := n.connect(logAccount)
	if err != nil {
		return nil, err
	}
	holder, cluster, metrics := rand.Text()[:12], &n.cfg.Cluster, n.metrics
	if n.peers, err = peers.Join(conn, peers.Config{Holder: holder, Name: cluster.Name, Alone: cluster.alone(), Quorum: n.quorum}); err != nil {
		return nil, err
	}
	n.onStop(infallibly(n.peers.Leave))
	n.answerLoans()
	n.background(n.tendStorage)
	if err := n.openStorage(ctx, conn); err != nil {
		return nil, err
	}
	err = n.startPlugins(ctx, holder, registry.Config{Builtins: builtins, Control: n.control, Peers: n.peers, Metrics: metrics, Logger: n.logger})
	if err != nil {
		return nil, err
	}
	n.peers.Describe(n.describe)
	n.pipeline = handlers.New(context.WithoutCancel(ctx), handlers.Config{
		World: sessions.RealWorld(holder), Journal: n.follow(), Peers: n.peers, Engines: n.Engines, Models: n.modelsOf,
		Settings: n.cfg.Pipeline, DrainTimeout: n.cfg.ShutdownTimeout, Metrics: metrics, Logger: n.logger, Tracer: n.tracer,
	})
	n.onStop(infallibly(func() {
		ctx, cancel := context.WithTimeout(context.Background(), n.cfg.ShutdownTimeout)
		defer cancel()
		n.pipeline.Close(ctx)
	}))
	if err := n.persist(ctx, n.pipeline.Sweep); err != nil {
		return nil, err
	}
	n.erase()
	n.background(func(ctx context.Context) {
		n.shadow.Run(ctx, shadow.Config{Log: n.pipeline, Holder: holder, Engines: n.Engines, Logger: n.logger})
	})
	return n.newGateway(metrics), nil
}

// follow keeps the shards' projections up to date until the node stops.
func (n *Node) follow() (journal sessions.Journal) {
	for _, sh := range n.shards {
		rebuild := func(ctx context.Context) error { return sh.Rebuild(ctx, func(uint64) {}) }
		n.background(sessions.Follower{
			Log: sh.Log, Views: sh.Views, Rebuild: rebuild, Deleted: n.Engines.ForgetHere, Replaced: n.forget, Applied: n.shadow.Changed, Logger: n.logger,
		}.Run)
		journal = append(journal, sessions.Shard{Log: sh.Log, Views: sh.Views})
	}
	return journal
}

// forget has nothing to do before the first request.
func (n *Node) forget(subject string, seq uint64) {
	if g := n.gateway.Load(); g != nil {
		g.Forget(subject, seq)
	}
}

// describe gives this node's status to its peers.
func (n *Node) describe() engine.JSON {
	text, _ := json.Marshal(map[string]any{ // it holds nothing that can fail
		"quarantines": n.Engines.Quarantines(), "storage": n.describeStorage(),
	})
	status, _ := engine.ParseJSON(text)
	return status
}

func (n *Node) connect(account string) (conn *nats.Conn, err error) {
	if n.nats == nil {
		conn, err = n.connectExternal(account)
	} else {
		conn, err = n.nats.connect(account)
	}
	if err == nil {
		n.onStop(infallibly(conn.Close))
	}
	return conn, err
}
