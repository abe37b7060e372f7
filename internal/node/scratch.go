package node

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"runtime"
	"slices"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/spf13/pflag"

	"github.com/turnpipe/turnpipe/internal/bus"
	"github.com/turnpipe/turnpipe/internal/turn"
)

// scratchGrace is how long a worker of a scratch bus gets to stop.
const scratchGrace = 5 * time.Second

// ScratchBus is an engine bus for one plugin, with no gateway and no log. It listens on
// a free loopback port, and leaves nothing behind.
type ScratchBus struct {
	// URL holds a password, since the calls carry a conversation.
	URL string

	id     string
	host   *bus.Host
	logger *slog.Logger
	stops  []func() error
}

// StartScratchBus returns a bus for the plugin with that id, which the caller must close.
func StartScratchBus(ctx context.Context, id string, logger *slog.Logger) (*ScratchBus, error) {
	b := &ScratchBus{id: id, logger: logger}
	if err := b.start(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("start a scratch bus: %w", err), b.Close())
	}
	return b, nil
}

func (b *ScratchBus) start(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "pipeline-bus-")
	if err != nil {
		return err
	}
	b.stops = append(b.stops, func() error { return os.RemoveAll(dir) })
	password := rand.Text()
	s, err := server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, Username: b.id, Password: password,
		JetStream: true, StoreDir: dir, NoSigs: true, NoLog: true,
	})
	if err != nil {
		return err
	}
	s.Start()
	if b.stops = append(b.stops, (&embedded{Server: s}).stop); !s.ReadyForConnections(natsStartTimeout) {
		return errors.New("it did not become ready")
	}
	b.URL = (&url.URL{Scheme: "nats", User: url.UserPassword(b.id, password), Host: s.Addr().String()}).String()
	conn, err := nats.Connect("", nats.InProcessServer(s), nats.UserInfo(b.id, password))
	if err != nil {
		return err
	}
	b.stops = append(b.stops, infallibly(conn.Close))
	if b.host, err = bus.NewHost(ctx, conn, bus.HostConfig{Name: "scratch", Logger: slog.New(slog.DiscardHandler)}); err == nil {
		b.stops = append(b.stops, b.host.Close)
	}
	return err
}

// Await returns the plugin once a worker has registered it. If there are args, it first
// runs them as that worker, once, until the bus is closed.
func (b *ScratchBus) Await(ctx context.Context, args []string) (*bus.Client, error) {
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	if len(args) > 0 {
		b.run(Command{Args: args}, giveUp)
	}
	b.host.AwaitRemote(ctx, b.id)
	if client := b.host.Remote(b.id); client != nil {
		return client, nil
	}
	return nil, fmt.Errorf("no worker has registered the engine %s: %w", b.id, context.Cause(ctx))
}

func (b *ScratchBus) run(command Command, ended func(error)) {
	ctx, stop := context.WithCancel(context.Background())
	c := &commands{busURL: func(string) string { return b.URL }, grace: scratchGrace}
	c.all.Go(func() {
		runtime.LockOSThread() // as in supervise
		ended(fmt.Errorf("its command ended: %w", c.runOnce(ctx, b.id, command, b.logger)))
	})
	b.stops = append(b.stops, infallibly(c.all.Wait), infallibly(stop))
}

// Close stops the command, if there is one, and then the bus.
func (b *ScratchBus) Close() (err error) {
	for _, stop := range slices.Backward(b.stops) {
		err = errors.Join(err, stop())
	}
	return err
}

// LimitFlags adds the flags with which a gateway sizes prompts. Their defaults are l's.
func LimitFlags(flags *pflag.FlagSet, l *turn.Limits) { modelSettings(flags, l) }
