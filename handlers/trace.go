package handlers

import (
	"context"
	"errors"
	"strings"

	"github.com/tidwall/gjson"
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
	"github.com/turnpipe/turnpipe/internal/provider"
	"github.com/turnpipe/turnpipe/store"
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
	if failure, ok := errors.AsType[*provider.Error](err); ok {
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
	case errors.Is(err, store.ErrConflict):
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
	return rt.p.startSpan(ctx, string(method)+" "+plugin, pluginKey.String(plugin), semconv.GenAIConversationID(rt.hold.sessionID))
}

// providerNames say which API is spoken, whoever serves it.
var providerNames = map[provider.API]attribute.KeyValue{
	provider.APIOpenAI:    semconv.GenAIProviderNameOpenAI,
	provider.APIResponses: semconv.GenAIProviderNameOpenAI,
	provider.APIAnthropic: semconv.GenAIProviderNameAnthropic,
	provider.APICommand:   semconv.GenAIProviderNameKey.String(string(provider.APICommand)),
}

// askModel calls the model in a span that follows OpenTelemetry's GenAI conventions.
func (p *Pipeline) askModel(ctx context.Context, call modelCall) (reply *provider.Reply, err error) {
	backend := p.backend(call.target)
	if p.cfg.Tracer == nil {
		return backend.Complete(ctx, call.Request)
	}
	model := label(call.model)
	ctx, span := p.startSpan(ctx, "chat "+model,
		semconv.GenAIOperationNameChat, providerNames[backend.API()], semconv.GenAIRequestModel(model))
	if call.sessionID != "" {
		span.SetAttributes(semconv.GenAIConversationID(call.sessionID))
	}
	if reply, err = backend.Complete(ctx, call.Request); err == nil && span.IsRecording() {
		span.SetAttributes(describeReply(reply)...)
	}
	endSpan(span, err)
	return reply, err
}

// describeReply leaves out what the provider did not say.
func describeReply(reply *provider.Reply) (attrs []attribute.KeyValue) {
	add := func(attr attribute.KeyValue, known bool) {
		if known {
			attrs = append(attrs, attr)
		}
	}
	id, model := gjson.GetBytes(reply.Completion, "id").Str, gjson.GetBytes(reply.Completion, "model").Str
	add(semconv.GenAIResponseID(label(id)), id != "")
	add(semconv.GenAIResponseModel(label(model)), model != "")
	add(semconv.GenAIResponseFinishReasons(label(reply.FinishReason)), reply.FinishReason != "")
	add(semconv.GenAIUsageInputTokens(reply.PromptTokens), reply.PromptTokens > 0)
	add(semconv.GenAIUsageOutputTokens(reply.CompletionTokens), reply.CompletionTokens > 0)
	return attrs
}

// append writes a record to the log. It has a span only within a trace, so that
// bookkeeping starts none. The caller holds mu.
func (s *session) append(ctx context.Context, record events.Record) (seq uint64, err error) {
	if trace.SpanContextFromContext(ctx).IsSampled() {
		_, span := s.p.startSpan(ctx, "append log")
		defer func() { endSpan(span, err) }()
	}
	return s.shard().Log.Append(ctx, record, s.state.Seq)
}
