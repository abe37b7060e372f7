package protocol

import (
	"context"
	"maps"
	"slices"

	"github.com/nats-io/nats.go"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
)

// TraceHeader returns the W3C trace context of ctx, or nil if it has none.
func TraceHeader(ctx context.Context) nats.Header {
	if !trace.SpanContextFromContext(ctx).IsValid() {
		return nil
	}
	header := nats.Header{}
	propagation.TraceContext{}.Inject(ctx, carrier{header})
	return header
}

// withTrace makes the span that a header names the parent of those started from ctx.
func withTrace(ctx context.Context, header nats.Header) context.Context {
	return propagation.TraceContext{}.Extract(ctx, carrier{header})
}

// carrier keeps names in lower case, as HTTP's would not: in NATS, case matters.
type carrier struct{ nats.Header }

func (c carrier) Keys() []string { return slices.Collect(maps.Keys(c.Header)) }
