package enginebus_test

import (
	"context"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/enginebus"
	"github.com/turnpipe/turnpipe/internal/bus"
	"github.com/turnpipe/turnpipe/internal/bus/protocol"
	"github.com/turnpipe/turnpipe/internal/test/testnats"
)

const (
	// patience bounds every wait of a test.
	patience = 30 * time.Second
	// pastEveryTimer is longer than the ack wait, and than a worker may stay silent.
	pastEveryTimer = 4 * time.Second
)

var quiet = slog.New(slog.DiscardHandler)

// rig is a listening bus with a host, for workers that join it as other processes do.
type rig struct {
	t      *testing.T
	ctx    context.Context
	server *testnats.Server
	conn   *nats.Conn
	host   *bus.Host
}

// newBus returns a rig that has no host yet. The host logs in as the first user.
func newBus(t *testing.T, users ...testnats.User) *rig {
	t.Parallel()
	return newBusAlone(t, users...)
}

// newBusAlone is for a test whose load would make others miss their deadlines.
func newBusAlone(t *testing.T, users ...testnats.User) *rig {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	r := &rig{t: t, ctx: ctx, server: testnats.Listen(t, users...)}
	var login []nats.Option
	if len(users) > 0 {
		login = append(login, nats.UserInfo(users[0].Name, users[0].Password))
	}
	r.conn = testnats.Dial(t, r.server.URL(), login...)
	return r
}

func newRig(t *testing.T, users ...testnats.User) *rig {
	return newBus(t, users...).withHost(bus.HostConfig{})
}

func (r *rig) withHost(cfg bus.HostConfig) *rig {
	r.until(r.conn.IsConnected)
	cfg.Name, cfg.Logger = "node", quiet
	host, err := bus.NewHost(r.ctx, r.conn, cfg)
	require.NoError(r.t, err)
	r.t.Cleanup(func() { assert.NoError(r.t, host.Close()) })
	r.host = host
	return r
}

func (r *rig) until(condition func() bool) {
	r.t.Helper()
	require.Eventually(r.t, condition, patience, 5*time.Millisecond)
}

// process is a running [enginebus.Serve]. Cutting its link is its death, to the host.
type process struct {
	*testnats.Link
	interrupt func()
	wait      func() error
}

func (r *rig) serve(e engine.Engine) process { return r.serveWith(e, enginebus.Config{}) }

func (r *rig) serveWith(e engine.Engine, cfg enginebus.Config) process {
	return r.spawn(cfg, func(ctx context.Context, cfg enginebus.Config) error { return enginebus.Serve(ctx, e, cfg) })
}

func (r *rig) spawn(cfg enginebus.Config, serve func(context.Context, enginebus.Config) error) process {
	link := testnats.NewLink(r.t, r.server.Addr())
	cfg.URL, cfg.Logger = link.URL(), quiet
	ctx, interrupt := context.WithCancel(r.ctx)
	p := process{link, interrupt, background(func() error { return serve(ctx, cfg) })}
	r.t.Cleanup(func() { _ = p.wait() }) // the test's context has ended by then
	return p
}

// background starts f, and returns a function that waits for it.
func background[T any](f func() T) func() T {
	done := make(chan T, 1)
	go func() { done <- f() }()
	return sync.OnceValue(func() T { return <-done })
}

// client waits until the plugin has that many workers.
func (r *rig) client(id string, workers int) *bus.Client {
	r.t.Helper()
	r.until(func() bool { c := r.host.Remote(id); return c != nil && c.Workers() == workers })
	return r.host.Remote(id)
}

// reply is how a call to Compact ended. The engines here put their name in its reason.
type reply struct {
	by  string
	err error
}

func (r *rig) ask(c *bus.Client, req bus.Request) reply {
	var result engine.CompactResult
	req.Method = protocol.Compact
	err := c.Call(r.ctx, req, &result)
	return reply{result.Reason, err}
}

// answers returns an engine that answers at once.
func answers(name string) scripted {
	return func(context.Context, any) (any, error) { return engine.CompactResult{Reason: name}, nil }
}

// gate holds an engine's calls until it is opened.
type gate struct{ entered, open chan struct{} }

func newGate() gate { return gate{make(chan struct{}, 16), make(chan struct{})} }

func (g gate) before(s scripted) scripted {
	return func(ctx context.Context, params any) (any, error) {
		g.entered <- struct{}{}
		select {
		case <-g.open:
			return s(ctx, params)
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// hold starts a call, and returns once it has reached the gate.
func (r *rig) hold(g gate, c *bus.Client, timeout time.Duration) func() reply {
	held := background(func() reply { return r.ask(c, bus.Request{Timeout: timeout}) })
	select {
	case <-g.entered:
	case <-r.ctx.Done():
		require.FailNow(r.t, "the call did not reach the engine", "%v", held())
	}
	return held
}

// declared is an engine with an Info of the test's choosing.
type declared struct {
	scripted
	info engine.Info
}

func (d declared) Info() engine.Info { return d.info }

func as(id string, s scripted) declared { return declared{s, engine.Info{ID: id, Name: id}} }

// disposable closes its channel when it is disposed of.
type disposable struct {
	engine.Engine
	disposed chan struct{}
}

func (d disposable) Dispose(context.Context) error {
	close(d.disposed)
	return nil
}

func (d disposable) isDisposed() bool {
	select {
	case <-d.disposed:
		return true
	default:
		return false
	}
}
