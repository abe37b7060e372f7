package node

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/handlers"
	"github.com/turnpipe/turnpipe/internal/backend"
	"github.com/turnpipe/turnpipe/internal/bus/protocol"
	"github.com/turnpipe/turnpipe/internal/gateway"
	"github.com/turnpipe/turnpipe/internal/owner"
	"github.com/turnpipe/turnpipe/internal/registry"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/internal/usage"
)

// Config is everything that an operator can set.
type Config struct {
	File              string
	Listen, BusListen string
	Data              string
	Notes             string
	ShadowEngine      string
	RecallBytes       int
	Sync              string
	Token             string
	MaxResultBytes    int
	DeliverTwice      bool
	LogLevel          slog.Level
	OTLPEndpoint      string
	ShutdownTimeout   time.Duration

	// Tokens are the file's, and leave out Token.
	Tokens      []gateway.Token
	Tenants     map[string]usage.Limits
	Prices      usage.Prices
	TLS, BusTLS tlsFiles

	Cluster  Cluster
	Upstream backend.Config
	Pipeline handlers.Settings
	Routes   backend.Routes
	Limits   gateway.Limits
	Clients  []gateway.Client
	Engines  registry.Settings
	Commands map[string]Command

	UpstreamProfile string
	Backends        map[string]Backend

	// httpCert and busCert are nil without TLS. Each command's Env begins with busEnv.
	httpCert, busCert *certificate
	busEnv            []string
	// headerLines is the setting upstream-headers, where it is given as text.
	headerLines string
	// values holds each setting as text, to tell what a reload has changed.
	values map[string]string
	// afterLastRun is nil unless the gateway was started for runs.
	afterLastRun func()
}

// The values of the sync setting.
const (
	syncAlways   = "always"
	syncPeriodic = "periodic"
)

// Flags returns the settings as command-line flags, for [LoadConfig].
func Flags() *pflag.FlagSet {
	flags := pflag.NewFlagSet("serve", pflag.ContinueOnError)
	flags.SortFlags = false
	new(Config).settings().VisitAll(func(f *pflag.Flag) {
		if !f.Hidden {
			flags.AddFlag(f)
		}
	})
	return flags
}

