package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"time"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/bus"
	"github.com/turnpipe/turnpipe/internal/node"
	"github.com/turnpipe/turnpipe/legacy"
	"github.com/turnpipe/turnpipe/plugins/recall"
)

// workerWait is long enough for `go run` to compile a worker, or a person to start one.
const workerWait = 2 * time.Minute

// builtinEngines makes each engine that needs no process.
var builtinEngines = map[string]func() engine.Engine{
	engine.LegacyID: func() engine.Engine { return legacy.Engine{} },
	recall.ID:       func() engine.Engine { return recall.New(recall.Config{}) },
}

// withEngine lends use the engine, of which nothing is left afterwards.
func withEngine(ctx context.Context, id string, command []string, stderr io.Writer, use func(*bus.Client) error) (err error) {
	open, builtin := builtinEngines[id]
	switch {
	case id == engine.LegacyID && len(command) > 0:
		return fmt.Errorf("the engine %s is built in: give the id of the command's engine with --engine", id)
	case builtin && len(command) == 0:
		return use(bus.Direct(open()))
	}
	n, _, err := node.StartScratch(ctx, slog.New(slog.DiscardHandler), nil)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, n.Stop()) }()
	if len(command) == 0 {
		fmt.Fprintf(stderr, "The engine %s is not built in. Start its worker within %s, with\n  PIPELINE_BUS_URL=%s\n", id, workerWait, n.WorkerURL(id))
	}
	waiting, cancel := context.WithTimeoutCause(ctx, workerWait, fmt.Errorf("%s have passed", workerWait))
	defer cancel()
	client, err := n.AwaitWorker(waiting, id, command, slog.New(slog.NewTextHandler(stderr, nil)))
	if err != nil {
		return err
	}
	return use(client)
}
