package enginebus

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/turnpipe/turnpipe/engine"
)

// plugin is an engine or a memory plugin, ready to be served.
type plugin struct {
	declaration
	handlers map[Method]handler
	// disposer is nil if there is nothing to close.
	disposer engine.Disposer
}

func enginePlugin(e engine.Engine) plugin {
	return newPlugin(engine.SlotContextEngine, e.Info(), e, handlersOf(e))
}

func memoryPlugin(m engine.Memory) plugin {
	return newPlugin(engine.SlotMemory, m.Info(), m, map[Method]handler{
		Search: func(ctx context.Context, in input) (any, error) {
			return invoke(ctx, in, m.Search, engine.MemoryQuery{})
		},
	})
}

func newPlugin(slot engine.Slot, info engine.Info, value any, handlers map[Method]handler) plugin {
	disposer, _ := value.(engine.Disposer)
	return plugin{declaration{Slot: slot, Info: info, Methods: methodsOf(handlers)}, handlers, disposer}
}

// dispose does not wait past its deadline for a plugin that ignores that.
func (p plugin) dispose(logger *slog.Logger) error {
	const timeout = 10 * time.Second
	if p.disposer == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	done := make(chan error, 1)
	go func() {
		_, err := handler(func(ctx context.Context, _ input) (any, error) { return nil, p.disposer.Dispose(ctx) }).safely(ctx, input{}, logger)
		done <- err
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return fmt.Errorf("%s was not disposed of within %s", p.Info.ID, timeout)
	}
}
