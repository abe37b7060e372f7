// Package enginebus serves an engine or a memory plugin to a gateway, over NATS
// JetStream. An engine's main function needs only [Serve].
package enginebus

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/bus/protocol"
)

const (
	defaultURL          = "nats://127.0.0.1:4222"
	defaultDrainTimeout = 30 * time.Second
)

// Config says how a worker reaches the bus. The zero value suits a gateway that the
// same user runs on this machine with its defaults, and one that has started the worker itself.
type Config struct {
	// URL may hold the plugin's credentials, as nats://id:secret@host:port. It
	// defaults to the variable PIPELINE_BUS_URL, and then to nats://127.0.0.1:4222.
	URL string
	// Options are added to the connection's. TLS needs none: the variable PIPELINE_BUS_CA
	// names a file of the authorities to trust, and PIPELINE_BUS_TLS_NAME the name to
	// expect in the certificate, if that is not the URL's host.
	Options []nats.Option
	// DrainTimeout is how long running calls get when the worker stops. Zero means 30 s.
	DrainTimeout time.Duration
	// Logger is slog's default if nil.
	Logger *slog.Logger
}

// Serve runs e as a worker until ctx ends, and then lets its running calls finish.
// It waits for a bus that is not there yet, and reconnects to one that goes. Any
// number of processes can serve one engine, and each call goes to one of them.
//
// If the gateway traces a call, the method's context carries that span, so
// OpenTelemetry spans started from it join the trace.
//
// It returns nil after a clean stop, and an error if the bus or the gateway refuses
// the worker. Either way it has disposed of e.
func Serve(ctx context.Context, e engine.Engine, cfg Config) error {
	return serve(ctx, protocol.EnginePlugin(e, false), cfg)
}

// ServeMemory is [Serve] for a memory plugin.
func ServeMemory(ctx context.Context, m engine.Memory, cfg Config) error {
	return serve(ctx, protocol.MemoryPlugin(m), cfg)
}

// server keeps one worker registered and pulling.
type server struct {
	*protocol.Worker
	conn   *nats.Conn
	logger *slog.Logger
	beat   protocol.Heartbeat
	// reconnected and refused carry news from the connection's callbacks.
	reconnected chan struct{}
	refused     chan error
	rollCalls   chan *nats.Msg
}

func serve(ctx context.Context, p protocol.Plugin, cfg Config) (err error) {
	logger := cmp.Or(cfg.Logger, slog.Default()).With("plugin", p.Info.ID)
	defer func() { err = errors.Join(err, p.Dispose(logger)) }()
	if err := protocol.CheckID(p.Info.ID); err != nil {
		return fmt.Errorf("invalid registration: %w", err)
	}
	s := &server{
		logger:      logger,
		beat:        protocol.Heartbeat{Version: protocol.ProtocolVersion, Worker: rand.Text(), Declaration: p.Declaration},
		reconnected: make(chan struct{}, 1), refused: make(chan error, 1), rollCalls: make(chan *nats.Msg, 1),
	}
	url := cmp.Or(cfg.URL, os.Getenv("PIPELINE_BUS_URL"), defaultURL)
	conn, err := nats.Connect(url, append(slices.Concat(s.options(logger), tlsOptions(), cfg.Options), asOwner(url))...)
	if err != nil {
		return fmt.Errorf("connect to the bus: %w", err)
	}
	defer conn.Close()
	s.conn = conn
	if s.Worker, err = protocol.NewWorker(conn, p.Info.ID, p, logger); err != nil {
		return err
	}
	if err := p.Validate(); err != nil {
		_, _ = s.announce(ctx) // so that a gateway, if there is one, shows its operator the cause
		return err
	}
	if !conn.IsConnected() {
		logger.Info("waiting for the bus")
	}
	if _, err = conn.Subscribe(protocol.RollCallSubject, func(msg *nats.Msg) { offer(s.rollCalls, msg) }); err == nil {
		err = s.stay(ctx)
	}
	s.leave(cmp.Or(cfg.DrainTimeout, defaultDrainTimeout))
	return err
}

