package conformance

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/legacy"
)

// fake is a correct engine, until a test replaces one of its parts.
type fake struct {
	info     engine.Info
	ingest   func(engine.IngestParams) error
	assemble func(context.Context, engine.AssembleParams) ([]engine.Entry, error)
	compact  func(context.Context, engine.CompactParams) (engine.CompactResult, error)
	commit   func(engine.CommitTurnParams) (duplicate bool)
	maintain func(context.Context, engine.MaintainParams) error
	ended    func(engine.SubagentEndedParams) error
	callTool func(engine.CallToolParams) (engine.CallToolResult, error)

	keys, sessions sync.Map
	mu             sync.Mutex
	stored         map[string][]engine.Entry
}

func newFake() *fake {
	f := &fake{
		info: engine.Info{
			ID: "fake", Name: "Fake", TranscriptSemantics: engine.DurableTurns(), TurnMaintenanceMode: engine.Background,
			ShapesOpenTurn: true, Tools: []engine.Tool{{Name: "find", Description: "Finds entries.", Parameters: findSchema}},
		},
		ingest:   func(engine.IngestParams) error { return nil },
		assemble: func(_ context.Context, p engine.AssembleParams) ([]engine.Entry, error) { return p.Messages, nil },
		compact:  legacy.Engine{}.Compact,
		maintain: func(ctx context.Context, p engine.MaintainParams) error {
			_, err := p.Runtime.Complete(ctx, engine.CompleteRequest{})
			return err
		},
		ended:    func(engine.SubagentEndedParams) error { return nil },
		callTool: func(p engine.CallToolParams) (engine.CallToolResult, error) { return find(p, p.Messages) },
		stored:   map[string][]engine.Entry{},
	}
	f.commit = func(p engine.CommitTurnParams) bool { return f.seen(p.AdvancementKey) }
	return f
}

const findSchema = `{"type":"object","required":["words"],"properties":{"words":{"type":"string"},"skip":{"type":"integer","minimum":0}}}`

// find answers with the entries that have a call's words, or that id.
func find(p engine.CallToolParams, entries []engine.Entry) (engine.CallToolResult, error) {
	words, isText := p.Arguments.Get("words").Text()
	if !isText {
		return engine.CallToolResult{}, errors.New("words must be a string")
	}
	entries = slices.DeleteFunc(entries, func(e engine.Entry) bool { return e.ID != words && !strings.Contains(e.Text(), words) })
	return engine.TextResult("With " + words + ": " + quote(entries)), nil
}

// findsAmong makes the tool search all that the engine has ingested under a call's key.
func (f *fake) findsAmong(key func(engine.Call) string) {
	f.ingest = func(p engine.IngestParams) error { f.store(key(p.Call), p.Message); return nil }
	f.callTool = func(p engine.CallToolParams) (engine.CallToolResult, error) { return find(p, f.store(key(p.Call))) }
}

func (f *fake) answers(result engine.CallToolResult, err error) {
	f.callTool = func(engine.CallToolParams) (engine.CallToolResult, error) { return result, err }
}

func (f *fake) CallTool(_ context.Context, p engine.CallToolParams) (engine.CallToolResult, error) {
	return f.callTool(p)
}

func (f *fake) seen(key string) bool {
	_, seen := f.keys.LoadOrStore(key, true)
	return seen
}

func (f *fake) store(key string, entries ...engine.Entry) []engine.Entry {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.stored[key] = append(f.stored[key], entries...)
	return slices.Clone(f.stored[key])
}

// hoard makes the engine show all that it has ingested under a call's key.
func (f *fake) hoard(key func(engine.Call) string) {
	f.ingest = func(p engine.IngestParams) error { f.store(key(p.Call), p.Message); return nil }
	f.shows(func(p engine.AssembleParams) []engine.Entry { return f.store(key(p.Call)) })
}

func (f *fake) shows(choose func(engine.AssembleParams) []engine.Entry) {
	f.assemble = func(_ context.Context, p engine.AssembleParams) ([]engine.Entry, error) { return choose(p), nil }
}

func (f *fake) compacts(result engine.CompactResult) {
	f.compact = func(context.Context, engine.CompactParams) (engine.CompactResult, error) { return result, nil }
}

func (f *fake) Info() engine.Info { return f.info }

func (f *fake) Bootstrap(_ context.Context, p engine.BootstrapParams) (engine.BootstrapResult, error) {
	f.sessions.Store(p.SessionID, true)
	return engine.BootstrapResult{}, nil
}

func (f *fake) Ingest(_ context.Context, p engine.IngestParams) (engine.IngestResult, error) {
	return engine.IngestResult{}, f.ingest(p)
}

func (f *fake) Assemble(ctx context.Context, p engine.AssembleParams) (engine.AssembleResult, error) {
	messages, err := f.assemble(ctx, p)
	return engine.AssembleResult{Messages: messages}, err
}

func (f *fake) Compact(ctx context.Context, p engine.CompactParams) (engine.CompactResult, error) {
	return f.compact(ctx, p)
}

func (f *fake) CommitTurn(_ context.Context, p engine.CommitTurnParams) (engine.CommitTurnResult, error) {
	if f.commit(p) {
		return engine.CommitTurnResult{Status: engine.Duplicate}, nil
	}
	return engine.CommitTurnResult{Status: engine.Committed}, nil
}

func (f *fake) Maintain(ctx context.Context, p engine.MaintainParams) (engine.MaintainResult, error) {
	return engine.MaintainResult{}, f.maintain(ctx, p)
}

func (f *fake) PrepareSubagentSpawn(context.Context, engine.SubagentSpawnParams) (engine.SubagentPreparation, error) {
	return engine.SubagentPreparation{Rollback: "undo"}, nil
}

func (f *fake) RollbackSubagentSpawn(context.Context, engine.SubagentRollbackParams) error {
	return nil
}

func (f *fake) OnSubagentEnded(_ context.Context, p engine.SubagentEndedParams) error {
	return f.ended(p)
}

func (f *fake) OnSessionDeleted(_ context.Context, p engine.SessionDeletedParams) error {
	f.sessions.Delete(p.SessionID)
	return nil
}
