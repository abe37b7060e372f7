package handlers

import (
	"context"
	"errors"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/transcript"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/bus"
	"github.com/turnpipe/turnpipe/internal/bus/protocol"
	"github.com/turnpipe/turnpipe/internal/sessions"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/internal/wire"
)

// Spans leave the gateway, so they hold no message, no key, and no error's text,
// which can quote either.

const (
	pluginKey = attribute.Key("turnpipe.plugin.id")

	maxLabelBytes = 256
)

// startSpan costs next to nothing without a tracer.
func (p *Pipeline) startSpan(ctx context.Context, name string, attrs ...attribute.KeyValue) (context.Context, trace.Span) {
	if p.cfg.Tracer == nil {
		return ctx, noop.Span{}
	}
	return p.cfg.Tracer.Start(ctx, name, trace.WithSpanKind(trace.SpanKindClient), trace.WithAttributes(attrs...))
}

func endSpan(span trace.Span, err error) {
	if err != nil {
		span.SetAttributes(semconv.ErrorTypeKey.String(errorType(err)))
		span.SetStatus(codes.Error, "")
	}
	span.End()
}

func errorType(err error) string {
	if failure, ok := errors.AsType[*wire.Failure](err); ok {
		return "upstream_" + string(failure.Kind)
	}
	switch {
	case errors.Is(err, context.Canceled), errors.Is(err, engine.ErrLeaseEnded):
		return "cancelled"
	case errors.Is(err, bus.ErrBus):
		return "bus_unavailable"
	case errors.Is(err, bus.ErrMissing):
		return "no_worker"
	case errors.Is(err, bus.ErrOverdue), errors.Is(err, context.DeadlineExceeded):
		return "timeout"
	case errors.Is(err, sessions.ErrConflict):
		return "conflict"
	}
	return semconv.ErrorTypeOther.Value.AsString()
}

// label bounds a name that a client or a provider chose. One string that is not
// UTF-8 would cost the exporter its whole batch.
func label(name string) string {
	return strings.ToValidUTF8(transcript.Clip(name, maxLabelBytes), "\uFFFD")
}

// startCall starts the span of a lifecycle call. The bus carries it to the plugin.
func (rt *runtime) startCall(ctx context.Context, plugin string, method protocol.Method) (context.Context, trace.Span) {
	return rt.p.startSpan(ctx, string(method)+" "+plugin, pluginKey.String(plugin), semconv.GenAIConversationID(rt.guard.SessionID))
}

// providerNames say which API is spoken, whoever serves it.
var providerNames = map[string]attribute.KeyValue{
	"openai": semconv.GenAIProviderNameOpenAI, "responses": semconv.GenAIProviderNameOpenAI,
	"anthropic": semconv.GenAIProviderNameAnthropic, "command": semconv.GenAIProviderNameKey.String("command"),
}

func (p *Pipeline) startModelSpan(ctx context.Context, sessionID string, m turn.Model, name string) (context.Context, trace.Span) {
	if p.cfg.Tracer == nil {
		return ctx, noop.Span{}
	}
	name = label(name)
	ctx, span := p.startSpan(ctx, "chat "+name, semconv.GenAIOperationNameChat, providerNames[m.API], semconv.GenAIRequestModel(name))
	if sessionID != "" {
		span.SetAttributes(semconv.GenAIConversationID(sessionID))
	}
	return ctx, span
}

// describeReply leaves out what the provider did not say.
func describeReply(reply wire.Reply) (attrs []attribute.KeyValue) {
	add := func(attr attribute.KeyValue, known bool) {
		if known {
			attrs = append(attrs, attr)
		}
	}
	add(semconv.GenAIResponseID(label(reply.ID)), reply.ID != "")
	add(semconv.GenAIResponseModel(label(reply.Model)), reply.Model != "")
	add(semconv.GenAIResponseFinishReasons(label(reply.FinishReason)), reply.FinishReason != "")
	add(semconv.GenAIUsageInputTokens(reply.Usage.Input), reply.Usage.Input > 0)
	add(semconv.GenAIUsageOutputTokens(reply.Usage.Output), reply.Usage.Output > 0)
	return attrs
}

// observeWrite gives a write a span only within a trace, so that bookkeeping starts none.
func (p *Pipeline) observeWrite(ctx context.Context, frame events.Frame) (done func(error)) {
	var span trace.Span = noop.Span{}
	if trace.SpanContextFromContext(ctx).IsSampled() {
		_, span = p.startSpan(ctx, "append log")
	}
	return func(err error) {
		endSpan(span, err)
		if err == nil {
			p.metrics.count(frame)
		}
	}
}