// settings sets c to the defaults, and returns the one table of settings that
// flags, variables and the file all go through.
func (c *Config) settings() *pflag.FlagSet {
	s := pflag.NewFlagSet("settings", pflag.ContinueOnError)
	s.SortFlags = false
	s.StringVar(&c.File, "config", "", "YAML or JSON `file` with any of these settings")
	s.StringVar(&c.Listen, "listen", "127.0.0.1:8787", "HTTP `address`")
	s.StringVar(&c.BusListen, "bus-listen", "127.0.0.1:4222", "`address` where engines reach the embedded NATS")
	s.StringVar(&c.TLS.Cert, "tls-cert", "", "certificate `file` for HTTPS")
	s.StringVar(&c.TLS.Key, "tls-key", "", "its key `file`")
	c.BusTLS.settings(s, "bus-", "the bus")
	s.StringVar(&c.Data, "data", "", "data `folder` (default: turnpipe in $XDG_STATE_HOME or ~/.local/state)")
	s.StringVar(&c.Upstream.BaseURL, "upstream", "", "base `URL` of a model API, with its key in PIPELINE_UPSTREAM_KEY (default: a built-in offline model)")
	s.Var(optionalChoice((*string)(&c.Upstream.API), httpAPIs...), "upstream-api", "what the upstream speaks: "+strings.Join(httpAPIs, ", ")+" (default: by its URL)")
	s.BoolVar(&c.Upstream.ClientKey, "upstream-client-key", false, "send the upstream each client's own API key or subscription token")
	s.Var(optionalChoice(&c.UpstreamProfile, profiles...), "upstream-profile", "whose rules its prompts follow: "+strings.Join(profiles, ", ")+" (default: by its URL)")
	s.StringVar(&c.Engines.Engine, "engine", engine.LegacyID, "`id` of the context engine")
	s.StringVar(&c.ShadowEngine, "shadow-engine", "", "`id` of an engine to measure on live traffic, whose prompts are never sent")
	s.StringVar(&c.Engines.Memory, "memory", "", "`id` of the memory plugin")
	s.StringVar(&c.Notes, "notes", "", "`folder` of Markdown files for the memory plugin notes (default: notes in the data folder)")
	s.Var(size(&c.RecallBytes, 256<<20, maxSize), "recall-index-bytes", "memory for the indexes of the engine recall")
	s.Var(count(&c.Engines.Generation, 0, 0, maxSize), "generation", "number of this configuration: if it is lower than before, engine and memory are ignored")
	s.BoolVar(&c.Engines.Strict, "engine-strict", false, "fail a turn where legacy would stand in for a broken engine")
	s.Var(optionalDuration(&c.Engines.Cooldown), "engine-cooldown", "how long a quarantine lasts, or off for until it is lifted")
	s.BoolVar(&c.DeliverTwice, "deliver-twice", false, "make every call to an engine twice, to test it")

	c.Routes.Limits = turn.DefaultLimits
	LimitFlags(s, &c.Routes.Limits)
	s.StringVar(&c.Routes.Summary.Model, "summary-model", "", "`model` for summaries (default: the turn's model)")
	s.Var(names(&c.Routes.Summary.Fallbacks), "summary-fallbacks", "models to try in order when a summary fails, with commas between")
	s.StringVar(&c.Routes.Summary.Guidance, "summary-guidance", "", "`text` to add to the summary prompt")

	s.Var(duration(&c.Upstream.IdleTimeout, 10*time.Minute), "upstream-timeout", "longest silence from the upstream")
	s.Var(duration(&c.Pipeline.CallTimeout, 10*time.Second), "engine-timeout", "deadline of a call to an engine")
	s.Var(duration(&c.Pipeline.MaintainTimeout, 30*time.Second), "maintain-timeout", "deadline of bootstrap and of foreground maintenance")
	s.Var(duration(&c.Pipeline.CompactTimeout, 5*time.Minute), "compact-timeout", "deadline of a compaction and of background maintenance")
	s.Var(duration(&c.Pipeline.LeaseTerm, time.Minute), "lease-term", "how long a lease outlasts its last renewal")
	s.Var(duration(&c.Pipeline.TurnIdleTimeout, time.Hour), "turn-idle-timeout", "how long a tool loop waits for its results")
	c.Routes.MaxRetryWait = 5 * time.Second
	s.Var(optionalDuration(&c.Routes.MaxRetryWait), "max-retry-wait", "how long one reply may wait out rate limits, or off")
	s.Var(duration(&c.Pipeline.IdleFlush, 2*time.Second), "idle-flush", "how long a session's bookkeeping waits to share its next write")
	s.Var(duration(&c.ShutdownTimeout, 30*time.Second), "shutdown-timeout", "how long requests, then leases, then plugins get to finish at a stop")

	s.Var(size(&c.Limits.RequestBytes, 32<<20, 128<<20), "max-request-bytes", "largest request")
	s.Var(size(&c.Limits.ImportBytes, 256<<20, 1<<30), "max-import-bytes", "largest imported file, once it is decompressed")
	s.Var(count(&c.Limits.JSONDepth, 200, 8, 1000), "max-json-depth", "most levels of JSON in a request")
	s.Var(count(&c.Limits.Messages, 100_000, 1, maxCount), "max-messages", "most messages in a request")
	s.Var(count(&c.Limits.KeyBytes, 512, 1, 64<<10), "max-key-bytes", "longest session, idempotency or advancement key")
	s.Var(count(&c.Pipeline.MaxWaiting, 64, 0, maxCount), "max-waiting", "most requests that wait for one session")
	s.Var(count(&c.Limits.Requests, 4096, 1, maxCount), "max-requests", "most requests in flight")
	s.Var(size(&c.Limits.InflightBytes, 256<<20, maxSize), "max-inflight-bytes", "most bytes of request bodies in flight")
	s.Var(size(&c.Limits.InflightMemory, 1<<30, maxSize), "max-inflight-memory", "most memory for the requests in flight, as estimated from their bodies")
	s.Var(duration(&c.Limits.KeepAlive, 10*time.Second), "keep-alive", "longest silence in a stream to a client")
	s.Var(size(&c.MaxResultBytes, 32<<20, 128<<20), "max-result-bytes", "largest result of an engine")
	s.Var(size(&c.Pipeline.CacheBytes, 320<<20, maxSize), "cache-bytes", "memory for idle sessions; three quarters as much again keeps the histories that clients resend")
	s.Var(choice(&c.Sync, syncAlways, syncPeriodic), "sync", "when the log reaches the disk: always, before each reply; or periodic, within a second")
	s.TextVar(&c.LogLevel, "log-level", slog.LevelInfo, "`level`: debug, info, warn or error")
	s.StringVar(&c.OTLPEndpoint, "otlp-endpoint", "", "base `URL` of an OTLP/HTTP collector to send traces to (default: no traces)")

	s.Var(optionalDuration(&c.Pipeline.Retention), "retention", "how long an idle session is kept, or off for until it is deleted")
	c.Cluster.settings(s)

	// Secrets have no flag, since other users can read a command line.
	for name, secret := range map[string]*string{"token": &c.Token, "upstream-key": &c.Upstream.Key, upstreamHeaders: &c.headerLines} {
		s.StringVar(secret, name, "", "")
		s.Lookup(name).Hidden = true
	}
	return s
}

