package e2e

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/turnpipe/turnpipe/engine"
	tn "github.com/turnpipe/turnpipe/internal/testnode"
)

// recorder is an engine with every hook. It behaves as legacy does, and keeps a
// list of its calls.
type recorder struct {
	info engine.Info

	mu    sync.Mutex
	calls []recorded
	hooks map[string]hook
}

// recorded is one call. Params is the method's parameter struct.
type recorded struct {
	Method string
	engine.Call
	Params any
}

// hook runs before a method answers, and may change its result.
type hook func(ctx context.Context, call recorded, result any) error

func newRecorder() *recorder {
	return &recorder{
		info:  engine.Info{ID: "rec", Name: "Recorder", TranscriptSemantics: engine.DurableTurns()},
		hooks: map[string]hook{},
	}
}

// serve starts a gateway that has e selected.
func serve(t *testing.T, e engine.Engine, flags ...string) *tn.Gateway {
	t.Helper()
	return tn.Start(t, tn.Options{Engines: []engine.Engine{e}, Flags: append(flags, "--idle-flush=10ms", "--engine", e.Info().ID)})
}

func (r *recorder) on(method string, h hook) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.hooks[method] = h
}

// seen returns the calls of the given methods, or all.
func (r *recorder) seen(methods ...string) []recorded {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.calls), func(c recorded) bool { return len(methods) > 0 && !slices.Contains(methods, c.Method) })
}

// order returns the methods called, with spaces between.
func (r *recorder) order(methods ...string) string {
	var names []string
	for _, c := range r.seen(methods...) {
		names = append(names, c.Method)
	}
	return strings.Join(names, " ")
}

// paramsOf returns the parameters of each call that has that type.
func paramsOf[P any](r *recorder) (all []P) {
	for _, c := range r.seen() {
		if params, ok := c.Params.(P); ok {
			all = append(all, params)
		}
	}
	return all
}

func record[R any](ctx context.Context, r *recorder, call recorded, result R) (R, error) {
	r.mu.Lock()
	r.calls = append(r.calls, call)
	h := r.hooks[call.Method]
	r.mu.Unlock()
	var err error
	if h != nil {
		err = h(ctx, call, &result)
	}
	return result, err
}

func (r *recorder) Info() engine.Info { return r.info }

func (r *recorder) Bootstrap(ctx context.Context, p engine.BootstrapParams) (engine.BootstrapResult, error) {
	return record(ctx, r, recorded{"bootstrap", p.Call, p}, engine.BootstrapResult{Bootstrapped: true})
}

func (r *recorder) Ingest(ctx context.Context, p engine.IngestParams) (engine.IngestResult, error) {
	return record(ctx, r, recorded{"ingest", p.Call, p}, engine.IngestResult{Ingested: true})
}

func (r *recorder) Assemble(ctx context.Context, p engine.AssembleParams) (engine.AssembleResult, error) {
	result := engine.AssembleResult{Messages: p.Messages, EstimatedTokens: engine.TotalTokens(p.Messages)}
	return record(ctx, r, recorded{"assemble", p.Call, p}, result)
}

// Compact delegates, unless its hook has given a reason or a result.
func (r *recorder) Compact(ctx context.Context, p engine.CompactParams) (engine.CompactResult, error) {
	result, err := record(ctx, r, recorded{"compact", p.Call, p}, engine.CompactResult{})
	if err != nil || result != (engine.CompactResult{}) {
		return result, err
	}
	return p.Runtime.DelegateCompaction(ctx, p)
}

func (r *recorder) CommitTurn(ctx context.Context, p engine.CommitTurnParams) (engine.CommitTurnResult, error) {
	return record(ctx, r, recorded{"commitTurn", p.Call, p}, engine.CommitTurnResult{Status: engine.Committed})
}

func (r *recorder) AfterTurn(ctx context.Context, p engine.AfterTurnParams) (engine.AfterTurnResult, error) {
	return record(ctx, r, recorded{"afterTurn", p.Call, p}, engine.AfterTurnResult{})
}

func (r *recorder) Maintain(ctx context.Context, p engine.MaintainParams) (engine.MaintainResult, error) {
	return record(ctx, r, recorded{"maintain", p.Call, p}, engine.MaintainResult{})
}

// batcher is a recorder that takes a turn's entries in one call.
type batcher struct{ *recorder }

func (b batcher) IngestBatch(ctx context.Context, p engine.IngestBatchParams) (engine.IngestBatchResult, error) {
	return record(ctx, b.recorder, recorded{"ingestBatch", p.Call, p}, engine.IngestBatchResult{IngestedCount: len(p.Messages)})
}

func textsOf(entries []engine.Entry) []string {
	texts := []string{}
	for _, e := range entries {
		texts = append(texts, e.Text())
	}
	return texts
}

// readAll pages through the transcript from a cursor.
func readAll(ctx context.Context, rt engine.Runtime, cursor string, limit int) (all engine.Page, err error) {
	for all.Cursor, all.More = cursor, true; all.More && err == nil; {
		var page engine.Page
		page, err = rt.ReadTranscript(ctx, engine.ReadRequest{Cursor: all.Cursor, Limit: limit})
		all = engine.Page{Entries: append(all.Entries, page.Entries...), Cursor: page.Cursor, More: page.More, Reset: all.Reset || page.Reset}
	}
	return all, err
}
