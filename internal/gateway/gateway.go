package gateway

import (
	"context"
	"log/slog"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel/trace"

	"github.com/turnpipe/turnpipe/handlers"
	"github.com/turnpipe/turnpipe/internal/archive"
	"github.com/turnpipe/turnpipe/internal/backend"
	"github.com/turnpipe/turnpipe/internal/members"
	"github.com/turnpipe/turnpipe/internal/registry"
	"github.com/turnpipe/turnpipe/internal/resent"
	"github.com/turnpipe/turnpipe/internal/sessions/peers"
	"github.com/turnpipe/turnpipe/internal/shadow"
	"github.com/turnpipe/turnpipe/internal/share"
	"github.com/turnpipe/turnpipe/internal/usage"
	"github.com/turnpipe/turnpipe/store"
)

// Limits bound what a client may send.
type Limits struct {
	RequestBytes, JSONDepth, Messages, KeyBytes int
	// Requests, InflightBytes and InflightMemory bound all the requests in flight, their bodies, and
	// the memory that serving those takes. Tenants share each.
	Requests, InflightBytes, InflightMemory int
	// ImportBytes bounds an imported file, both as it is sent and as text.
	ImportBytes int
	// KeepAlive bounds the silence in a reply's stream.
	KeepAlive time.Duration
}

// Config holds a gateway's parts.
type Config struct {
	Pipeline *handlers.Pipeline
	Models   *backend.Router
	Usage    *usage.Meter
	Shadow   *shadow.Shadow
	Engines  *registry.Registry
	Shards   []archive.Shard
	Control  *store.Control
	Peers    *peers.Peers
	// Members is nil unless this node is one of an embedded cluster.
	Members *members.Cluster
	// Disk is this node's own copy of the log, if it has one.
	Disk archive.Disk
	// MachineMemory is how many bytes the process can have.
	MachineMemory int
	// HistoryBytes bounds the memory of the requests that are kept, so that only what is new in the next is parsed.
	HistoryBytes int
	// NodeChecks and DeploymentChecks add to the gateway's own checks of its health.
	NodeChecks       []NodeCheck
	DeploymentChecks []DeploymentCheck
	// BusAddress returns where a client that reached the gateway at that host reaches the
	// bus. It is nil on an external NATS, whose users are not the gateway's to issue.
	BusAddress func(httpHost string) string
	// BusTLS is whether the bus needs TLS.
	BusTLS bool
	// DrainTimeout is how long an uninstall waits for the plugin's leases.
	DrainTimeout time.Duration
	// Tokens, if there are any, are those of which a client must send one.
	Tokens []Token
	// Clients are tried in order, before [KnownClients].
	Clients []Client
	Runs    RunHost
	Limits  Limits
	Metrics *prometheus.Registry
	Logger  *slog.Logger
	// Tracer is nil unless traces are wanted.
	Tracer trace.Tracer
}

// Gateway is an [http.Handler].
type Gateway struct {
	Config
	limits  atomic.Pointer[Limits]
	clients atomic.Pointer[[]Client]
	// checks, searches and reruns bound those.
	checks           chan struct{}
	searches, reruns *share.Queue
	mux              *http.ServeMux
	runs             *runTable
	metrics          *metrics
	// grants is nil while no token is needed.
	grants atomic.Pointer[[]grant]
	held   heldSessions
	pools  pools
	resent *resent.Cache
	// draining ends the live tails.
	draining context.Context
	drain    context.CancelFunc
}

// handler leaves it to its caller to send its error.
type handler func(http.ResponseWriter, *http.Request) error

// methods holds a route's handlers by method.
type methods map[string]handler

// New returns a gateway.
func New(cfg Config) *Gateway {
	g := &Gateway{Config: cfg, mux: http.NewServeMux(), resent: resent.NewCache(cfg.HistoryBytes, weighPiece)}
	g.metrics = newMetrics(cfg.Metrics, g.resent.Bytes)
	g.checks, g.searches = make(chan struct{}, maxChecks), share.NewQueue(maxSearches)
	g.reruns = share.NewQueue(maxReruns)
	g.SetLimits(cfg.Limits)
	g.SetTokens(cfg.Tokens)
	g.SetClients(cfg.Clients)
	g.draining, g.drain = context.WithCancel(context.Background())
	for who, routes := range g.routes() {
		for pattern, m := range routes {
			g.route(pattern, g.admit(who, m.serve))
		}
	}
	g.answerPeers()
	g.answerUsage()
	peers.Handle(g.Peers, askShadow, g.Shadow.Page)
	g.routeRuns()
	g.routeInspector()
	g.route("/", noSuchRoute)
	return g
}

func (g *Gateway) route(pattern string, h handler) {
	g.mux.Handle(pattern, g.metrics.observe(pattern, g.traced(pattern, func(w http.ResponseWriter, r *http.Request) {
		if err := h(w, r); err != nil {
			g.sendError(w, r, err)
		}
	})))
}

func (m methods) serve(w http.ResponseWriter, r *http.Request) error {
	if strings.EqualFold(r.Header.Get("Upgrade"), "websocket") { // on this status, clients go on over HTTP
		return refuse(http.StatusUpgradeRequired, "websocket_unsupported", "Upgrade", "the gateway has no WebSockets: use POST, with stream: true")
	}
	h := m[r.Method]
	if r.Method == http.MethodHead {
		h = m[http.MethodGet]
	}
	if h == nil {
		allowed := strings.Join(slices.Sorted(maps.Keys(m)), ", ")
		w.Header().Set("Allow", allowed)
		return refuse(http.StatusMethodNotAllowed, "method_not_allowed", "", "this route takes %s, not %s", allowed, r.Method)
	}
	return h(w, r)
}

// ServeHTTP implements [http.Handler].
func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	lifted := liftPathKey(r)
	// The router would redirect to the clean path, which no longer has the session's key in it.
	if p := lifted.URL.Path; lifted != r && path.Clean(p) != strings.TrimSuffix(p, "/") {
		g.sendError(w, r, refuse(http.StatusNotFound, "not_found", "", `there is no such route: after the session key, the path has "//", "." or ".."`))
		return
	}
	g.mux.ServeHTTP(w, lifted)
}

// SetLimits changes the limits for later requests.
func (g *Gateway) SetLimits(limits Limits) { g.limits.Store(&limits) }

// Drain ends the live tails, and makes the gateway report that it is not ready.
func (g *Gateway) Drain() { g.drain() }
