package main

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/turnpipe/turnpipe/internal/gateway"
	"github.com/turnpipe/turnpipe/internal/launch"
	"github.com/turnpipe/turnpipe/internal/node"
)

// runFolder, in the data folder, holds the files of runs.
const runFolder = "run"

// listedRunFlags are the flags of serve that the help of run shows. The rest work too.
var listedRunFlags = []string{"upstream", "upstream-api", "context-window", "compact-threshold", "engine", "config", "data", "listen"}

var plainPath = regexp.MustCompile(`^[\w/.:@+-]+$`)

// runOptions are the flags that only run has.
type runOptions struct{ model, agent, ca, tenant string }

func runCommand() *cobra.Command {
	var options runOptions
	cmd := &cobra.Command{
		Use: "run [flags] -- COMMAND [ARG...]", Short: "Run an agent through a gateway", Args: takesBetween(1, 1<<30), DisableFlagsInUseLine: true,
		Long:    runHelp,
		Example: "  pipeline run -- claude\n  pipeline run --upstream http://127.0.0.1:11434/v1 --model qwen3:8b -- codex",
		RunE: func(cmd *cobra.Command, args []string) error {
			ended, err := runThroughGateway(cmd, options, args)
			if err == nil {
				exitLike(ended)
			}
			if code := startFailureCode(err); code != 0 {
				say(cmd.ErrOrStderr(), "%v", err)
				os.Exit(code)
			}
			return err
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.SetInterspersed(false)
	node.Flags().VisitAll(func(f *pflag.Flag) {
		f.Hidden = !slices.Contains(listedRunFlags, f.Name)
		flags.AddFlag(f)
	})
	flags.Lookup("upstream").Usage = "base `URL` of a model API, with its key in PIPELINE_UPSTREAM_KEY (default: the command's own provider)"
	flags.Lookup("context-window").Usage = "tokens; the default is for --upstream, and the command's own provider gets all that it takes"
	flags.StringVar(&options.model, "model", "", "the upstream's `model` that answers, whichever the command asks for")
	flags.StringVar(&options.agent, "agent", "", "the `agent` that a wrapper runs: "+strings.Join(launch.Names(), ", "))
	flags.StringVar(&options.ca, "ca", os.Getenv("PIPELINE_CA"), "`file` of the authorities to trust, for a gateway with HTTPS (PIPELINE_CA)")
	flags.StringVar(&options.tenant, "tenant", "", "the `tenant` to keep the sessions in (default: the token's own)")
	return cmd
}

func say(stderr io.Writer, format string, args ...any) {
	fmt.Fprintln(stderr, "pipeline:", oneLine(fmt.Sprintf(format, args...)))
}

// runThroughGateway returns how the command ended.
func runThroughGateway(cmd *cobra.Command, options runOptions, args []string) (ended syscall.WaitStatus, _ error) {
	if _, err := exec.LookPath(args[0]); err != nil {
		return ended, err
	}
	cfg, err := node.LoadConfig(cmd.Flags(), os.Getenv)
	if err != nil {
		return ended, err
	}
	if cfg.Data, err = filepath.Abs(cfg.Data); err != nil {
		return ended, err
	}
	req := cfg.RunRequest(cmd.Flags(), os.Getenv)
	req.Model = options.model
	plan, err := planRun(cfg, &req, options.agent, args)
	if err != nil {
		return ended, err
	}
	defer plan.Close()

	c := &client{ca: cmp.Or(options.ca, cfg.TLS.Cert), tenant: options.tenant, token: adminToken(cfg), data: cfg.Data}
	c.http = sync.OnceValues(c.trusting)
	l := &lease{id: rand.Text(), request: req, client: c, folder: gatewayFolder{cfg.Data, sharedFlags(cmd.Flags()), sharedEnviron(req)}}
	if err := l.take(cmd.Context()); err != nil {
		return ended, err
	}
	stderr := cmd.ErrOrStderr()
	destination := destinations(cfg, req)
	release := l.keep(stderr)
	err = plan.Point(c.url("/run/" + l.id))
	if err == nil {
		say(stderr, "the inspector is at %s, and the requests go to %s", inspectorLink(cfg.Data, c.url(""), "/"), destination)
		for _, note := range plan.Notes {
			say(stderr, "%s", note)
		}
		ended, err = runInForeground(cmd.Context(), plan.Args, plan.Env)
	}
	switch closed, known := release(); {
	case err != nil || !known:
	case closed.Calls == 0:
		say(stderr, "the command called no model through the gateway, so nothing was recorded")
	case closed.Stopping:
		say(stderr, "the gateway has stopped: `pipeline serve%s` shows the sessions again", dataFlag(cmd.Flags(), cfg))
	}
	return ended, err
}

// planRun adds the command's providers to the request.
func planRun(cfg node.Config, req *gateway.RunRequest, agent string, args []string) (*launch.Plan, error) {
	dir, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	command := launch.Command{Args: args, Env: os.Environ(), Dir: dir, Agent: agent, Folder: filepath.Join(cfg.Data, runFolder)}
	if req.GatewayModels || req.Settings["upstream"] != "" {
		command.Upstream = describeUpstream(cfg, req.Model)
	}
	plan, err := launch.Prepare(command)
	if err != nil {
		return nil, err
	}
	req.Providers = map[string]gateway.RunProvider{}
	for name, provider := range plan.Providers {
		req.Providers[name] = gateway.RunProvider(provider)
	}
	return plan, nil
}

func describeUpstream(cfg node.Config, model string) *launch.Upstream {
	takesKey := func(b node.Backend) bool { return b.HTTP.ClientKey }
	if cfg.Upstream.ClientKey || slices.ContainsFunc(slices.Collect(maps.Values(cfg.Backends)), takesKey) {
		return &launch.Upstream{ClientKey: true} // the agent keeps the provider that it has a key for
	}
	limits, _ := cfg.Routes.Model(model)
	return &launch.Upstream{API: string(cfg.Upstream.API), Model: model, Window: limits.Window}
}

func adminToken(cfg node.Config) string {
	if i := slices.IndexFunc(cfg.Tokens, func(t gateway.Token) bool { return t.Admin }); cfg.Token == "" && i >= 0 {
		return cfg.Tokens[i].Secret
	}
	return cfg.Token
}

// destinations names hosts alone, since the rest of a URL can hold a key.
func destinations(cfg node.Config, req gateway.RunRequest) string {
	if req.GatewayModels {
		return "the backends of " + cfg.File
	}
	if upstream, err := url.Parse(req.Settings["upstream"]); err == nil && upstream.Host != "" {
		return upstream.Host
	}
	var hosts []string
	for _, provider := range req.Providers {
		for _, address := range []string{provider.URL, provider.AccountURL} {
			if u, err := url.Parse(address); err == nil && u.Host != "" {
				hosts = append(hosts, u.Host)
			}
		}
	}
	slices.Sort(hosts)
	return cmp.Or(strings.Join(slices.Compact(hosts), " or "), "the command's own provider")
}

func dataFlag(flags *pflag.FlagSet, cfg node.Config) string {
	if flags.Changed("data") || cfg.File != "" {
		return " --data " + shellWord(cfg.Data)
	}
	return ""
}

// shellWord quotes a path, if a shell would not take it as it is.
func shellWord(path string) string {
	switch {
	case plainPath.MatchString(filepath.ToSlash(path)):
		return path
	case runtime.GOOS == "windows":
		return `"` + path + `"`
	}
	return "'" + strings.ReplaceAll(path, "'", `'\''`) + "'"
}

// startFailureCode returns what a shell exits with for a command that it cannot find or run, or else 0.
func startFailureCode(err error) int {
	switch _, failed := errors.AsType[*exec.Error](err); {
	case !failed:
		return 0
	case errors.Is(err, exec.ErrNotFound), errors.Is(err, os.ErrNotExist):
		return 127
	}
	return 126
}
