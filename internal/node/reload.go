package node

import (
	"context"
	"slices"
)

// fixedSettings are read only at a start.
var fixedSettings = []string{
	"listen", "bus-listen", "data", "sync", "token", "upstream", "upstream-key", "upstream-timeout",
	"cache-bytes", "shutdown-timeout", "max-result-bytes", "deliver-twice",
	"name", "cluster-listen", "cluster-advertise", "peers", "cluster-secret", "cluster-tls-cert", "cluster-tls-key", "cluster-tls-ca", "log-shards",
	"nats-url", "nats-creds", "nats-bus-url", "nats-bus-creds", "nats-monitor-url", "nats-tls-cert", "nats-tls-key", "nats-tls-ca", "nats-replicas",
}

// Reload applies a configuration to the running node, and returns the settings that
// have changed but need a restart. After an error nothing has changed.
func (n *Node) Reload(ctx context.Context, cfg Config) (needRestart []string, err error) {
	if err := n.Engines.Configure(ctx, cfg.registrySettings()); err != nil {
		return nil, err
	}
	n.pipeline.Reconfigure(cfg.Pipeline)
	n.gateway.Load().SetLimits(cfg.Limits)
	n.mu.Lock()
	for id := range cfg.Commands {
		if _, had := n.wanted[id]; !had {
			n.disconnect(id) // the id now needs credentials
		}
	}
	n.wanted = cfg.Commands
	n.mu.Unlock()
	n.runCommands()
	return slices.DeleteFunc(slices.Clone(fixedSettings), func(name string) bool { return cfg.values[name] == n.cfg.values[name] }), nil
}
