package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"os"
	"os/signal"
	"runtime/pprof"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/members"
	"github.com/turnpipe/turnpipe/internal/node"
	"github.com/turnpipe/turnpipe/internal/tools/demo"
)

func serveCommand() *cobra.Command {
	var withDemo bool
	var profile string
	cmd := &cobra.Command{
		Use: "serve", Short: "Run a gateway", Args: takes(0),
		Long: `Run a gateway.

Each flag but --demo and --cpu-profile is also a variable (--context-window is
PIPELINE_CONTEXT_WINDOW) and a key of the config file. Secrets have no flag: set
PIPELINE_UPSTREAM_KEY for the upstream, and PIPELINE_TOKEN for the token that clients
must send. SIGHUP reloads the file.

--demo is for a single node. It plays two conversations with a scripted model, never
your upstream, and a second run on the same folder adds nothing.`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if withDemo && !cmd.Flags().Changed("data") {
				scratch, err := os.MkdirTemp("", "turnpipe-demo-")
				if err != nil {
					return err
				}
				defer os.RemoveAll(scratch)
				if err := cmd.Flags().Set("data", scratch); err != nil {
					return err
				}
			}
			if profile != "" {
				stop, err := profileCPU(profile)
				if err != nil {
					return fmt.Errorf("--cpu-profile: %w", err)
				}
				defer stop()
			}
			go paceCollector(cmd.Context())
			load := func() (node.Config, error) { return node.LoadConfig(cmd.Flags(), os.Getenv) }
			return serve(cmd.Context(), load, withDemo, cmd.OutOrStdout(), cmd.ErrOrStderr())
		},
	}
	cmd.Flags().SortFlags = false
	cmd.Flags().BoolVar(&withDemo, "demo", false, "start with sample conversations to inspect, in a temporary folder unless --data is given")
	cmd.Flags().AddFlagSet(node.Flags())
	cmd.Flags().StringVar(&profile, "cpu-profile", "", "write a CPU profile of the whole run to this `file`, for go tool pprof")
	return cmd
}

func profileCPU(path string) (stop func(), _ error) {
	file, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	return func() {
		pprof.StopCPUProfile()
		_ = file.Close() // pprof reports a file that is cut short
	}, pprof.StartCPUProfile(file)
}

func serve(ctx context.Context, load func() (node.Config, error), withDemo bool, stdout, stderr io.Writer) error {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	cfg, err := load()
	if err != nil {
		return err
	}
	var level slog.LevelVar
	level.Set(cfg.LogLevel)
	logger := slog.New(slog.NewTextHandler(stderr, &slog.HandlerOptions{Level: &level}))
	n, err := startNode(ctx, cfg, withDemo, logger)
	if err != nil {
		if errors.Is(err, context.Canceled) { // it was stopped while it waited for its cluster
			return nil
		}
		return err
	}
	fmt.Fprint(stdout, greeting(n, cfg))
	if withDemo {
		fmt.Fprintf(stdout, "\nSee why the sample's agent forgot an instruction:\n  %s\n", inspectorLink(cfg.Data, n.URL, demo.Link))
	}
	if warning := n.SyncWarning(ctx); warning != "" {
		logger.Warn(warning)
	}
	n.Probe(ctx)
	for {
		select {
		case <-ctx.Done():
			logger.Info("stopping")
			return n.Stop()
		case <-n.Welcome().Done():
			return leave(n, logger)
		case <-hangups:
		}
		var needRestart []string
		if cfg, err = load(); err == nil {
			needRestart, err = n.Reload(ctx, cfg)
		}
		if err != nil {
			logger.Error("the configuration was not reloaded, and stays as it was", "error", err)
			continue
		}
		logger.Info("reloaded the configuration")
		if level.Set(cfg.LogLevel); len(needRestart) > 0 {
			logger.Warn("some changed settings take effect only at a restart", "settings", strings.Join(needRestart, " "))
		}
	}
}

// leave stops a node that its cluster no longer takes. A removal was asked for, so it is no failure.
func leave(n *node.Node, logger *slog.Logger) error {
	cause := context.Cause(n.Welcome())
	if errors.Is(cause, members.ErrRemoved) {
		logger.Warn("stopping", "cause", cause)
		cause = nil
	}
	return errors.Join(cause, n.Stop())
}

func startNode(ctx context.Context, cfg node.Config, withDemo bool, logger *slog.Logger) (*node.Node, error) {
	if withDemo {
		if err := demo.Run(ctx, cfg, logger); err != nil {
			return nil, err
		}
	}
	return node.Start(ctx, cfg, logger)
}

func greeting(n *node.Node, cfg node.Config) string {
	model, invitation, authorization := "offline", "Try it:", ""
	if cfg.Upstream.BaseURL != "" || len(cfg.Backends) > 0 {
		names := slices.DeleteFunc(slices.Sorted(maps.Keys(cfg.Routes.Models)), func(name string) bool { return strings.HasSuffix(name, "*") })
		names = append(names, cfg.Routes.Summary.Model)
		if model = cmp.Or(names[0], "MODEL"); names[0] == "" {
			invitation = "Try it, with a model's name for MODEL:"
		}
	}
	if cfg.Token != "" || len(cfg.Tokens) > 0 {
		authorization = ` -H "Authorization: Bearer $PIPELINE_TOKEN"`
	}
	if token := neededToken(cfg.Data, n.URL); token != "" {
		authorization = " -H 'Authorization: Bearer " + token + "'"
		invitation = "Clients need the token below as their API key, until the gateway stops. Verbs and engines find\n" +
			"it in the data folder: name that in PIPELINE_DATA if it is not the default.\n\n" + invitation
	}
	body := fmt.Sprintf(`{"model":%s,"messages":[{"role":"user","content":"Hello"}]}`, engine.JSONString(model))
	return fmt.Sprintf(`Turnpipe is listening on %s
  %s
  engine  %s
  bus     %s
  data    %s

The inspector is at %[9]s

%[6]s
  curl %[1]s/v1/chat/completions%[7]s -H 'X-Session-Key: demo' -H 'Content-Type: application/json' -d '%[8]s'
`, n.URL, backendLines(n, cfg), n.Engines.Selected(engine.SlotContextEngine), n.BusURL(), cfg.Data, invitation, authorization, strings.ReplaceAll(body, "'", `'\''`),
		inspectorLink(cfg.Data, n.URL, "/"))
}

func backendLines(n *node.Node, cfg node.Config) string {
	var lines []string
	if cfg.Upstream.BaseURL != "" || len(n.Models.Named) == 0 {
		lines = append(lines, "model   "+n.Models.Upstream.Name())
	}
	for _, name := range slices.Sorted(maps.Keys(n.Models.Named)) {
		lines = append(lines, fmt.Sprintf("backend %s (%s): %s", name, n.Models.Named[name].API(), n.Models.Named[name].Name()))
	}
	return strings.Join(lines, "\n  ")
}