func (s *server) options(logger *slog.Logger) []nats.Option {
	id := s.beat.Info.ID
	var warnOnce sync.Once
	return []nats.Option{
		nats.Name(id), nats.CustomInboxPrefix(protocol.InboxPrefix + id),
		nats.RetryOnFailedConnect(true), nats.MaxReconnects(-1), nats.ReconnectWait(protocol.ReconnectWait),
		nats.PingInterval(2 * protocol.HeartbeatEvery), // a server that has stalled is left for another
		// The first connection calls for a heartbeat, and only later ones for new pulls.
		nats.ConnectHandler(func(*nats.Conn) { offer(s.rollCalls, nil) }),
		nats.ReconnectHandler(func(*nats.Conn) { offer(s.reconnected, struct{}{}) }),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) {
			if err != nil {
				logger.Warn("lost the bus, and reconnecting", "error", err)
			}
		}),
		nats.ReconnectErrHandler(func(_ *nats.Conn, err error) {
			if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
				warnOnce.Do(func() { logger.Warn("cannot trust the bus's certificate: check PIPELINE_BUS_CA", "error", err) })
			}
		}),
		nats.ClosedHandler(func(conn *nats.Conn) {
			offer(s.refused, fmt.Errorf("the bus refused this worker (%w): set PIPELINE_BUS_URL to the URL that `pipeline plugins install %s` gives. "+
				"Only the user who runs a gateway with no token needs no credentials, with its data folder in PIPELINE_DATA",
				cmp.Or(conn.LastError(), nats.ErrConnectionClosed), id))
		}),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			if errors.Is(err, nats.ErrPermissionViolation) {
				offer(s.refused, fmt.Errorf("the id %q needs its own credentials in PIPELINE_BUS_URL: %w", id, err))
			}
		}),
	}
}

func tlsOptions() (options []nats.Option) {
	if name := os.Getenv("PIPELINE_BUS_TLS_NAME"); name != "" {
		options = append(options, nats.Secure(&tls.Config{MinVersion: tls.VersionTLS12, ServerName: name}))
	}
	if file := os.Getenv("PIPELINE_BUS_CA"); file != "" {
		options = append(options, nats.RootCAs(file))
	}
	return options
}

func offer[T any](c chan<- T, news T) {
	select {
	case c <- news:
	default:
	}
}

// stay sends heartbeats until ctx ends or the worker is refused.
func (s *server) stay(ctx context.Context) error {
	stale := true // whether the queue may have been made anew since the pulls began
	for ticks := time.Tick(protocol.HeartbeatEvery); ; {
		switch welcomed, err := s.announce(ctx); {
		case err != nil:
			return fmt.Errorf("the gateway refused this worker: %w", err)
		case welcomed && (stale || !s.Pulling()):
			// A request that a lost connection swallows must not hold up the heartbeats.
			stale = s.Pull(ctx, protocol.HeartbeatEvery) != nil
			if !stale {
				s.logger.Info("serving")
			}
		}
		if len(s.refused) > 0 {
			return <-s.refused // a forbidden heartbeat takes as long as a tick, which could win below again and again
		}
		select {
		case <-ticks:
		case <-s.rollCalls:
		case <-s.reconnected:
			stale = true
		case err := <-s.refused:
			return err
		case <-ctx.Done():
			return nil
		}
	}
}

// announce sends one heartbeat. No answer is no error: a gateway may come later.
func (s *server) announce(ctx context.Context) (welcomed bool, refusal error) {
	text, err := json.Marshal(s.beat)
	if err != nil || !s.conn.IsConnected() {
		return false, err
	}
	ctx, cancel := context.WithTimeout(ctx, protocol.HeartbeatEvery)
	defer cancel()
	reply, err := s.conn.RequestWithContext(ctx, protocol.WorkerSubject(s.Queue), text)
	if err != nil {
		return false, nil
	}
	var w protocol.Welcome
	if err := protocol.DecodeAnswer(reply.Data, &w, "time"); err != nil {
		return false, err
	}
	// The way back is counted in, so that a deadline never comes here before it does there.
	s.Skew.Store(time.Now().UnixMilli() - w.Time)
	return true, nil
}

// leave keeps up the heartbeats while the running calls finish, so that the host
// waits for them and sends no more.
func (s *server) leave(timeout time.Duration) {
	say := func(state protocol.WorkerState) {
		s.beat.State = state
		text, _ := json.Marshal(s.beat) // it has been encoded before
		_ = s.conn.Publish(protocol.WorkerSubject(s.Queue), text)
	}
	say(protocol.StateDraining)
	drained, expired := s.Drain(), time.After(timeout)
	for ticks, waiting := time.Tick(protocol.HeartbeatEvery), true; waiting; {
		select {
		case <-ticks:
			say(protocol.StateDraining)
		case <-s.rollCalls:
			say(protocol.StateDraining)
		case <-drained:
			waiting = false
		case <-expired:
			waiting = false
		}
	}
	s.Stop(drained)
	say(protocol.StateGone)
	if s.conn.IsConnected() {
		_ = s.conn.FlushTimeout(protocol.HeartbeatEvery)
	}
}
