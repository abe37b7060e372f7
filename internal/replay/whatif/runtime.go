package whatif

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/bus"
	"github.com/turnpipe/turnpipe/internal/bus/protocol"
	"github.com/turnpipe/turnpipe/internal/turn"
)

// The deadlines are generous, since a rerun is no test of speed.
const (
	callTimeout    = time.Minute
	compactTimeout = 10 * time.Minute
)

var errReadOnly = errors.New("this call may only read: the host calls compact and maintain for changes")

// runtime is what the engine is lent for the calls of one operation.
type runtime struct {
	*host
	// lease, if set, keeps the runtime valid between its calls.
	lease                         context.Context
	calling, readOnly, background bool
	// fence is how many entries can be read, and base is the default base of a rewrite.
	fence int
	base  string
}

func (h *host) lend() *runtime { return &runtime{host: h, fence: math.MaxInt} }

func (h *host) lendUnder(lease context.Context) *runtime {
	return &runtime{host: h, lease: lease, fence: math.MaxInt}
}

// call makes a call, if the engine has the method.
func (rt *runtime) call(ctx context.Context, method protocol.Method, params, result any) (err error) {
	if !rt.engine.Has(method) {
		return nil
	}
	req := bus.Request{Method: method, SessionID: rt.s.ID, Params: params, Timeout: callTimeout, Runtime: rt, Lease: rt.lease}
	switch method {
	case protocol.Assemble, protocol.AfterTurn:
		req.Context = &bus.Context{ID: rt.s.ContextID, Entries: rt.s.Context}
	case protocol.Compact, protocol.Maintain:
		req.Timeout = compactTimeout
	}
	rt.calling, rt.base = true, turn.Cursor(rt.s, len(rt.s.Path))
	rt.mu.Unlock()
	if assembled, ok := result.(*engine.AssembleResult); ok {
		*assembled, err = rt.engine.Assemble(ctx, req)
	} else {
		err = rt.engine.Call(ctx, req, result)
	}
	rt.mu.Lock()
	if rt.calling = false; err != nil && ctx.Err() == nil {
		return fmt.Errorf("the engine %s failed in %s: %w", rt.engine.Info().ID, method, err)
	}
	return err
}

func (rt *runtime) accepts(param engine.HostParam) bool {
	accepted := rt.engine.Info().AcceptedHostParams
	return accepted == nil || slices.Contains(accepted, param)
}

// about returns the host fields that the engine accepts and the method has.
func (rt *runtime) about(method protocol.Method) engine.Call {
	id := rt.engine.Info().ID
	call := engine.Call{
		SessionID:   turn.SessionIDFor(rt.s, id),
		AbortSignal: method == protocol.Compact || method == protocol.Maintain && rt.accepts(engine.ParamAbortSignal),
	}
	if rt.accepts(engine.ParamSessionKey) {
		call.SessionKey = rt.s.Key
	}
	if method == protocol.Ingest || method == protocol.IngestBatch {
		return call
	}
	if method != protocol.Assemble && rt.accepts(engine.ParamSessionTarget) {
		call.SessionTarget = &engine.SessionTarget{SessionID: call.SessionID, SessionKey: call.SessionKey}
	}
	if rt.accepts(engine.ParamRuntimeContext) {
		call.RuntimeContext = &engine.RuntimeContext{
			TokenBudget: rt.historyBudget(), CurrentTokenCount: engine.TotalTokens(rt.s.Context), AllowDeferredCompactionExecution: rt.background,
		}
	}
	if rt.accepts(engine.ParamRuntimeSettings) {
		s := &engine.RuntimeSettings{SchemaVersion: 1}
		s.Runtime.Host, s.Runtime.Mode = "turnpipe", "normal"
		s.Model.Requested, s.Model.Resolved = rt.model, rt.model
		s.ContextEngineSelection.SelectedID, s.ContextEngineSelection.Source = id, "configured"
		s.Limits.PromptTokenBudget = rt.limits.PromptLimit(0)
		call.RuntimeSettings = s
	}
	return call
}

// serve answers one of the engine's requests, which come on goroutines of their own.
func serve[R any](rt *runtime, writes bool, answer func() (R, error)) (none R, err error) {
	rt.mu.Lock()
	defer rt.mu.Unlock()
	switch {
	case !rt.calling && (rt.lease == nil || rt.lease.Err() != nil):
		return none, engine.ErrLeaseEnded
	case writes && rt.readOnly:
		return none, errReadOnly
	}
	return answer()
}

// ReadTranscript implements [engine.Runtime].
func (rt *runtime) ReadTranscript(_ context.Context, req engine.ReadRequest) (engine.Page, error) {
	return serve(rt, false, func() (engine.Page, error) { return turn.ReadPage(rt.s, rt.fence, req), nil })
}

// RewriteTranscriptEntries implements [engine.Runtime].
func (rt *runtime) RewriteTranscriptEntries(_ context.Context, req engine.RewriteRequest) (engine.MaintainResult, error) {
	return serve(rt, true, func() (engine.MaintainResult, error) {
		req.Base = cmp.Or(req.Base, rt.base)
		batch, result, err := turn.Rewrite(rt.s, rt.env, rt.engine.Info().ID, req)
		if len(batch) > 0 {
			err = rt.write(batch...)
			rt.base = turn.Cursor(rt.s, len(rt.s.Path))
		}
		return result, err
	})
}

// DelegateCompaction implements [engine.Runtime].
func (rt *runtime) DelegateCompaction(ctx context.Context, params engine.CompactParams) (engine.CompactResult, error) {
	return serve(rt, true, func() (engine.CompactResult, error) {
		if params.Written == nil {
			return rt.summarise(ctx, params)
		}
		batch, result, err := turn.RecordWritten(rt.s, rt.env, rt.engine.Info().ID, *params.Written)
		if len(batch) > 0 {
			err = rt.write(batch...)
		}
		return result, err
	})
}

// Complete implements [engine.Runtime].
func (rt *runtime) Complete(ctx context.Context, req engine.CompleteRequest) (engine.Completion, error) {
	return serve(rt, false, func() (engine.Completion, error) { return rt.complete(ctx, req) })
}

// SearchMemory implements [engine.Runtime].
func (rt *runtime) SearchMemory(context.Context, engine.MemoryQuery) (engine.MemoryResult, error) {
	return serve(rt, false, func() (engine.MemoryResult, error) {
		rt.note("the engine searched memory, which is empty in a rerun")
		return engine.MemoryResult{Hits: []engine.MemoryHit{}}, nil
	})
}
