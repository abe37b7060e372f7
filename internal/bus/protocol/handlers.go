package protocol

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"runtime/debug"
	"slices"

	jsonv1 "github.com/go-json-experiment/json/v1"

	"github.com/turnpipe/turnpipe/engine"
)

// handler runs one of an engine's methods.
type handler func(context.Context, input) (any, error)

// input is a call with all its parts fetched.
type input struct {
	params  json.RawMessage
	callID  string
	runtime engine.Runtime
	// context belongs to the cache or the host, and must not reach the engine uncopied.
	context []engine.Entry
}

func (in input) call() engine.Call { return engine.Call{CallID: in.callID, Runtime: in.runtime} }

// safely turns a panic into an error.
func (h handler) safely(ctx context.Context, in input, logger *slog.Logger) (result any, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			logger.Error("the engine panicked", "panic", cause, "stack", string(debug.Stack()))
			err = fmt.Errorf("panic: %v", cause)
		}
	}()
	return h(ctx, in)
}

func methodsOf(handlers map[Method]handler) []Method { return slices.Sorted(maps.Keys(handlers)) }

// handlersOf finds the methods that e implements.
func handlersOf(e engine.Engine, readsOnly bool) map[Method]handler {
	lend := deepCopy
	if readsOnly {
		lend = slices.Clip
	}
	handlers := map[Method]handler{
		Ingest: func(ctx context.Context, in input) (any, error) {
			return invoke(ctx, in, e.Ingest, engine.IngestParams{Call: in.call()})
		},
		Compact: func(ctx context.Context, in input) (any, error) {
			return invoke(ctx, in, e.Compact, engine.CompactParams{Call: in.call()})
		},
		Assemble: func(ctx context.Context, in input) (any, error) {
			result, err := invoke(ctx, in, e.Assemble, engine.AssembleParams{Call: in.call(), Messages: lend(in.context)})
			return compress(result, in.context), err
		},
	}
	if e, ok := e.(engine.Bootstrapper); ok {
		handlers[Bootstrap] = func(ctx context.Context, in input) (any, error) {
			return invoke(ctx, in, e.Bootstrap, engine.BootstrapParams{Call: in.call()})
		}
	}
	if e, ok := e.(engine.BatchIngester); ok {
		handlers[IngestBatch] = func(ctx context.Context, in input) (any, error) {
			return invoke(ctx, in, e.IngestBatch, engine.IngestBatchParams{Call: in.call()})
		}
	}
	if e, ok := e.(engine.TurnCommitter); ok {
		handlers[CommitTurn] = func(ctx context.Context, in input) (any, error) {
			return invoke(ctx, in, e.CommitTurn, engine.CommitTurnParams{Call: in.call()})
		}
	}
	if e, ok := e.(engine.AfterTurner); ok {
		handlers[AfterTurn] = func(ctx context.Context, in input) (any, error) {
			return invoke(ctx, in, e.AfterTurn, engine.AfterTurnParams{Call: in.call(), Messages: lend(in.context)})
		}
	}
	if e, ok := e.(engine.Maintainer); ok {
		handlers[Maintain] = func(ctx context.Context, in input) (any, error) {
			return invoke(ctx, in, e.Maintain, engine.MaintainParams{Call: in.call()})
		}
	}
	if e, ok := e.(engine.SubagentPreparer); ok {
		handlers[PrepareSubagentSpawn] = func(ctx context.Context, in input) (any, error) {
			return invoke(ctx, in, e.PrepareSubagentSpawn, engine.SubagentSpawnParams{Call: in.call()})
		}
		handlers[RollbackSubagentSpawn] = func(ctx context.Context, in input) (any, error) {
			return invoke(ctx, in, withEmptyResult(e.RollbackSubagentSpawn), engine.SubagentRollbackParams{Call: in.call()})
		}
	}
	if e, ok := e.(engine.SubagentWatcher); ok {
		handlers[OnSubagentEnded] = func(ctx context.Context, in input) (any, error) {
			return invoke(ctx, in, withEmptyResult(e.OnSubagentEnded), engine.SubagentEndedParams{Call: in.call()})
		}
	}
	if e, ok := e.(engine.ToolCaller); ok {
		handlers[CallTool] = func(ctx context.Context, in input) (any, error) {
			result, err := invoke(ctx, in, e.CallTool, engine.CallToolParams{Call: in.call(), Messages: lend(in.context)})
			if result.Content == nil {
				result.Content = []engine.Block{}
			}
			return result, err
		}
	}
	if e, ok := e.(engine.Forgetter); ok {
		handlers[OnSessionDeleted] = func(ctx context.Context, in input) (any, error) {
			return invoke(ctx, in, withEmptyResult(e.OnSessionDeleted), engine.SessionDeletedParams{Call: in.call()})
		}
	}
	return handlers
}

func withEmptyResult[P any](method func(context.Context, P) error) func(context.Context, P) (struct{}, error) {
	return func(ctx context.Context, params P) (struct{}, error) { return struct{}{}, method(ctx, params) }
}

// invoke fills in the fields of params that travel as JSON, and calls method.
func invoke[P, R any](ctx context.Context, in input, method func(context.Context, P) (R, error), params P) (result R, err error) {
	if err := jsonv1.Unmarshal(in.params, &params); err != nil {
		return result, fmt.Errorf("unreadable parameters: %w", err)
	}
	return method(ctx, params)
}

// deepCopy makes two allocations however many entries there are. All else that
// an entry holds is strings.
func deepCopy(entries []engine.Entry) []engine.Entry {
	count := 0
	for i := range entries {
		count += len(entries[i].Content)
	}
	copied, blocks := append([]engine.Entry{}, entries...), make([]engine.Block, 0, count)
	for i := range copied {
		if content := copied[i].Content; content != nil {
			blocks = append(blocks, content...)
			copied[i].Content = blocks[len(blocks)-len(content) : len(blocks) : len(blocks)]
		}
	}
	return copied
}
