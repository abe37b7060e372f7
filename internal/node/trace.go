package node

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0"
	"go.opentelemetry.io/otel/trace"
)

const (
	tracesPath = "/v1/traces"
	// traceFlushTimeout is all that a collector can add to a stop.
	traceFlushTimeout = 500 * time.Millisecond
)

// checkOTLPEndpoint never quotes the endpoint, since it may hold a password.
func checkOTLPEndpoint(endpoint string) error {
	switch u, err := url.Parse(endpoint); {
	case endpoint == "":
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "":
		return errors.New("otlp-endpoint must be an http:// or https:// URL, such as http://127.0.0.1:4318")
	case u.User != nil || u.RawQuery != "":
		return errors.New("otlp-endpoint takes no credentials and no query: set OTEL_EXPORTER_OTLP_HEADERS")
	}
	return nil
}

// startTracing gives the node a tracer of its own, if it has a collector. Spans wait in
// a bounded queue, and are dropped when that is full.
func (n *Node) startTracing(ctx context.Context) error {
	if n.cfg.OTLPEndpoint == "" {
		return nil
	}
	service, err := resource.New(ctx, resource.WithTelemetrySDK(), resource.WithHost(),
		resource.WithAttributes(semconv.ServiceName("turnpipe")), resource.WithFromEnv())
	if err != nil {
		return fmt.Errorf("describe the gateway for traces (check OTEL_RESOURCE_ATTRIBUTES): %w", err)
	}
	endpoint := strings.TrimSuffix(strings.TrimRight(n.cfg.OTLPEndpoint, "/"), tracesPath) + tracesPath
	exporter, err := otlptracehttp.New(ctx, otlptracehttp.WithEndpointURL(endpoint))
	if err != nil {
		return fmt.Errorf("otlp-endpoint: %w", err)
	}
	provider := sdktrace.NewTracerProvider(sdktrace.WithResource(service), sdktrace.WithBatcher(&loggedExporter{SpanExporter: exporter, logger: n.logger}))
	n.tracer = provider.Tracer("github.com/turnpipe/turnpipe", trace.WithSchemaURL(semconv.SchemaURL))
	n.onStop(infallibly(func() {
		ctx, cancel := context.WithTimeout(context.Background(), traceFlushTimeout)
		defer cancel()
		if provider.Shutdown(ctx) != nil {
			n.logger.Warn("dropped the last spans, which the collector did not take in time")
			_ = exporter.Shutdown(ctx) // it cancels the export, and can only repeat that time is up
		}
	}))
	return nil
}

// loggedExporter logs an outage once, where the SDK would print each failure through
// its process-wide handler.
type loggedExporter struct {
	sdktrace.SpanExporter
	logger  *slog.Logger
	failing atomic.Bool
}

func (e *loggedExporter) ExportSpans(ctx context.Context, spans []sdktrace.ReadOnlySpan) error {
	err := e.SpanExporter.ExportSpans(ctx, spans)
	switch failed := e.failing.Swap(err != nil); {
	case err != nil && !failed:
		e.logger.Warn("dropping spans that the collector does not take", "error", err)
	case err == nil && failed:
		e.logger.Info("exporting spans again")
	}
	return nil
}
