package node

import (
	"cmp"
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/gateway"
	"github.com/turnpipe/turnpipe/internal/turn"
)

// IsRunSetting reports whether a setting is about models, so that each run can have its own value.
func IsRunSetting(name string) bool {
	sizes := pflag.NewFlagSet("sizes", pflag.ContinueOnError)
	LimitFlags(sizes, new(turn.Limits))
	return sizes.Lookup(name) != nil || strings.HasPrefix(name, "upstream") || strings.HasPrefix(name, "summary-") || name == "max-retry-wait"
}

func settingVariable(name string) string {
	return "PIPELINE_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
}

// RunRequest asks for a run with the settings that flags and variables gave to [LoadConfig].
// Those of the file are the gateway's already, if it has the same file.
func (c *Config) RunRequest(flags *pflag.FlagSet, getenv func(string) string) gateway.RunRequest {
	isGiven := func(name string) bool {
		return flags.Changed(name) || strings.TrimSpace(getenv(settingVariable(name))) != ""
	}
	hasUpstream := c.Upstream.BaseURL != "" && isGiven("upstream")
	req := gateway.RunRequest{Settings: map[string]string{}, GatewayModels: c.hasBackends() && !hasUpstream}
	new(Config).settings().VisitAll(func(setting *pflag.Flag) {
		switch name := setting.Name; {
		case name == "upstream-key" && hasUpstream && c.Upstream.Key != "":
			req.Settings[name] = c.Upstream.Key
		case name == upstreamHeaders && hasUpstream && len(c.Upstream.Headers) > 0:
			req.Settings[name] = formatHeaders(c.Upstream.Headers) // the gateway lacks this process's variables
		case setting.Hidden, name == "data":
		case isGiven(name), hasUpstream && strings.HasPrefix(name, "upstream") && c.values[name] != setting.DefValue:
			req.Settings[name] = comparableValue(name, c.values[name])
		}
	})
	return req
}

// comparableValue returns a value that means the same in any working folder.
func comparableValue(name, value string) string {
	if value == "" || name != "config" && !namesFile.MatchString(name) {
		return value
	}
	whole, _ := filepath.Abs(value) // without a working folder the path is all that there is
	return cmp.Or(whole, value)
}

// checkShared refuses a run that wants another value than the gateway has, for a setting that all runs share.
func (n *Node) checkShared(setting *pflag.Flag, wanted string) error {
	name := setting.Name
	has, remedy := comparableValue(name, n.settingInForce(name)), "leave it out, or give this run another --data"
	switch name {
	case "engine":
		has, remedy = n.Engines.Selected(engine.SlotContextEngine), "change that with `pipeline engines select`, or give this run another --data"
	case "memory":
		has, remedy = n.Engines.Selected(engine.SlotMemory), "change that with `pipeline engines select --slot memory`, or give this run another --data"
	case "listen", "bus-listen":
		host, port, _ := net.SplitHostPort(wanted)
		if port == "0" && strings.HasPrefix(has, net.JoinHostPort(host, "")) || name == "listen" && strings.HasSuffix(n.URL, "//"+wanted) {
			return nil
		}
	}
	switch {
	case setting.Hidden:
		return fmt.Errorf("%s is a secret of the gateway's, which a run cannot set", name)
	case has == wanted:
		return nil
	case strings.HasSuffix(name, "-url"): // it may hold a password
		return fmt.Errorf("--%s cannot apply, since the gateway that has the data folder has another: %s", name, remedy)
	}
	return fmt.Errorf("--%s %s cannot apply, since the gateway that has the data folder has %s: %s", name, wanted, cmp.Or(has, "none"), remedy)
}

func (n *Node) settingInForce(name string) string {
	if reloaded := n.reloaded.Load(); reloaded != nil && !slices.Contains(fixedSettings, name) {
		return (*reloaded)[name]
	}
	return n.cfg.values[name]
}

// ServeRuns makes the configuration that of a gateway which calls stop after its last run.
// Where a default address is taken, it takes a free port.
func (c *Config) ServeRuns(stop func()) {
	c.afterLastRun = stop
	defaults := new(Config).settings()
	for name, address := range map[string]*string{"listen": &c.Listen, "bus-listen": &c.BusListen} {
		if *address == defaults.Lookup(name).DefValue {
			*address = orFreePort(*address)
		}
	}
}

func orFreePort(address string) string {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		host, _, _ := net.SplitHostPort(address)
		return net.JoinHostPort(host, "0")
	}
	_ = listener.Close() // it has accepted nothing
	return address
}
