package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/turnpipe/turnpipe/internal/gateway"
	"github.com/turnpipe/turnpipe/internal/node"
	"github.com/turnpipe/turnpipe/internal/registry"
)

// useScratch points the client at a gateway of its own, which has that engine selected
// and none of the user's settings. Stop leaves nothing of it.
func (c *client) useScratch(cmd *cobra.Command, id string, command []string) (stop func(), _ error) {
	dir, err := os.MkdirTemp("", "pipeline-scratch-")
	if err != nil {
		return nil, err
	}
	settings := map[string]string{
		"PIPELINE_DATA": dir, "PIPELINE_LISTEN": "127.0.0.1:0", "PIPELINE_BUS_LISTEN": "127.0.0.1:0", "PIPELINE_TOKEN": rand.Text(),
		"PIPELINE_ENGINE": id, "PIPELINE_SYNC": "periodic", "PIPELINE_SHUTDOWN_TIMEOUT": "2s",
	}
	cfg, err := node.LoadConfig(node.Flags(), func(name string) string { return settings[name] })
	if len(command) > 0 {
		cfg.Commands = map[string]node.Command{id: {Args: command}}
	}
	var n *node.Node
	if err == nil {
		n, err = node.Start(cmd.Context(), cfg, slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: slog.LevelWarn})))
	}
	stop = func() {
		if n != nil {
			_ = n.Stop() // its folder goes anyway
		}
		_ = os.RemoveAll(dir)
	}
	if err == nil {
		c.server, c.token = n.URL, cfg.Token
		err = c.awaitEngine(cmd.Context(), id, len(command) > 0)
	}
	if err != nil {
		stop()
		return nil, err
	}
	return stop, nil
}

func (c *client) awaitEngine(ctx context.Context, id string, started bool) error {
	const pause = 50 * time.Millisecond
	for deadline := time.Now().Add(workerWait); ; time.Sleep(pause) {
		engines, err := call[gateway.Page[registry.Status]](ctx, c, http.MethodGet, "/api/v1/engines", nil)
		switch {
		case err != nil || slices.ContainsFunc(engines.Data, func(s registry.Status) bool { return s.ID == id && s.State == "ready" }):
			return cmp.Or(ctx.Err(), err)
		case !started:
			return fmt.Errorf("no engine %q is built in: give its command after --", id)
		case time.Now().After(deadline):
			return fmt.Errorf("the command did not register the engine %q within %s", id, workerWait)
		}
	}
}
