package node

import (
	"fmt"
	"math"
	"path/filepath"
	"strconv"

	"go.yaml.in/yaml/v3"

	"github.com/turnpipe/turnpipe/handlers"
	"github.com/turnpipe/turnpipe/internal/gateway"
	"github.com/turnpipe/turnpipe/internal/usage"
)

// readTenants reads each tenant's limits. What one leaves out is that of "*".
func (c *Config) readTenants(tenants *yaml.Node) error {
	given := map[string]*yaml.Node{}
	err := eachMember(tenants, "tenants", strconv.Quote, func(name, limits *yaml.Node) error {
		if err := gateway.CheckTenant(name.Value); err != nil {
			return fmt.Errorf("line %d: %w", name.Line, err)
		}
		given[name.Value] = limits
		return nil
	})
	var general usage.Limits
	if limits := given[usage.AnyTenant]; err == nil && limits != nil {
		general, err = readTenantLimits(usage.AnyTenant, limits, general)
	}
	if err != nil {
		return err
	}
	c.Tenants = map[string]usage.Limits{}
	for name, limits := range given {
		if c.Tenants[name], err = readTenantLimits(name, limits, general); err != nil {
			return err
		}
	}
	return nil
}

func readTenantLimits(name string, mapping *yaml.Node, limits usage.Limits) (usage.Limits, error) {
	targets := map[string]*int{
		"requestsperminute": &limits.RequestsPerMinute, "tokensperminute": &limits.TokensPerMinute, "tokensperday": &limits.TokensPerDay,
	}
	err := eachMember(mapping, "the tenant "+strconv.Quote(name), foldKey, func(key, value *yaml.Node) error {
		target := targets[foldKey(key.Value)]
		if target == nil {
			return fmt.Errorf("line %d: unknown key %q (a tenant has requests-per-minute, tokens-per-minute and tokens-per-day)", key.Line, key.Value)
		}
		text, err := readText(key, value)
		if err != nil {
			return err
		}
		if text == "off" {
			*target = 0
			return nil
		}
		if count(target, 0, 1, math.MaxInt).Set(text) != nil {
			return fmt.Errorf("line %d: %s must be a whole number above 0, or off", key.Line, key.Value)
		}
		return nil
	})
	return limits, err
}

// openUsage needs the data folder.
func (n *Node) openUsage() error {
	ledger, err := usage.Open(filepath.Join(n.cfg.Data, "usage.jsonl"), n.logger)
	if err != nil {
		return fmt.Errorf("read the tenants' usage: %w", err)
	}
	n.onStop(infallibly(func() {
		if err := ledger.Close(); err != nil {
			n.logger.Warn("could not write the latest usage", "error", err)
		}
	}))
	n.usage = usage.NewMeter(ledger, n.metrics)
	n.usage.SetLimits(n.cfg.Tenants)
	n.usage.SetPrices(n.cfg.Prices)
	return nil
}

func (n *Node) modelsOf(tenant string) handlers.Models { return n.Models.ForTenant(tenant, n.usage) }
