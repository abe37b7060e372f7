package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"time"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/enginebus"
	"github.com/turnpipe/turnpipe/internal/node"
	"github.com/turnpipe/turnpipe/legacy"
)

// workerWait is long enough for `go run` to compile a worker, or a person to start one.
const workerWait = 2 * time.Minute

// scratchEngines opens each built-in engine, given a folder that is removed afterwards.
var scratchEngines = map[string]func(dir string) (engine.Engine, error){
	engine.LegacyID: func(string) (engine.Engine, error) { return legacy.Engine{}, nil },
}

// withEngine lends use the engine, of which nothing is left afterwards.
func (w *whatIf) withEngine(ctx context.Context, stderr io.Writer, use func(*enginebus.Client) error) (err error) {
	open, builtin := scratchEngines[w.engine]
	switch {
	case builtin && len(w.command) > 0:
		return fmt.Errorf("the engine %s is built in: give the id of the command's engine with --engine", w.engine)
	case builtin:
		return withBuiltin(ctx, open, use)
	}
	bus, err := node.StartScratchBus(ctx, w.engine, slog.New(slog.NewTextHandler(stderr, nil)))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, bus.Close()) }()
	if len(w.command) == 0 {
		fmt.Fprintf(stderr, "The engine %s is not built in. Start its worker within %s, with\n  PIPELINE_BUS_URL=%s\n", w.engine, workerWait, bus.URL)
	}
	waiting, cancel := context.WithTimeoutCause(ctx, workerWait, fmt.Errorf("%s have passed", workerWait))
	defer cancel()
	client, err := bus.Await(waiting, w.command)
	if err != nil {
		return err
	}
	return use(client)
}

func withBuiltin(ctx context.Context, open func(dir string) (engine.Engine, error), use func(*enginebus.Client) error) error {
	dir, err := os.MkdirTemp("", "pipeline-engine-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	e, err := open(dir)
	if err != nil {
		return err
	}
	err = use(enginebus.Direct(e))
	if disposer, ok := e.(engine.Disposer); ok {
		err = errors.Join(err, disposer.Dispose(context.WithoutCancel(ctx)))
	}
	return err
}
