package node

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// The log and the bus are separate NATS accounts, so no permission that an engine
// is given can reach a conversation. Their names are those of folders on disk.
const (
	logAccount    = "LOG"
	busAccount    = "BUS"
	systemAccount = "SYS"

	natsStartTimeout = time.Minute
	// This process's connections look for a new server each rejoinWait.
	rejoinWait = 50 * time.Millisecond
	// The server would otherwise stop at three quarters of what was free at its start.
	unlimitedStore = 1 << 60
)

// embedded is the NATS server inside this process. One that has stopped writing is replaced
// by another at the same address, and its clients reconnect.
type embedded struct {
	access *access
	data   *folder
	logger *slog.Logger
	// opts is never given to a server, which would change it.
	opts    *server.Options
	address net.Addr
	latest  atomic.Pointer[server.Server]
	// fault is nil while the server keeps its copy of the log.
	fault atomic.Pointer[fault]

	mu      sync.Mutex
	clients []*nats.Conn
}

// current returns the server. A caller that keeps it may be left with one that has stopped.
func (e *embedded) current() *server.Server { return e.latest.Load() }

// Addr is where the server listens.
func (e *embedded) Addr() net.Addr { return e.address }

// InProcessConn implements [nats.InProcessConnProvider].
func (e *embedded) InProcessConn() (net.Conn, error) { return e.current().InProcessConn() }

func startNATS(cfg Config, data *folder, logger *slog.Logger) (*embedded, error) {
	// The server would report a taken port only in its log.
	probe, err := listen("bus-listen", cfg.BusListen)
	if err != nil {
		return nil, err
	}
	address := probe.Addr().(*net.TCPAddr)
	if _, port, _ := net.SplitHostPort(cfg.BusListen); port == "0" {
		address.Port = server.RANDOM_PORT
	}
	if err := probe.Close(); err != nil {
		return nil, err
	}

	opts := &server.Options{
		ServerName: "pipeline", Host: address.IP.String(), Port: address.Port, StoreDir: cfg.Data,
		SyncAlways: cfg.Sync == syncAlways, SyncInterval: time.Second,
	}
	if cfg.Cluster.embedded() {
		if err := cfg.Cluster.join(opts); err != nil {
			return nil, err
		}
	}
	cfg.secureBus(opts)
	if err := mend(cfg, logger); err != nil {
		return nil, err
	}
	return runNATS(opts, newAccess(cfg.Token), data, logger)
}

// startPrivateNATS starts a server that only this process can reach, for the queues of
// the built-in plugins. So legacy's calls cross no network, and wait for no election.
func startPrivateNATS(data *folder, logger *slog.Logger) (*embedded, error) {
	opts := &server.Options{ServerName: "private", DontListen: true, StoreDir: filepath.Join(data.dir, "private")}
	return runNATS(opts, newAccess(""), data, logger)
}

// accounts must have JetStream before the server starts, or a cluster's streams would find no owner.
const accounts = `
accounts { ` + logAccount + ` { jetstream: enabled }, ` + busAccount + ` { jetstream: enabled }, ` + systemAccount + ` {} }
system_account: ` + systemAccount

func runNATS(opts *server.Options, access *access, data *folder, logger *slog.Logger) (*embedded, error) {
	opts.NoSigs, opts.JetStream, opts.DisableJetStreamBanner = true, true, true
	// The work queue has its own bound. JetStream's, a part of GOMEMLIMIT, could be less, and refuse the queue.
	opts.JetStreamMaxStore, opts.JetStreamMaxMemory = unlimitedStore, unlimitedStore
	opts.CustomClientAuthentication, opts.AuthTimeout = access, authTimeout.Seconds()
	e := &embedded{access: access, data: data, logger: logger, opts: opts}
	access.server = e
	if err := e.start(); err != nil {
		return nil, err
	}
	e.address = e.current().Addr()
	if tcp, ok := e.address.(*net.TCPAddr); ok {
		opts.Port = tcp.Port
	}
	return e, nil
}

