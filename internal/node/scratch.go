package node

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"slices"
	"time"

	"github.com/turnpipe/turnpipe/internal/bus"
)

// scratchGrace is how long the command of [Node.AwaitWorker] gets to stop.
const scratchGrace = 5 * time.Second

// PrivateConfig has none of the user's settings, and only these flags of pipeline serve. Its
// node listens on free loopback ports, and takes a token that only the caller has.
func PrivateConfig(flags ...string) (Config, error) {
	set := Flags()
	if err := set.Parse(append(flags, "--listen=127.0.0.1:0", "--bus-listen=127.0.0.1:0")); err != nil {
		return Config{}, err
	}
	variables := map[string]string{"PIPELINE_TOKEN": rand.Text()}
	return LoadConfig(set, func(name string) string { return variables[name] })
}

// StartScratch starts a private node that leaves nothing behind when it stops.
func StartScratch(ctx context.Context, logger *slog.Logger, commands map[string]Command, flags ...string) (n *Node, token string, err error) {
	dir, err := os.MkdirTemp("", "pipeline-scratch-")
	if err != nil {
		return nil, "", err
	}
	remove := func() error { return os.RemoveAll(dir) }
	cfg, err := PrivateConfig(append(flags, "--data", dir, "--sync=periodic", "--shutdown-timeout=2s")...)
	if err == nil {
		cfg.Commands = commands
		n, err = Start(ctx, cfg, logger)
	}
	if err != nil {
		return nil, "", errors.Join(err, remove())
	}
	n.stops = slices.Insert(n.stops, 0, remove)
	return n, cfg.Token, nil
}

// AwaitWorker returns a plugin once a worker has registered it. If there are args, it first
// runs them as that worker, once, until the node stops. Its output goes to logger.
func (n *Node) AwaitWorker(ctx context.Context, id string, args []string, logger *slog.Logger) (*bus.Client, error) {
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	if len(args) > 0 {
		c := &commands{busURL: n.WorkerURL, grace: scratchGrace}
		n.background(func(ctx context.Context) {
			runtime.LockOSThread() // as in supervise
			giveUp(fmt.Errorf("its command ended: %w", c.runOnce(ctx, id, Command{Args: args}, logger)))
		})
	}
	n.workers.AwaitRemote(ctx, id)
	if client := n.workers.Remote(id); client != nil {
		return client, nil
	}
	return nil, fmt.Errorf("no worker has registered the engine %s: %w", id, context.Cause(ctx))
}
