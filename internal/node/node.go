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

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/tokens"
	"github.com/turnpipe/turnpipe/enginebus"
	"github.com/turnpipe/turnpipe/handlers"
	"github.com/turnpipe/turnpipe/internal/gateway"
	"github.com/turnpipe/turnpipe/internal/provider"
	"github.com/turnpipe/turnpipe/legacy"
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
	Model *provider.Client

	cfg    Config
	logger *slog.Logger
	folder *folder
	nats   *embedded
	// stops undoes each step of the start, and is run in reverse.
	stops []func() error
}

// Start starts a node that has legacy and the given engines built in.
func Start(ctx context.Context, cfg Config, logger *slog.Logger, engines ...engine.Engine) (*Node, error) {
	go tokens.Text("warm") // the tokenizer takes a tenth of a second to load
	n := &Node{cfg: cfg, logger: logger}
	if err := n.start(ctx, append(engines, legacy.Engine{})); err != nil {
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

func (n *Node) start(ctx context.Context, engines []engine.Engine) (err error) {
	selected := slices.IndexFunc(engines, func(e engine.Engine) bool { return e.Info().ID == n.cfg.Engine })
	if selected < 0 {
		return fmt.Errorf("there is no engine with the id %q", n.cfg.Engine)
	}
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

	cfg := handlers.Config{Holder: rand.Text()[:12], Model: n.Model, Settings: n.cfg.Pipeline, Logger: n.logger}
	if cfg.Log, cfg.Views, err = n.openStorage(ctx); err != nil {
		return err
	}
	if cfg.Engine, err = n.runEngine(ctx, cfg.Holder, engines[selected]); err != nil {
		return err
	}
	pipeline, err := handlers.Start(ctx, cfg)
	if err != nil {
		return err
	}
	n.onStop(infallibly(pipeline.Close))
	n.serve(listener, gateway.New(gateway.Config{
		Pipeline: pipeline, Model: n.Model, Token: n.cfg.Token, Limits: n.cfg.Limits, Logger: n.logger,
	}))
	return nil
}

func (n *Node) connect(account string) (*nats.Conn, error) {
	conn, err := n.nats.connect(account)
	if err == nil {
		n.onStop(infallibly(conn.Close))
	}
	return conn, err
}

func (n *Node) openStorage(ctx context.Context) (*store.Log, *projections.DB, error) {
	conn, err := n.connect(logAccount)
	if err != nil {
		return nil, nil, err
	}
	js, err := jetstream.New(conn)
	if err != nil {
		return nil, nil, err
	}
	log, err := store.Open(ctx, js, store.Config{Room: n.folder.room})
	if err != nil {
		return nil, nil, err
	}
	end, err := log.End(ctx)
	if err != nil {
		return nil, nil, err
	}
	views, err := projections.Open(filepath.Join(n.cfg.Data, "projections"), log.ID(), end)
	if err == nil {
		n.onStop(views.Close)
	}
	return log, views, err
}

func (n *Node) runEngine(ctx context.Context, holder string, e engine.Engine) (*enginebus.Client, error) {
	conn, err := n.connect(busAccount)
	if err != nil {
		return nil, err
	}
	host, err := enginebus.NewHost(ctx, conn, enginebus.HostConfig{Name: holder, Logger: n.logger})
	if err != nil {
		return nil, err
	}
	n.onStop(host.Close)
	return host.Run(ctx, e)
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
