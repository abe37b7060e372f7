package node

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/turnpipe/turnpipe/internal/gateway"
	"github.com/turnpipe/turnpipe/internal/owner"
)

const (
	headerTimeout  = 30 * time.Second
	idleTimeout    = 5 * time.Minute
	maxHeaderBytes = 256 << 10
)

func (n *Node) newGateway(metrics *prometheus.Registry) *gateway.Gateway {
	cfg := gateway.Config{
		Pipeline: n.pipeline, Models: n.Models, Usage: n.usage, Shadow: n.shadow, Engines: n.Engines, Shards: n.shards, Control: n.control, Peers: n.peers, Tracer: n.tracer,
		Members: n.members, NodeChecks: n.nodeChecks(), DeploymentChecks: n.deploymentChecks(), MachineMemory: machineMemory(),
		DrainTimeout: n.cfg.ShutdownTimeout, Tokens: n.cfg.allTokens(), Clients: n.cfg.Clients, Limits: n.cfg.Limits, Metrics: metrics, Logger: n.logger,
		Runs: gateway.RunHost{Open: n.openRun, Stop: n.cfg.afterLastRun},
	}
	if n.nats != nil {
		cfg.BusAddress, cfg.BusTLS, cfg.Disk = n.certifiedBusAddress, n.cfg.busCert != nil, diskOf(n.cfg.Data)
	}
	cfg.HistoryBytes = n.cfg.Pipeline.CacheBytes / 4 * 3
	return gateway.New(cfg)
}

// serve answers at once, and with the gateway from when there is one. It returns what
// drains the requests and stops.
func (n *Node) serve(listener net.Listener) (stop func() error) {
	// running is read-locked by each request: closing a server does not wait for its handlers.
	var running sync.RWMutex
	ownerToken, withdraw := n.issueOwnerToken(owner.HTTP, listener.Addr())
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !running.TryRLock() {
				panic(http.ErrAbortHandler)
			}
			defer running.RUnlock()
			if g := n.gateway.Load(); g != nil {
				g.ServeHTTP(w, r)
			} else {
				why, _ := n.starting.Load().(string)
				gateway.ServeStarting(w, r, why)
			}
		}),
		ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeaderBytes,
		ConnContext: gateway.ConnContext(ownerToken),
		ErrorLog:    slog.NewLogLogger(n.logger.Handler(), slog.LevelWarn),
	}
	n.URL = "http://" + localAddress(listener.Addr())
	if n.cfg.httpCert != nil {
		// HTTP/2 is not offered: there a write's deadline would also end a stream that is only quiet.
		n.URL, listener = "https://"+localAddress(listener.Addr()), tls.NewListener(listener, n.cfg.httpCert.serverConfig())
	}
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			n.logger.Error("the gateway has stopped listening", "error", err)
		}
	}()
	return sync.OnceValue(func() error {
		withdrawErr := withdraw()
		if g := n.gateway.Load(); g != nil {
			g.Drain()
		}
		ctx, cancel := context.WithTimeout(context.Background(), n.cfg.ShutdownTimeout)
		defer cancel()
		if server.Shutdown(ctx) != nil {
			n.logger.Warn("cancelled the requests that outlasted shutdown-timeout")
		}
		err := server.Close()
		running.Lock()
		return errors.Join(err, withdrawErr)
	})
}

// localAddress turns an address that listens everywhere into one that can be dialled.
func localAddress(addr net.Addr) string {
	if tcp := addr.(*net.TCPAddr); tcp.IP.IsUnspecified() {
		return fmt.Sprintf("127.0.0.1:%d", tcp.Port)
	}
	return addr.String()
}
