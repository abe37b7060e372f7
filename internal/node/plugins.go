package node

import (
	"cmp"
	"context"
	"maps"
	"net"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/bus"
	"github.com/turnpipe/turnpipe/internal/registry"
	"github.com/turnpipe/turnpipe/internal/work"
	"github.com/turnpipe/turnpipe/plugins/notes"
	"github.com/turnpipe/turnpipe/plugins/recall"
)

// refreshEvery is how often a gateway looks for changes to the plugins that it was not told of.
const refreshEvery = time.Second

// startPlugins opens the bus, loads the built-in plugins and starts the commands.
func (n *Node) startPlugins(ctx context.Context, holder string, cfg registry.Config) (err error) {
	cfg.Builtins = n.withShipped(cfg.Builtins)
	if cfg.Host, cfg.Local, err = n.openBus(ctx, holder, cfg.Builtins); err != nil {
		return err
	}
	n.workers = cfg.Host
	n.commands = &commands{logger: n.logger, grace: n.cfg.ShutdownTimeout, running: map[string]supervised{}, busURL: n.WorkerURL}
	n.onStop(infallibly(n.commands.stop))
	var started atomic.Bool
	cfg.Changed = func(id string, credentials bool) {
		if !started.Load() {
			return
		}
		if n.runCommands(); !credentials {
			return
		}
		if n.disconnect(id); !slices.Contains(n.Engines.Owned(), id) {
			cfg.Host.Forget(id) // it was uninstalled
		}
	}
	if n.Engines, err = registry.Start(ctx, cfg); err != nil {
		return err
	}
	if err := n.persist(ctx, func(ctx context.Context) error { return n.Engines.Configure(ctx, n.cfg.registrySettings()) }); err != nil {
		return err
	}
	if n.nats != nil {
		n.nats.access.open(n.Engines)
	}
	started.Store(true)
	n.runCommands()
	if !n.cfg.Cluster.alone() {
		n.background(n.keepRefreshing)
	}
	return nil
}

// withShipped adds the plugins that come with the gateway, unless their ids are taken.
func (n *Node) withShipped(builtins []registry.Builtin) []registry.Builtin {
	folder := cmp.Or(n.cfg.Notes, filepath.Join(n.cfg.Data, "notes"))
	for _, b := range []registry.Builtin{
		{ID: recall.ID, Engine: func() (engine.Engine, error) {
			return recall.New(recall.Config{IndexBytes: n.cfg.RecallBytes, Logger: n.logger}), nil
		}},
		{ID: notes.ID, Memory: func() (engine.Memory, error) { return notes.New(notes.Config{Dir: folder, Logger: n.logger}), nil }},
	} {
		if b.Shipped = true; !slices.ContainsFunc(builtins, func(other registry.Builtin) bool { return other.ID == b.ID }) {
			builtins = append(slices.Clip(builtins), b)
		}
	}
	return builtins
}

// openBus returns the host for remote workers, and the one for built-in plugins.
func (n *Node) openBus(ctx context.Context, holder string, builtins []registry.Builtin) (remote, local *bus.Host, err error) {
	conn, err := n.connect(busAccount)
	if err == nil {
		err = n.checkExternal(ctx, conn, busAccount)
	}
	if err != nil {
		return nil, nil, err
	}
	cfg := bus.HostConfig{
		Name: holder, Replicas: n.replicas(conn), MaxResultBytes: n.cfg.MaxResultBytes, DeliverTwice: n.cfg.DeliverTwice, Logger: n.logger,
	}
	for _, b := range builtins {
		if !b.Shipped {
			cfg.Reserved = append(cfg.Reserved, b.ID)
		}
	}
	err = n.persist(ctx, func(ctx context.Context) (err error) {
		remote, err = bus.NewHost(ctx, conn, cfg)
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	if n.onStop(remote.Close); n.cfg.Cluster.alone() {
		return remote, remote, nil
	}
	private, err := startPrivateNATS(n.folder, n.logger)
	if err != nil {
		return nil, nil, err
	}
	n.onStop(private.stop)
	if conn, err = private.connect(busAccount); err != nil {
		return nil, nil, err
	}
	n.onStop(infallibly(conn.Close))
	cfg.Replicas = 1
	if local, err = bus.NewHost(ctx, conn, cfg); err == nil {
		n.onStop(local.Close)
	}
	return remote, local, err
}

func (n *Node) keepRefreshing(ctx context.Context) {
	for work.Sleep(ctx, refreshEvery) == nil {
		attempt, cancel := context.WithTimeout(ctx, refreshEvery)
		_ = n.Engines.Refresh(attempt) // readiness reports a log that cannot be read
		cancel()
	}
}

// WorkerURL is the bus's, with a plugin's credentials if they are this node's to give.
func (n *Node) WorkerURL(id string) string {
	if n.nats == nil {
		return n.BusURL()
	}
	bus, _ := url.Parse(n.BusURL())
	bus.User = url.UserPassword(id, n.nats.access.commandSecret(id))
	return bus.String()
}

func (n *Node) disconnect(id string) {
	if n.nats != nil {
		n.nats.access.disconnect(id)
	}
}

func (c *Config) registrySettings() registry.Settings {
	settings := c.Engines
	settings.Commands = slices.Sorted(maps.Keys(c.Commands))
	return settings
}

// runCommands runs the commands of the plugins that are enabled, and no others.
func (n *Node) runCommands() {
	n.mu.Lock()
	defer n.mu.Unlock()
	wanted := maps.Clone(n.wanted)
	maps.DeleteFunc(wanted, func(id string, _ Command) bool { return n.Engines.Disabled(id) })
	n.commands.run(wanted)
}

// busAddress returns where a client that reached the gateway at httpHost reaches the bus.
func (n *Node) busAddress(httpHost string) string {
	bus := n.nats.Addr().(*net.TCPAddr)
	if !bus.IP.IsUnspecified() {
		return bus.String()
	}
	return net.JoinHostPort((&url.URL{Host: httpHost}).Hostname(), strconv.Itoa(bus.Port))
}
