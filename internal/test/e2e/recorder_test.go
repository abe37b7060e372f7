package e2e

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/enginebus"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

// recorder is an engine with every hook. It behaves as legacy does, and keeps a
// list of its calls.
type recorder struct {
	info engine.Info

	mu    sync.Mutex
	calls []recorded
	hooks map[string]hook
	// answered holds each call's result by its id, and repeats counts the calls that came again.
	answered map[string]any
	repeats  int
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
		hooks: map[string]hook{}, answered: map[string]any{},
	}
}

// contract runs a test of a rule as it is, and again with every call delivered twice.
func contract(t *testing.T, test func(t *testing.T)) {
	t.Parallel()
	for _, delivery := range []string{"once", "twice"} {
		t.Run(delivery, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
}

func deliversTwice(t *testing.T) bool { return strings.Contains(t.Name(), "/twice") }

// start is [tn.Start] for a test under [contract].
func start(t *testing.T, options tn.Options) *tn.Gateway {
	t.Helper()
	options.Flags = append([]string{"--idle-flush=10ms", fmt.Sprint("--deliver-twice=", deliversTwice(t))}, options.Flags...)
	if options.Model.Respond == nil {
		options.Model.Respond = okOrTool
	}
	return tn.Start(t, options)
}

// serve starts a gateway that has e built in and selected.
func serve(t *testing.T, e engine.Engine, flags ...string) *tn.Gateway {
	t.Helper()
	return start(t, tn.Options{Engines: []engine.Engine{e}, Flags: append(flags, "--engine", e.Info().ID)})
}

// connect runs e as a remote worker, until stop or the test's end.
func connect(g *tn.Gateway, e engine.Engine, url string) (stop func() error) {
	ctx, cancel := context.WithCancel(context.Background())
	workers := func() int64 {
		if s := status(g, e.Info().ID); s.Get("source").Str != "builtin" {
			return s.Get("workers").Int()
		}
		return 0
	}
	done, before := make(chan error, 1), workers()
	go func() {
		done <- enginebus.Serve(ctx, e, enginebus.Config{URL: url, DrainTimeout: 100 * time.Millisecond, Logger: slog.New(slog.DiscardHandler)})
	}()
	stop = sync.OnceValue(func() error {
		cancel()
		return <-done
	})
	g.T.Cleanup(func() { _ = stop() })
	g.Eventually("the worker has registered or given up", func() bool {
		return len(done) > 0 || workers() > before
	})
	return stop
}

func status(g *tn.Gateway, id string) gjson.Result {
	return fetch(g, "/api/v1/plugins").OK().Get(`data.#(id=="` + id + `")`)
}

func manage(g *tn.Gateway, path string) tn.Response {
	return g.Do(http.MethodPost, "/api/v1/"+path, nil)
}

func selectEngine(g *tn.Gateway, id string) tn.Response {
	return g.Do(http.MethodPut, "/api/v1/slots/contextEngine", tn.Object{"id": id})
}

// servedBy returns a reply's engine, and why if that is not the selected one.
func servedBy(reply tn.Response) string {
	return strings.TrimSpace(reply.Header.Get("X-Context-Engine") + " " + reply.Header.Get("X-Context-Degraded"))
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

// record answers a call that comes again as it did the first time, and lists it once.
func record[R any](ctx context.Context, r *recorder, call recorded, result R) (R, error) {
	r.mu.Lock()
	if earlier, repeated := r.answered[call.CallID]; repeated {
		defer r.mu.Unlock()
		r.repeats++
		return earlier.(R), nil
	}
	r.calls = append(r.calls, call)
	h := r.hooks[call.Method]
	r.mu.Unlock()
	var err error
	if h != nil {
		err = h(ctx, call, &result)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if err == nil {
		r.answered[call.CallID] = result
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

func (r *recorder) PrepareSubagentSpawn(ctx context.Context, p engine.SubagentSpawnParams) (engine.SubagentPreparation, error) {
	return record(ctx, r, recorded{"prepareSubagentSpawn", p.Call, p}, engine.SubagentPreparation{Rollback: "undo " + p.ChildSessionKey})
}

func (r *recorder) RollbackSubagentSpawn(ctx context.Context, p engine.SubagentRollbackParams) error {
	_, err := record(ctx, r, recorded{"rollbackSubagentSpawn", p.Call, p}, 0)
	return err
}

func (r *recorder) OnSubagentEnded(ctx context.Context, p engine.SubagentEndedParams) error {
	_, err := record(ctx, r, recorded{"onSubagentEnded", p.Call, p}, 0)
	return err
}

func (r *recorder) OnSessionDeleted(ctx context.Context, p engine.SessionDeletedParams) error {
	_, err := record(ctx, r, recorded{"onSessionDeleted", p.Call, p}, 0)
	return err
}

// CallTool answers with the call's arguments.
func (r *recorder) CallTool(ctx context.Context, p engine.CallToolParams) (engine.CallToolResult, error) {
	return record(ctx, r, recorded{"callTool", p.Call, p}, engine.TextResult("found "+string(p.Arguments)))
}

func (r *recorder) Dispose(ctx context.Context) error {
	_, err := record(ctx, r, recorded{Method: "dispose", Call: engine.Call{CallID: rand.Text()}}, 0)
	return err
}

// await returns the calls of a method once there are that many.
func (r *recorder) await(g *tn.Gateway, method string, n int) []recorded {
	g.T.Helper()
	g.Eventually(fmt.Sprint("the engine has had ", n, " of ", method), func() bool { return len(r.seen(method)) >= n })
	return r.seen(method)
}

// holding is a hook that waits at a latch.
func holding(l *latch) hook {
	return func(ctx context.Context, _ recorded, _ any) error {
		l.wait(ctx)
		return ctx.Err()
	}
}

func failing(context.Context, recorded, any) error { return errors.New("boom") }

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

func named(id string) *recorder {
	r := newRecorder()
	r.info.ID = id
	return r
}

func logHas(g *tn.Gateway, text string) bool { return strings.Contains(g.Log(), text) }

// awaitReleases returns once the session holds no lease.
func awaitReleases(s tn.Session) {
	s.T.Helper()
	s.Eventually("the leases are released", func() bool { return len(s.State().Get("leases").Array()) == 0 })
}
