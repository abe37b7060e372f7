package protocol

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"time"

	"github.com/turnpipe/turnpipe/engine"
)

// Plugin is an engine or a memory plugin, ready to be served.
type Plugin struct {
	Declaration
	// Borrows is true of an [engine.Borrower].
	Borrows  bool
	handlers map[Method]handler
	// disposer is nil if there is nothing to close.
	disposer engine.Disposer
}

// EnginePlugin treats e as an [engine.Borrower] if it is one, or if it is known to only read.
func EnginePlugin(e engine.Engine, readsOnly bool) Plugin {
	_, marked := e.(engine.Borrower)
	borrows := marked || readsOnly
	p := newPlugin(engine.SlotContextEngine, e.Info(), e, handlersOf(e, borrows))
	p.Borrows = borrows
	return p
}

// MemoryPlugin is [EnginePlugin] for a memory plugin.
func MemoryPlugin(m engine.Memory) Plugin {
	return newPlugin(engine.SlotMemory, m.Info(), m, map[Method]handler{
		Search: func(ctx context.Context, in input) (any, error) {
			q, err := paramsOf[engine.MemoryQuery](in)
			if err != nil {
				return nil, err
			}
			return m.Search(ctx, q)
		},
	})
}

func newPlugin(slot engine.Slot, info engine.Info, value any, handlers map[Method]handler) Plugin {
	disposer, _ := value.(engine.Disposer)
	return Plugin{Declaration: Declaration{Slot: slot, Info: info, Methods: methodsOf(handlers)}, handlers: handlers, disposer: disposer}
}

// Answer runs a method with no bus between, and encodes the outcome as a worker does.
func (p Plugin) Answer(ctx context.Context, m Method, call engine.Call, params json.RawMessage, entries []engine.Entry) []byte {
	in := input{callID: call.CallID, runtime: call.Runtime, params: params, context: entries}
	return EncodeAnswer(p.handlers[m].safely(ctx, in, slog.Default()))
}

// Dispose does not wait past its deadline for a plugin that ignores that.
func (p Plugin) Dispose(logger *slog.Logger) error {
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
