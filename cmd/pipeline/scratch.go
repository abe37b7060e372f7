package main

import (
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/spf13/cobra"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/node"
	"github.com/turnpipe/turnpipe/internal/work"
)

// useScratch points the client at a gateway of its own, which has that engine selected
// and none of the user's settings. Stop leaves nothing of it.
func (c *client) useScratch(cmd *cobra.Command, id string, command []string) (stop func() error, _ error) {
	commands := map[string]node.Command{}
	if len(command) > 0 {
		commands[id] = node.Command{Args: command}
	}
	logger := slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	n, token, err := node.StartScratch(cmd.Context(), logger, commands, "--engine", id)
	if err != nil {
		return nil, err
	}
	c.server, c.token = n.URL, token
	for deadline := time.Now().Add(workerWait); err == nil; err = work.Sleep(cmd.Context(), 50*time.Millisecond) {
		switch status := n.Engines.Status(id, ""); {
		case status.State == "ready" && status.Slot == engine.SlotContextEngine:
			return n.Stop, nil
		case len(command) == 0:
			return nil, errors.Join(fmt.Errorf("no engine %q is built in: give its command after --", id), n.Stop())
		case time.Now().After(deadline):
			return nil, errors.Join(fmt.Errorf("the command did not register the engine %q within %s", id, workerWait), n.Stop())
		}
	}
	return nil, errors.Join(err, n.Stop())
}
