package node

import (
	"context"
	"slices"
)

// fixedSettings are read only at a start.
var fixedSettings = []string{
	"listen", "bus-listen", "bus-tls-ca", "data", "sync", "token", "upstream", "upstream-api", "upstream-key", upstreamHeaders, "upstream-timeout",
	"cache-bytes", "notes", "recall-index-bytes", "shutdown-timeout", "max-result-bytes", "deliver-twice", "otlp-endpoint",
	"name", "cluster-listen", "cluster-advertise", "peers", "cluster-secret", "cluster-tls-cert", "cluster-tls-key", "cluster-tls-ca", "log-shards",
	"nats-url", "nats-creds", "nats-bus-url", "nats-bus-creds", "nats-monitor-url", "nats-tls-cert", "nats-tls-key", "nats-tls-ca", "nats-replicas",
}

// Reload applies a configuration to the running node, and returns the settings that
// have changed but need a restart. After an error nothing has changed.
func (n *Node) Reload(ctx context.Context, cfg Config) (needRestart []string, err error) {
	if err := n.Engines.Configure(ctx, cfg.registrySettings()); err != nil {
		return nil, err
	}
	n.gateway.Load().SetLimits(cfg.Limits)
	n.gateway.Load().SetClients(cfg.Clients)
	n.shadow.Select(cfg.ShadowEngine)
	n.usage.SetLimits(cfg.Tenants)
	n.usage.SetPrices(cfg.Prices)
	needRestart = append(n.reloadPipeline(&cfg), n.reloadSecurity(&cfg)...)
	n.mu.Lock()
	for id := range cfg.Commands {
		if _, had := n.wanted[id]; !had {
			n.disconnect(id) // the id now needs credentials
		}
	}
	n.wanted = cfg.Commands
	n.mu.Unlock()
	n.runCommands()
	n.reloaded.Store(&cfg.values)
	changed := slices.DeleteFunc(slices.Clone(fixedSettings), func(name string) bool { return cfg.values[name] == n.cfg.values[name] })
	return append(changed, needRestart...), nil
}

// reloadSecurity applies the tokens and certificates. It never opens what was closed.
func (n *Node) reloadSecurity(cfg *Config) (needRestart []string) {
	g := n.gateway.Load()
	cfg.Token = n.cfg.Token
	cfg.setBusEnv(n.cfg.busEnv)
	tokens := cfg.allTokens()
	if g.SetTokens(tokens); len(tokens) == 0 && g.NeedsToken() {
		needRestart = append(needRestart, "tokens")
	}
	if n.nats != nil && len(tokens) > 0 {
		n.nats.access.shut()
	}
	if !n.cfg.httpCert.renew(cfg.httpCert) {
		needRestart = append(needRestart, "tls-cert")
	}
	if !n.cfg.busCert.renew(cfg.busCert) {
		needRestart = append(needRestart, "bus-tls-cert")
	}
	return needRestart
}
