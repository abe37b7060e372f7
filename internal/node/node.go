// Package node is one running gateway: its configuration, its embedded NATS, and
// the wiring of all the other packages.
package node

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/turnpipe/turnpipe/engine/tokens"
	"github.com/turnpipe/turnpipe/handlers"
	"github.com/turnpipe/turnpipe/internal/gateway"
	"github.com/turnpipe/turnpipe/internal/provider"
	"github.com/turnpipe/turnpipe/internal/registry"
	"github.com/turnpipe/turnpipe/projections"
	"github.com/turnpipe/turnpipe/store"
)

const (
	headerTimeout  = 30 * time.Second
	idleTimeout    = 5 * time.Minute
	maxHeaderBytes = 256 << 10
)

// Node is a gateway that is serving.
type Node struct {
	// URL is where the node's clients on this machine reach it.
	URL string
	// Model is the upstream.
	Model   *provider.Client
	Engines *registry.Registry

	cfg      Config
	logger   *slog.Logger
	folder   *folder
	nats     *embedded
	pipeline *handlers.Pipeline
	gateway  *gateway.Gateway
	commands *commands
	// mu guards wanted, which holds the commands of the latest configuration.
	mu     sync.Mutex
	wanted map[string]Command
	// stops undoes each step of the start, and is run in reverse.
	stops []func() error
}

// Start starts a node that has legacy and the given plugins built in.
func Start(ctx context.Context, cfg Config, logger *slog.Logger, builtins ...registry.Builtin) (*Node, error) {
	go tokens.Text("warm") // the tokenizer takes a tenth of a second to load
	n := &Node{cfg: cfg, logger: logger, wanted: cfg.Commands}
	if err := n.start(ctx, builtins); err != nil {
		_ = n.Stop() // the first error is the one to report
		return nil, err
	}
	return n, nil
}

// BusURL is where engines reach the node.
func (n *Node) BusURL() string { return "nats://" + localAddress(n.nats.Addr()) }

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

func infallibly(stop func()) func() error {
	return func() error {
		stop()
		return nil
	}
}

func (n *Node) start(ctx context.Context, builtins []registry.Builtin) (err error) {
	if n.Model, err = provider.New(n.cfg.Upstream); err != nil {
		return err
	}
	n.onStop(infallibly(n.Model.Close))
	listener, err := listen("listen", n.cfg.Listen)
	if err != nil {
		return err
	}
	n.onStop(infallibly(func() { _ = listener.Close() })) // a server that ran has closed it
	if n.folder, err = lockFolder(n.cfg.Data); err != nil {
		return err
	}
	n.onStop(n.folder.lock.Unlock)
	if err := n.folder.room(1); err != nil {
		return err
	}
	if n.nats, err = startNATS(n.cfg, n.folder, n.logger); err != nil {
		return err
	}
	n.onStop(n.nats.stop)

	metrics := prometheus.NewRegistry()
	cfg := handlers.Config{Holder: rand.Text()[:12], Model: n.Model, Settings: n.cfg.Pipeline, Logger: n.logger}
	plugins := registry.Config{Builtins: builtins, Metrics: metrics, Logger: n.logger}
	if cfg.Log, cfg.Views, plugins.Control, err = n.openStorage(ctx); err != nil {
		return err
	}
	if err := n.startPlugins(ctx, cfg.Holder, plugins); err != nil {
		return err
	}
	cfg.Engines = n.Engines
	if n.pipeline, err = handlers.Start(ctx, cfg); err != nil {
		return err
	}
	n.onStop(infallibly(func() {
		ctx, cancel := context.WithTimeout(context.Background(), n.cfg.ShutdownTimeout)
		defer cancel()
		n.pipeline.Close(ctx)
	}))
	n.gateway = gateway.New(gateway.Config{
		Pipeline: n.pipeline, Engines: n.Engines, BusAddress: n.busAddress, DrainTimeout: n.cfg.ShutdownTimeout,
		Model: n.Model, Token: n.cfg.Token, Limits: n.cfg.Limits, Metrics: metrics, Logger: n.logger,
	})
	n.serve(listener, n.gateway)
	return nil
}

func (n *Node) connect(account string) (*nats.Conn, error) {
	conn, err := n.nats.connect(account)
	if err == nil {
		n.onStop(infallibly(conn.Close))
	}
	return conn, err
}

func (n *Node) openStorage(ctx context.Context) (log *store.Log, views *projections.DB, control *store.Control, err error) {
	conn, err := n.connect(logAccount)
	if err != nil {
		return nil, nil, nil, err
	}
	cfg := store.Config{Room: n.folder.room}
	var end uint64
	js, err := jetstream.New(conn)
	if err == nil {
		control, err = store.OpenControl(ctx, js, cfg)
	}
	if err == nil {
		log, err = store.Open(ctx, js, cfg)
	}
	if err == nil {
		end, err = log.End(ctx)
	}
	if err == nil {
		views, err = projections.Open(filepath.Join(n.cfg.Data, "projections"), log.ID(), end)
	}
	if err == nil {
		n.onStop(views.Close)
	}
	return log, views, control, err
}

func (n *Node) serve(listener net.Listener, g *gateway.Gateway) {
	// running is read-locked by each request: closing a server does not wait for its handlers.
	var running sync.RWMutex
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !running.TryRLock() {
				panic(http.ErrAbortHandler)
			}
			defer running.RUnlock()
			g.ServeHTTP(w, r)
		}),
		ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeaderBytes,
		ErrorLog: slog.NewLogLogger(n.logger.Handler(), slog.LevelWarn),
	}
	n.URL = "http://" + localAddress(listener.Addr())
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			n.logger.Error("the gateway has stopped listening", "error", err)
		}
	}()
	n.onStop(func() error {
		g.Drain()
		ctx, cancel := context.WithTimeout(context.Background(), n.cfg.ShutdownTimeout)
		defer cancel()
		if server.Shutdown(ctx) != nil {
			n.logger.Warn("cancelled the requests that outlasted shutdown-timeout")
		}
		err := server.Close()
		running.Lock()
		return err
	})
}

// localAddress turns an address that listens everywhere into one that can be dialled.
func localAddress(addr net.Addr) string {
	if tcp := addr.(*net.TCPAddr); tcp.IP.IsUnspecified() {
		return fmt.Sprintf("127.0.0.1:%d", tcp.Port)
	}
	return addr.String()
}
