package e2e

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/trace"
	common "go.opentelemetry.io/proto/otlp/common/v1"
	otlp "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

const (
	clientTrace, clientSpan = "0123456789abcdef0123456789abcdef", "00000000000000c1"
	chatSpan                = "POST /s/{key}/v1/chat/completions"
	// private is in every message, key and credential of these tests.
	private = "hush-hush"
)

// collector is an OTLP/HTTP receiver.
type collector struct {
	mu     sync.Mutex
	bodies string
	spans  []*otlp.Span
}

func (c *collector) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var data otlp.TracesData
	body, err := io.ReadAll(r.Body)
	if err != nil || r.URL.Path != "/v1/traces" || proto.Unmarshal(body, &data) != nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.bodies += string(body)
	for _, resource := range data.ResourceSpans {
		for _, scope := range resource.ScopeSpans {
			c.spans = append(c.spans, scope.Spans...)
		}
	}
}

// await returns the first span with that name.
func (c *collector) await(g *tn.Gateway, name string) (span *otlp.Span) {
	g.Eventually("the collector has "+name, func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		if i := slices.IndexFunc(c.spans, func(s *otlp.Span) bool { return s.Name == name }); i >= 0 {
			span = c.spans[i]
		}
		return span != nil
	})
	return span
}

// edges waits for every span's parent, checks that all are in the client's trace and hold
// nothing private, and returns each kind of span as "parent > child".
func (c *collector) edges(g *tn.Gateway) (edges []string) {
	g.Eventually("the spans are one tree", func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		names := map[string]string{clientSpan: "client"}
		for _, span := range c.spans {
			names[hex.EncodeToString(span.SpanId)] = span.Name
		}
		edges = nil
		for _, span := range c.spans {
			parent, known := names[hex.EncodeToString(span.ParentSpanId)]
			if !known || hex.EncodeToString(span.TraceId) != clientTrace {
				return false
			}
			edges = append(edges, parent+" > "+span.Name)
		}
		assert.NotContains(g.T, c.bodies, private)
		return true
	})
	slices.Sort(edges)
	return slices.Compact(edges)
}

func attributes(span *otlp.Span) map[string]string {
	all := map[string]string{}
	for _, attr := range span.Attributes {
		switch value := attr.Value.Value.(type) {
		case *common.AnyValue_IntValue:
			all[attr.Key] = fmt.Sprint(value.IntValue)
		case *common.AnyValue_ArrayValue:
			all[attr.Key] = "[" + value.ArrayValue.Values[0].GetStringValue() + "]"
		default:
			all[attr.Key] = attr.Value.GetStringValue()
		}
	}
	return all
}

// startTraced returns a session that e serves remotely, and whose requests are in the
// client's trace. The SDK reads the process's variables, so its callers are not parallel.
func startTraced(t *testing.T, receiver http.Handler, e engine.Engine) (*tn.Gateway, tn.Session) {
	t.Setenv("OTEL_BSP_SCHEDULE_DELAY", "10")
	server := httptest.NewServer(receiver)
	t.Cleanup(server.Close)
	g := start(t, tn.Options{
		Flags: []string{"--otlp-endpoint", server.URL, "--engine", e.Info().ID, "--summary-model=small", "--keep-recent-tokens=0"},
		Env:   map[string]string{"PIPELINE_TOKEN": private + "-token", "PIPELINE_UPSTREAM_KEY": private + "-upstream"},
	})
	connect(g, e, strings.Replace(g.Node.BusURL(), "//", "//"+g.Token+"@", 1))
	s := g.Session(private+"-key").With("model", "large")
	return g, s.WithHeader("traceparent", "00-"+clientTrace+"-"+clientSpan+"-01")
}

