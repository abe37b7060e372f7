package node

import (
	"context"
	"maps"
	"net"
	"net/url"
	"slices"
	"strconv"

	"github.com/turnpipe/turnpipe/enginebus"
	"github.com/turnpipe/turnpipe/internal/registry"
)

// startPlugins opens the bus, loads the built-in plugins and starts the commands.
func (n *Node) startPlugins(ctx context.Context, holder string, cfg registry.Config) error {
	conn, err := n.connect(busAccount)
	if err != nil {
		return err
	}
	host := enginebus.HostConfig{Name: holder, MaxResultBytes: n.cfg.MaxResultBytes, DeliverTwice: n.cfg.DeliverTwice, Logger: n.logger}
	for _, b := range cfg.Builtins {
		host.Reserved = append(host.Reserved, b.ID)
	}
	if cfg.Host, err = enginebus.NewHost(ctx, conn, host); err != nil {
		return err
	}
	n.onStop(cfg.Host.Close)
	cfg.Changed = func(id string, credentials bool) {
		if n.runCommands(); !credentials {
			return
		}
		if n.nats.access.disconnect(id); !slices.Contains(n.Engines.Owned(), id) {
			cfg.Host.Forget(id) // it was uninstalled
		}
	}
	if n.Engines, err = registry.Start(ctx, cfg, n.cfg.registrySettings()); err != nil {
		return err
	}
	n.nats.access.open(n.Engines)
	n.commands = &commands{logger: n.logger, grace: n.cfg.ShutdownTimeout, running: map[string]supervised{}, busURL: func(id string) string {
		return (&url.URL{Scheme: "nats", Host: localAddress(n.nats.Addr()), User: url.UserPassword(id, n.nats.access.commandSecret(id))}).String()
	}}
	n.onStop(infallibly(n.commands.stop))
	n.runCommands()
	return nil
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