// window is the setting that ends the guess at a model's.
type window struct {
	pflag.Value
	limits *turn.Limits
}

func (w window) Set(text string) error {
	w.limits.Guessed = false
	return w.Value.Set(text)
}

// LimitFlags adds the settings that size prompts, which the file can also give for each model.
// Their defaults are l's.
func LimitFlags(s *pflag.FlagSet, l *turn.Limits) {
	s.Var(window{count(&l.Window, l.Window, 256, maxCount), l}, "context-window", "tokens, for models that the file does not list. Unless it is set, what the server tells is used")
	s.Var(count(&l.MaxInput, l.MaxInput, 0, maxCount), "max-input-tokens", "most tokens in a prompt, where that is less than the window")
	s.Var(count(&l.MaxOutput, l.MaxOutput, 0, maxCount), "max-output-tokens", "most tokens to ask for in a reply")
	s.Var(threshold(&l.Threshold), "compact-threshold", "prompt size to compact above: tokens, a percentage of the window, off, or auto for the window less the reserve")
	s.Var(count(&l.Reserve, l.Reserve, 0, maxCount), "reserve-tokens", "tokens kept free for the reply, up to a quarter of the window")
	s.Var(count(&l.KeepRecent, l.KeepRecent, 0, maxCount), "keep-recent-tokens", "most tokens that a compaction keeps word for word")
	s.Var(count(&l.Pruning.Above, l.Pruning.Above, 0, maxCount), "prune-tool-results", "tokens above which an old tool result is an excerpt in the prompt, or 0 for never")
	s.Var(count(&l.Pruning.Keep, l.Pruning.Keep, 0, maxCount), "prune-keep-tokens", "newest tokens of history that are never pruned, or 0 for 20000")
	s.Var(choiceFrom(&l.EngineTools, turn.OfferAuto, turn.OfferAlways, turn.OfferNever), "engine-tools", "when an engine's tools are offered to the model: auto for beside a request's own, always, or never")
	s.Var(size(&l.MaxBytes, l.MaxBytes, maxSize), "max-prompt-bytes", "largest request to the model")
}

// LoadConfig reads the settings. Flags win over variables, and those over the file.
func LoadConfig(flags *pflag.FlagSet, getenv func(string) string) (Config, error) {
	var c Config
	settings := c.settings()
	var errs []error
	settings.VisitAll(func(setting *pflag.Flag) {
		variable := settingVariable(setting.Name)
		if flag := flags.Lookup(setting.Name); flag != nil && flag.Changed {
			errs = append(errs, set(setting, "--"+setting.Name, flag.Value.String()))
		} else if value := strings.TrimSpace(getenv(variable)); value != "" {
			errs = append(errs, set(setting, variable, value))
		}
	})
	err := cmp.Or(errs...)
	if err == nil && c.File != "" {
		err = c.readFile(settings, getenv)
	}
	if err == nil {
		c.Data, err = owner.DataFolder(c.Data, getenv)
	}
	c.Token, c.values = strings.TrimSpace(c.Token), map[string]string{}
	settings.VisitAll(func(setting *pflag.Flag) { c.values[setting.Name] = setting.Value.String() })
	// What follows from the upstream's URL is not among the values, which are the user's.
	if err == nil {
		err = c.settleUpstream(getenv)
	}
	if err == nil {
		err = c.settleRoutes()
	}
	err = cmp.Or(err, c.Cluster.check(), c.loadCertificates(), checkOTLPEndpoint(c.OTLPEndpoint))
	return c, cmp.Or(err, checkSlot("engine", c.Engines.Engine), checkSlot("memory", c.Engines.Memory), checkSlot("shadow-engine", c.ShadowEngine),
		c.checkAddress("listen", c.Listen), c.checkAddress("bus-listen", c.BusListen))
}

func set(setting *pflag.Flag, source, value string) error {
	if err := setting.Value.Set(value); err != nil {
		if setting.Value.Type() == "bool" {
			err = errors.New("it must be true or false")
		}
		return fmt.Errorf("%s is %q: %w", source, value, err)
	}
	setting.Changed = true
	return nil
}

func checkSlot(name, id string) error {
	if err := protocol.CheckID(id); id != "" && err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

func (c *Config) checkAddress(name, address string) error {
	host, port, err := net.SplitHostPort(address)
	if err == nil {
		_, err = net.LookupPort("tcp", port)
	}
	switch {
	case err != nil:
		return fmt.Errorf("%s is %q: it must be a host and a port, such as 127.0.0.1:8787", name, address)
	case len(c.allTokens()) == 0 && host != "localhost" && !net.ParseIP(host).IsLoopback():
		return errors.New(name + " is " + address + ", which other machines can reach, so a token is needed: set PIPELINE_TOKEN")
	}
	return nil
}
