package node

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// The log and the bus are separate NATS accounts, so no permission that an engine
// is given can reach a conversation. Their names are those of folders on disk.
const (
	logAccount = "LOG"
	busAccount = "BUS"

	natsStartTimeout = time.Minute
	// The server would otherwise stop at three quarters of what was free at its start.
	unlimitedStore = 1 << 60
)

// embedded is the NATS server inside this process.
type embedded struct {
	*server.Server
	access *access
}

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

	e := &embedded{access: newAccess(cfg.Token)}
	e.Server, err = server.NewServer(&server.Options{
		ServerName: "pipeline", Host: address.IP.String(), Port: address.Port, NoSigs: true,
		JetStream: true, StoreDir: cfg.Data, DisableJetStreamBanner: true, JetStreamMaxStore: unlimitedStore,
		SyncAlways: cfg.Sync == syncAlways, SyncInterval: time.Second,
		Accounts:                   []*server.Account{server.NewAccount(logAccount), server.NewAccount(busAccount)},
		CustomClientAuthentication: e.access, AuthTimeout: authTimeout.Seconds(),
	})
	if err != nil {
		return nil, fmt.Errorf("set up the embedded NATS: %w", err)
	}
	e.access.server = e.Server
	log := &natsLogger{logger: logger, data: data, fatal: make(chan error, 1)}
	e.SetLoggerV2(log, false, false, false)
	e.Start()
	select {
	case err = <-log.fatal:
	default:
		if !e.ReadyForConnections(natsStartTimeout) {
			err = errors.New("it did not become ready")
		}
	}
	for _, name := range []string{logAccount, busAccount} {
		if account, lookupErr := e.LookupAccount(name); err == nil {
			if err = lookupErr; err == nil {
				err = account.EnableJetStream(nil, nil)
			}
		}
	}
	if err != nil {
		_ = e.stop()
		return nil, fmt.Errorf("start the embedded NATS: %w", err)
	}
	return e, nil
}

func (e *embedded) stop() error {
	e.Shutdown()
	e.WaitForShutdown()
	return nil
}

// connect returns a connection to an account that uses no socket.
func (e *embedded) connect(account string) (*nats.Conn, error) {
	return nats.Connect("", nats.InProcessServer(e), nats.UserInfo(account, e.access.secret), nats.MaxReconnects(-1))
}

// natsLogger passes on what the server has to warn of.
type natsLogger struct {
	logger *slog.Logger
	data   *folder
	fatal  chan error
}

func (l *natsLogger) Fatalf(format string, args ...any) {
	select {
	case l.fatal <- fmt.Errorf(format, args...):
	default:
		l.Errorf(format, args...)
	}
}

func (l *natsLogger) Errorf(format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	// The log is the only place where the server says that a stream has stopped for good.
	if _, cause, critical := strings.Cut(message, "critical write error: "); critical {
		l.data.broken.Store(&cause)
	}
	l.logger.Error("nats", "message", message)
}

func (l *natsLogger) Warnf(format string, args ...any) {
	l.logger.Warn("nats", "message", fmt.Sprintf(format, args...))
}

func (l *natsLogger) Noticef(format string, args ...any) {
	l.logger.Debug("nats", "message", fmt.Sprintf(format, args...))
}

func (*natsLogger) Debugf(string, ...any) {}
func (*natsLogger) Tracef(string, ...any) {}