func TestATurnIsOneTraceAcrossTheBus(t *testing.T) {
	c, e := &collector{}, newRecorder()
	e.info.TurnMaintenanceMode = engine.Background
	parents := make(chan trace.SpanContext, 1)
	e.on("assemble", func(ctx context.Context, _ recorded, _ any) error {
		parents <- trace.SpanContextFromContext(ctx)
		return nil
	})
	e.on("maintain", func(ctx context.Context, call recorded, _ any) error {
		_, err := call.Runtime.Complete(ctx, engine.CompleteRequest{Messages: []engine.Message{engine.NewMessage(engine.RoleUser, private)}})
		return err
	})
	g, s := startTraced(t, c, e)
	g.Model.SetRespond(func(*testmodel.Call) testmodel.Response {
		return testmodel.Response{Text: private, Usage: &testmodel.Usage{PromptTokens: 31, CompletionTokens: 7}}
	})
	s.Keyed(private+"-idempotency").With("stream", true).Say(private)

	parent := <-parents
	assert.Equal(t, clientTrace, parent.TraceID().String())
	assert.Equal(t, hex.EncodeToString(c.await(g, "assemble rec").SpanId), parent.SpanID().String())
	model := c.await(g, "chat large")
	assert.Equal(t, otlp.Span_SPAN_KIND_CLIENT, model.Kind)
	assert.Subset(t, attributes(model), map[string]string{
		"gen_ai.operation.name": "chat", "gen_ai.provider.name": "openai", "gen_ai.request.model": "large",
		"gen_ai.response.model": "large", "gen_ai.response.finish_reasons": "[stop]",
		"gen_ai.usage.input_tokens": "31", "gen_ai.usage.output_tokens": "7", "gen_ai.conversation.id": e.seen()[0].SessionID,
	})
	request := c.await(g, chatSpan)
	assert.Equal(t, otlp.Span_SPAN_KIND_SERVER, request.Kind)
	assert.Equal(t, "200", attributes(request)["http.response.status_code"])

	c.await(g, "afterTurn rec")
	c.await(g, "chat small")
	want := []string{"client > " + chatSpan, "maintain rec > chat small", "maintain rec > append log"}
	for _, child := range []string{"append log", "assemble rec", "chat large", "bootstrap rec", "ingest rec", "commitTurn rec", "afterTurn rec", "maintain rec"} {
		want = append(want, chatSpan+" > "+child)
	}
	assert.ElementsMatch(t, want, c.edges(g))
}

func TestASummaryIsTracedUnderItsCompaction(t *testing.T) {
	c, e := &collector{}, newRecorder()
	e.info.OwnsCompaction = true
	g, s := startTraced(t, c, e)
	s.Chat(append(exchanges(private, 3, 200), tn.User(private))...).OK()
	s.Say("/compact " + private)
	c.await(g, "compact rec")
	assert.Contains(t, c.edges(g), "compact rec > chat small")
}

func TestAFailureIsTracedWithoutItsText(t *testing.T) {
	c, e := &collector{}, newRecorder()
	e.on("assemble", func(context.Context, recorded, any) error { return errors.New(private) })
	g, s := startTraced(t, c, e)
	scriptTurns(g, testmodel.Response{Text: private, Cut: true})
	require.Contains(t, s.With("stream", true).Chat(tn.User(private)).Body, "upstream_cut")
	for name, want := range map[string]string{"assemble rec": "_OTHER", "chat large": "upstream_cut", chatSpan: "502"} {
		span := c.await(g, name)
		assert.Equal(t, want, attributes(span)["error.type"], name)
		assert.Equal(t, otlp.Status_STATUS_CODE_ERROR, span.Status.GetCode(), name)
	}
	assert.Contains(t, c.edges(g), chatSpan+" > assemble legacy")
}

func TestAStalledCollectorHoldsUpNeitherTurnsNorAStop(t *testing.T) {
	t.Setenv("OTEL_BSP_MAX_QUEUE_SIZE", "4")
	t.Setenv("OTEL_BSP_EXPORT_TIMEOUT", "600000")
	t.Setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "600000")
	var stalled, abandoned atomic.Int32
	g, s := startTraced(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body) // only then does the server notice a client that goes
		stalled.Add(1)
		<-r.Context().Done()
		abandoned.Add(1)
	}), newRecorder())
	s.Say("one")
	g.Eventually("an export has stalled", func() bool { return stalled.Load() > 0 })
	s.Say("two")
	s.Say("three")
	require.Zero(t, abandoned.Load())
	began := time.Now()
	g.Stop()
	assert.Less(t, time.Since(began), 10*time.Second)
	assert.Contains(t, g.Log(), "dropped the last spans")
	g.Eventually("the export is abandoned", func() bool { return abandoned.Load() == stalled.Load() })
}
