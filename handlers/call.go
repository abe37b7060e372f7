package handlers

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/bus"
	"github.com/turnpipe/turnpipe/internal/bus/protocol"
	"github.com/turnpipe/turnpipe/internal/registry"
	"github.com/turnpipe/turnpipe/internal/sessions"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/projections"
)

var (
	// describedMethods have the host fields runtimeSettings and runtimeContext.
	describedMethods = []protocol.Method{
		protocol.Bootstrap, protocol.Assemble, protocol.Compact, protocol.CommitTurn, protocol.AfterTurn, protocol.Maintain, protocol.CallTool,
	}
	// owedMethods are those whose failure leaves a commit owed.
	owedMethods = []protocol.Method{protocol.Bootstrap, protocol.Ingest, protocol.IngestBatch, protocol.CommitTurn}
)

// about returns what a call says of its session: the host fields that the engine
// accepts and the method has, and no others.
func (rt *runtime) about(method protocol.Method) engine.Call {
	e, described := rt.engine, slices.Contains(describedMethods, method)
	call := engine.Call{
		SessionID:   rt.knownAs(),
		Tenant:      rt.tenant,
		AbortSignal: method == protocol.Compact || method == protocol.Maintain && e.accepts(engine.ParamAbortSignal),
	}
	if e.accepts(engine.ParamSessionKey) {
		call.SessionKey = rt.key
	}
	if described && method != protocol.Assemble && e.accepts(engine.ParamSessionTarget) {
		call.SessionTarget = &engine.SessionTarget{SessionID: call.SessionID, SessionKey: call.SessionKey}
	}
	if described && e.accepts(engine.ParamRuntimeContext) {
		call.RuntimeContext = &engine.RuntimeContext{
			TokenBudget: rt.historyBudget(), CurrentTokenCount: engine.TotalTokens(rt.context().Entries),
			AllowDeferredCompactionExecution: rt.background,
		}
	}
	if described && e.accepts(engine.ParamRuntimeSettings) {
		s := &engine.RuntimeSettings{SchemaVersion: 1}
		s.Runtime.Host, s.Runtime.Mode = "turnpipe", "normal"
		s.Model.Requested, s.Model.Resolved = rt.model, rt.model
		s.ContextEngineSelection.SelectedID, s.ContextEngineSelection.Source = e.Owed, "configured"
		s.Limits.PromptTokenBudget = rt.models.Describe(rt.model).PromptLimit(0)
		call.RuntimeSettings = s
	}
	return call
}

// knownAs returns the id that the engine knows the session by.
func (rt *runtime) knownAs() (id string) {
	rt.Read(func(state *projections.Session) {
		if id = rt.guard.SessionID; state.ID == id {
			id = turn.SessionIDFor(state, rt.engine.ID())
		}
	})
	return id
}

// call makes one lifecycle call, with rt as its runtime. The error is an
// [*engineFailure] unless the caller has gone or the engine is legacy.
func (rt *runtime) call(ctx context.Context, method protocol.Method, params any, messages *bus.Context, result any) (err error) {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if q := rt.p.cfg.Engines.Quarantined(rt.engine.ID(), rt.tenant); q != nil {
		return &engineFailure{reason: q.ReasonFor(rt.source())}
	}
	if rt.p.cfg.Engines.Disabled(rt.engine.ID()) {
		return &engineFailure{reason: "the engine " + rt.engine.ID() + " is disabled", sound: true}
	}
	// The request's session id keys the worker's cache, which no successor id should confuse.
	req := bus.Request{
		Method: method, SessionID: rt.guard.SessionID, Params: params, Context: messages, Timeout: rt.timeout(method), Runtime: rt,
	}
	if rt.guard.Lease != nil {
		req.Lease = rt.guard.Lease.Context
	}
	// A notice can be of a deleted session, whose key another has now. So it has no runtime.
	if notice, is := params.(engine.JSON); is {
		req.SessionID, _ = notice.Get("sessionId").Text()
		req.Runtime = nil
	}
	rt.beginCall()
	if method == protocol.Assemble {
		req.Known = rt.known()
	}
	calling, span := rt.startCall(ctx, rt.engine.ID(), method)
	if assembled, ok := result.(*engine.AssembleResult); ok {
		*assembled, err = rt.engine.Assemble(calling, req)
	} else {
		err = rt.engine.Call(calling, req, result)
	}
	endSpan(span, err)
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case isToolFailure(method, err):
		return err
	case rt.engine.stateless():
		return sessions.Unavailable(fmt.Errorf("%s: %w", method, err))
	case errors.Is(err, bus.ErrBus): // legacy's queue is this node's own, and may well work
		return &engineFailure{reason: fmt.Sprintf("the engine %s could not be reached for %s: %v", rt.engine.ID(), method, err)}
	}
	return rt.blame(ctx, method, err)
}

// known is for assemble, whose runtime has no fence.
func (rt *runtime) known() protocol.Known {
	known := protocol.Known{NoMemory: !rt.p.cfg.Engines.HasMemory()}
	rt.Read(func(state *projections.Session) {
		if rt.guard.Holds(state, rt.p.Now()) {
			known.TranscriptEnd = rt.base
		}
	})
	return known
}

// blame records a failed call, and quarantines the engine unless the host or the
// provider had let it down.
func (rt *runtime) blame(ctx context.Context, method protocol.Method, cause error) error {
	fenced := method == protocol.Assemble && errors.Is(cause, engine.ErrFence)
	excused := rt.busy.Load() > 0 || rt.troubled.Load() || fenced
	cause = rt.withoutChildKey(cause)
	failed := &events.EngineFailed{
		Engine: rt.engine.ID(), Operation: string(method), Cause: rt.loggable(cause), Notice: rt.notice.ID,
		Quarantined: !excused || errors.Is(cause, bus.ErrMissing),
		Owed:        slices.Contains(owedMethods, method) && !errors.Is(cause, bus.ErrMissing),
	}
	failure := &engineFailure{fmt.Sprintf("the engine %s could not serve %s: %s", failed.Engine, method, failed.Cause), fenced}
	if failed.Quarantined {
		failure.reason = rt.p.cfg.Engines.Quarantine(rt.engine.Client, rt.tenant, string(method), cause, rt.quoted()).ReasonFor(rt.source())
	} else {
		rt.p.cfg.Logger.Warn("an engine's call failed through no fault of its own", "engine", failed.Engine, "operation", method, "cause", registry.Brief(cause))
	}
	rt.report("record an engine's failure", rt.Record(ctx, sessions.Guard{SessionID: rt.guard.SessionID}, failed))
	return failure
}

func (rt *runtime) timeout(method protocol.Method) time.Duration {
	settings := rt.p.settings()
	switch {
	case method == protocol.Compact || rt.background:
		return settings.CompactTimeout + settings.CallTimeout // time to report that its summariser ran out of time
	case method == protocol.Bootstrap || method == protocol.Maintain:
		return settings.MaintainTimeout
	}
	return settings.CallTimeout
}
