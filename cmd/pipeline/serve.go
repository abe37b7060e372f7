package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/node"
)

func serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "serve", Short: "Run a gateway", Args: takes(0),
		Long: `Run a gateway.

Each flag is also a variable (--context-window is PIPELINE_CONTEXT_WINDOW) and a key
of the config file. Secrets have no flag: set PIPELINE_UPSTREAM_KEY for the upstream,
and PIPELINE_TOKEN for the token that clients must send.`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := node.LoadConfig(cmd.Flags(), os.Getenv)
			if err != nil {
				return err
			}
			return serve(cmd.Context(), cfg, cmd.OutOrStdout(), cmd.ErrOrStderr())
		},
	}
	cmd.Flags().SortFlags = false
	cmd.Flags().AddFlagSet(node.Flags())
	return cmd
}

func serve(ctx context.Context, cfg node.Config, stdout, stderr io.Writer) error {
	logger := slog.New(slog.NewTextHandler(stderr, &slog.HandlerOptions{Level: cfg.LogLevel}))
	n, err := node.Start(ctx, cfg, logger)
	if err != nil {
		return err
	}
	fmt.Fprint(stdout, greeting(n, cfg))
	// An upstream may well start after its gateway, so this is no reason to stop.
	if err := n.Model.Probe(ctx); err != nil && ctx.Err() == nil {
		logger.Warn(err.Error())
	}
	<-ctx.Done()
	logger.Info("stopping")
	return n.Stop()
}

func greeting(n *node.Node, cfg node.Config) string {
	model, invitation, authorization := "offline", "Try it:", ""
	if cfg.Upstream.BaseURL != "" {
		names := append(slices.Sorted(maps.Keys(cfg.Pipeline.Models)), cfg.Pipeline.SummaryModel)
		if model = cmp.Or(names[0], "MODEL"); names[0] == "" {
			invitation = "Try it, with a model's name for MODEL:"
		}
	}
	if cfg.Token != "" {
		authorization = ` -H "Authorization: Bearer $PIPELINE_TOKEN"`
	}
	body := fmt.Sprintf(`{"model":%s,"messages":[{"role":"user","content":"Hello"}]}`, engine.JSONString(model))
	return fmt.Sprintf(`Turnpipe is listening on %s
  model   %s
  engine  %s
  bus     %s
  data    %s

%s
  curl %[1]s/v1/chat/completions%[7]s -H 'X-Session-Key: demo' -H 'Content-Type: application/json' -d '%s'
`, n.URL, n.Model.Name(), cfg.Engine, n.BusURL(), cfg.Data, invitation, authorization, strings.ReplaceAll(body, "'", `'\''`))
}
