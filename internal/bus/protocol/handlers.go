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
	// params is a json.RawMessage, or what the host has lent.
	params  any
	callID  string
	runtime engine.Runtime
	// context belongs to the cache or the host, and reaches only an [engine.Borrower] uncopied.
	context []engine.Entry
}

func (in input) bind(c *engine.Call) { c.CallID, c.Runtime = in.callID, in.runtime }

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

// handlersOf finds the methods that e implements. It gets a copy of each context, unless it borrows them.
func handlersOf(e engine.Engine, borrows bool) map[Method]handler {
	lend := deepCopy
	if borrows {
		lend = slices.Clip
	}
	handlers := map[Method]handler{
		Ingest:  handle(e.Ingest, func(p *engine.IngestParams, in input) { in.bind(&p.Call) }),
		Compact: handle(e.Compact, func(p *engine.CompactParams, in input) { in.bind(&p.Call) }),
		Assemble: func(ctx context.Context, in input) (any, error) {
			p, err := paramsOf[engine.AssembleParams](in)
			if err != nil {
				return nil, err
			}
			in.bind(&p.Call)
			p.Messages = lend(in.context)
			result, err := e.Assemble(ctx, p)
			return compress(result, in.context), err
		},
	}
	if e, ok := e.(engine.Bootstrapper); ok {
		handlers[Bootstrap] = handle(e.Bootstrap, func(p *engine.BootstrapParams, in input) { in.bind(&p.Call) })
	}
	if e, ok := e.(engine.BatchIngester); ok {
		handlers[IngestBatch] = handle(e.IngestBatch, func(p *engine.IngestBatchParams, in input) { in.bind(&p.Call) })
	}
	if e, ok := e.(engine.TurnCommitter); ok {
		handlers[CommitTurn] = handle(e.CommitTurn, func(p *engine.CommitTurnParams, in input) { in.bind(&p.Call) })
	}
	if e, ok := e.(engine.AfterTurner); ok {
		handlers[AfterTurn] = handle(e.AfterTurn, func(p *engine.AfterTurnParams, in input) {
			in.bind(&p.Call)
			p.Messages = lend(in.context)
		})
	}
	if e, ok := e.(engine.Maintainer); ok {
		handlers[Maintain] = handle(e.Maintain, func(p *engine.MaintainParams, in input) { in.bind(&p.Call) })
	}
	if e, ok := e.(engine.SubagentPreparer); ok {
		handlers[PrepareSubagentSpawn] = handle(e.PrepareSubagentSpawn, func(p *engine.SubagentSpawnParams, in input) { in.bind(&p.Call) })
		handlers[RollbackSubagentSpawn] = handle(withEmptyResult(e.RollbackSubagentSpawn), func(p *engine.SubagentRollbackParams, in input) { in.bind(&p.Call) })
	}
	if e, ok := e.(engine.SubagentWatcher); ok {
		handlers[OnSubagentEnded] = handle(withEmptyResult(e.OnSubagentEnded), func(p *engine.SubagentEndedParams, in input) { in.bind(&p.Call) })
	}
	if e, ok := e.(engine.ToolCaller); ok {
		handlers[CallTool] = handle(withContent(e), func(p *engine.CallToolParams, in input) {
			in.bind(&p.Call)
			p.Messages = lend(in.context)
		})
	}
	if e, ok := e.(engine.Forgetter); ok {
		handlers[OnSessionDeleted] = handle(withEmptyResult(e.OnSessionDeleted), func(p *engine.SessionDeletedParams, in input) { in.bind(&p.Call) })
	}
	return handlers
}

func withEmptyResult[P any](method func(context.Context, P) error) func(context.Context, P) (struct{}, error) {
	return func(ctx context.Context, params P) (struct{}, error) { return struct{}{}, method(ctx, params) }
}

// withContent gives a tool's empty result the member that the protocol requires.
func withContent(e engine.ToolCaller) func(context.Context, engine.CallToolParams) (engine.CallToolResult, error) {
	return func(ctx context.Context, p engine.CallToolParams) (engine.CallToolResult, error) {
		result, err := e.CallTool(ctx, p)
		if result.Content == nil {
			result.Content = []engine.Block{}
		}
		return result, err
	}
}

// handle makes the handler of a method. Complete fills in the parameters that do not travel as JSON.
func handle[P, R any](method func(context.Context, P) (R, error), complete func(*P, input)) handler {
	return func(ctx context.Context, in input) (any, error) {
		params, err := paramsOf[P](in)
		if err != nil {
			return nil, err
		}
		complete(&params, in)
		return method(ctx, params)
	}
}

func paramsOf[P any](in input) (params P, err error) {
	if lent, is := in.params.(P); is {
		return lent, nil
	}
	text, isText := in.params.(json.RawMessage)
	if !isText { // a notice is lent as the log has it
		text, err = jsonv1.Marshal(in.params)
	}
	if err == nil {
		err = decodeFromHost(text, &params)
	}
	if err != nil {
		return params, fmt.Errorf("unreadable parameters: %w", err)
	}
	return params, nil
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