func (e *embedded) start() error { return e.startWith(e.opts.Clone()) }

// startWithoutStorage starts a server that only routes, as one does whose JetStream has turned itself off.
func (e *embedded) startWithoutStorage() error {
	opts := e.opts.Clone()
	opts.JetStream = false
	return e.startWith(opts)
}

func (e *embedded) startWith(opts *server.Options) error {
	var parsed server.Options
	if err := parsed.ProcessConfigString(accounts); err != nil {
		return err
	}
	opts.Accounts, opts.SystemAccount = parsed.Accounts, parsed.SystemAccount
	s, err := server.NewServer(opts)
	if err != nil {
		return fmt.Errorf("set up the embedded NATS: %w", err)
	}
	log := &natsLogger{logger: e.logger, data: e.data, fatal: make(chan error, 1)}
	s.SetLoggerV2(log, false, false, false)
	e.latest.Store(s)
	s.Start()
	select {
	case err = <-log.fatal:
	default:
		if !s.ReadyForConnections(natsStartTimeout) {
			err = errors.New("it did not become ready")
		}
	}
	if err != nil {
		_ = e.stop()
		return fmt.Errorf("start the embedded NATS: %w", err)
	}
	return nil
}

func (e *embedded) stop() error {
	e.current().Shutdown()
	e.current().WaitForShutdown()
	return nil
}

// connect returns a connection to an account that uses no socket.
func (e *embedded) connect(account string) (*nats.Conn, error) {
	conn, err := nats.Connect("", nats.InProcessServer(e), nats.UserInfo(account, e.access.secret),
		nats.MaxReconnects(-1), nats.ReconnectWait(rejoinWait), nats.ReconnectJitter(0, 0), nats.IgnoreAuthErrorAbort())
	if err == nil {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.clients = append(e.clients, conn)
	}
	return conn, err
}

// natsLogger passes on what the server has to warn of.
type natsLogger struct {
	logger *slog.Logger
	data   *folder
	fatal  chan error
	said   sync.Map
}

func (l *natsLogger) Fatalf(format string, args ...any) {
	select {
	case l.fatal <- fmt.Errorf(format, args...):
	default:
		l.Errorf(format, args...)
	}
}

func (l *natsLogger) Errorf(format string, args ...any) {
	l.log(slog.LevelError, format, fmt.Sprintf(format, args...))
}

func (l *natsLogger) Warnf(format string, args ...any) {
	// The server says this, with the block locked, just before it reads it again and cuts it off.
	// No health call or advisory comes in time, so this is the one line that the node acts on.
	// TestDamageToASizeIsRepairedBeforeTheRunningServerCutsThere fails if its wording changes.
	if strings.Contains(format, "indexCacheBuf corrupt record state in %s") {
		if err := diskOf(l.data.dir).Rescue(fmt.Sprint(args[0])); err != nil {
			l.logger.Error("could not rescue a damaged block of the log", "error", err)
		}
	}
	l.log(slog.LevelWarn, format, fmt.Sprintf(format, args...))
}

// log passes each kind of message on at most once in repeatAfter. While a peer is
// down, the server says so several times a second.
func (l *natsLogger) log(level slog.Level, kind, message string) {
	const repeatAfter = 30 * time.Second
	if _, recent := l.said.LoadOrStore(kind, true); recent {
		level = slog.LevelDebug
	} else {
		time.AfterFunc(repeatAfter, func() { l.said.Delete(kind) })
	}
	l.logger.Log(context.Background(), level, "nats", "message", message)
}

func (l *natsLogger) Noticef(format string, args ...any) {
	l.logger.Debug("nats", "message", fmt.Sprintf(format, args...))
}

func (*natsLogger) Debugf(string, ...any) {}
func (*natsLogger) Tracef(string, ...any) {}
