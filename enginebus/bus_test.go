package enginebus_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/tokens"
	"github.com/turnpipe/turnpipe/internal/bus"
	"github.com/turnpipe/turnpipe/internal/bus/protocol"
	"github.com/turnpipe/turnpipe/internal/test/testnats"
)

// scripted is an engine, a memory plugin and a runtime whose every method is one function.
type scripted func(ctx context.Context, params any) (any, error)

func play[R any](ctx context.Context, s scripted, params any) (R, error) {
	result, err := s(ctx, params)
	typed, _ := result.(R)
	return typed, err
}

func (scripted) Info() engine.Info { return engine.Info{ID: "scripted", Name: "Scripted"} }

func (s scripted) Bootstrap(ctx context.Context, p engine.BootstrapParams) (engine.BootstrapResult, error) {
	return play[engine.BootstrapResult](ctx, s, p)
}

func (s scripted) Ingest(ctx context.Context, p engine.IngestParams) (engine.IngestResult, error) {
	return play[engine.IngestResult](ctx, s, p)
}

func (s scripted) IngestBatch(ctx context.Context, p engine.IngestBatchParams) (engine.IngestBatchResult, error) {
	return play[engine.IngestBatchResult](ctx, s, p)
}

func (s scripted) Assemble(ctx context.Context, p engine.AssembleParams) (engine.AssembleResult, error) {
	return play[engine.AssembleResult](ctx, s, p)
}

func (s scripted) Compact(ctx context.Context, p engine.CompactParams) (engine.CompactResult, error) {
	return play[engine.CompactResult](ctx, s, p)
}

func (s scripted) CommitTurn(ctx context.Context, p engine.CommitTurnParams) (engine.CommitTurnResult, error) {
	return play[engine.CommitTurnResult](ctx, s, p)
}

func (s scripted) AfterTurn(ctx context.Context, p engine.AfterTurnParams) (engine.AfterTurnResult, error) {
	return play[engine.AfterTurnResult](ctx, s, p)
}

func (s scripted) Maintain(ctx context.Context, p engine.MaintainParams) (engine.MaintainResult, error) {
	return play[engine.MaintainResult](ctx, s, p)
}

func (s scripted) CallTool(ctx context.Context, p engine.CallToolParams) (engine.CallToolResult, error) {
	return play[engine.CallToolResult](ctx, s, p)
}

func (s scripted) PrepareSubagentSpawn(ctx context.Context, p engine.SubagentSpawnParams) (engine.SubagentPreparation, error) {
	return play[engine.SubagentPreparation](ctx, s, p)
}

func (s scripted) RollbackSubagentSpawn(ctx context.Context, p engine.SubagentRollbackParams) error {
	_, err := s(ctx, p)
	return err
}

func (s scripted) OnSubagentEnded(ctx context.Context, p engine.SubagentEndedParams) error {
	_, err := s(ctx, p)
	return err
}

func (s scripted) OnSessionDeleted(ctx context.Context, p engine.SessionDeletedParams) error {
	_, err := s(ctx, p)
	return err
}

func (s scripted) Search(ctx context.Context, q engine.MemoryQuery) (engine.MemoryResult, error) {
	return play[engine.MemoryResult](ctx, s, q)
}

func (s scripted) ReadTranscript(ctx context.Context, r engine.ReadRequest) (engine.Page, error) {
	return play[engine.Page](ctx, s, r)
}

func (s scripted) DelegateCompaction(ctx context.Context, p engine.CompactParams) (engine.CompactResult, error) {
	return play[engine.CompactResult](ctx, s, p)
}

func (s scripted) RewriteTranscriptEntries(ctx context.Context, r engine.RewriteRequest) (engine.MaintainResult, error) {
	return play[engine.MaintainResult](ctx, s, r)
}

func (s scripted) Complete(ctx context.Context, r engine.CompleteRequest) (engine.Completion, error) {
	return play[engine.Completion](ctx, s, r)
}

func (s scripted) SearchMemory(ctx context.Context, q engine.MemoryQuery) (engine.MemoryResult, error) {
	return play[engine.MemoryResult](ctx, s, q)
}

type caller struct {
	*bus.Client
	host *bus.Host
	conn *nats.Conn
}

func start(t *testing.T, e engine.Engine) (context.Context, caller) {
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	t.Cleanup(cancel)
	conn := testnats.Connect(t)
	host, err := bus.NewHost(ctx, conn, bus.HostConfig{Name: "node", MaxResultBytes: 3 << 20})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, host.Close()) })
	client, err := host.Run(ctx, e)
	require.NoError(t, err)
	return ctx, caller{client, host, conn}
}

func (b caller) compact(ctx context.Context, instructions string, runtime engine.Runtime) (result engine.CompactResult, err error) {
	params := engine.CompactParams{CustomInstructions: instructions}
	err = b.Call(ctx, bus.Request{Method: protocol.Compact, Params: params, Runtime: runtime}, &result)
	return result, err
}

func (b caller) assemble(ctx context.Context, id string, entries []engine.Entry) (engine.AssembleResult, error) {
	return b.Assemble(ctx, bus.Request{
		Method: protocol.Assemble, SessionID: "s", Params: engine.AssembleParams{},
		Context: &bus.Context{ID: id, Entries: entries, Fresh: 2},
	})
}

func history(length int) (entries []engine.Entry) {
	for i := range length {
		text := fmt.Sprint(i, strings.Repeat(" word", 100))
		entries = append(entries, engine.Entry{ID: fmt.Sprint("e", i), Message: engine.NewMessage(engine.RoleUser, text), Tokens: 100})
	}
	return entries
}

// crosses checks that a method's parameters and its result arrive as they were sent.
func crosses[P, R any](t *testing.T, method protocol.Method, params P, result R, call func(*P) *engine.Call) {
	t.Run(string(method), func(t *testing.T) {
		*call(&params) = engine.Call{SessionID: "s", SessionKey: "key"}
		ctx, b := start(t, scripted(func(_ context.Context, p any) (any, error) {
			got := p.(P)
			assert.NotNil(t, call(&got).Runtime)
			assert.NotEmpty(t, call(&got).CallID)
			call(&got).Runtime, call(&got).CallID = nil, ""
			assert.Equal(t, params, got)
			return result, nil
		}))
		var got R
		var err error
		req := bus.Request{Method: method, SessionID: "s", Params: params, Context: &bus.Context{ID: "c", Entries: history(2)}}
		if assembled, ok := any(&got).(*engine.AssembleResult); ok {
			*assembled, err = b.Assemble(ctx, req)
		} else {
			err = b.Call(ctx, req, &got)
		}
		require.NoError(t, err)
		assert.Equal(t, result, got)
	})
}

func TestEveryMethodCrossesTheBus(t *testing.T) {
	t.Parallel()
	two := history(2)
	crosses(t, protocol.Bootstrap, engine.BootstrapParams{}, engine.BootstrapResult{Bootstrapped: true, ImportedMessages: 2},
		func(p *engine.BootstrapParams) *engine.Call { return &p.Call })
	crosses(t, protocol.Ingest, engine.IngestParams{Message: two[0]}, engine.IngestResult{Ingested: true},
		func(p *engine.IngestParams) *engine.Call { return &p.Call })
	crosses(t, protocol.IngestBatch, engine.IngestBatchParams{Messages: two}, engine.IngestBatchResult{IngestedCount: 2},
		func(p *engine.IngestBatchParams) *engine.Call { return &p.Call })
	crosses(t, protocol.Assemble, engine.AssembleParams{Messages: two, TokenBudget: 9, Prompt: "hi"},
		engine.AssembleResult{Messages: two[1:], EstimatedTokens: 5, SystemPromptAddition: "notes"},
		func(p *engine.AssembleParams) *engine.Call { return &p.Call })
	crosses(t, protocol.Compact, engine.CompactParams{Force: true}, engine.CompactResult{OK: true, Result: &engine.Compaction{Summary: "s"}},
		func(p *engine.CompactParams) *engine.Call { return &p.Call })
	crosses(t, protocol.CommitTurn, engine.CommitTurnParams{AdvancementKey: "k", Terminal: engine.Anchor{EntryID: "e1", Position: 1}, Messages: two},
		engine.CommitTurnResult{Status: engine.Duplicate}, func(p *engine.CommitTurnParams) *engine.Call { return &p.Call })
	crosses(t, protocol.AfterTurn, engine.AfterTurnParams{Messages: two, PrePromptMessageCount: 1}, engine.AfterTurnResult{},
		func(p *engine.AfterTurnParams) *engine.Call { return &p.Call })
	crosses(t, protocol.Maintain, engine.MaintainParams{}, engine.MaintainResult{Changed: true},
		func(p *engine.MaintainParams) *engine.Call { return &p.Call })
}

func TestCallsThatCannotBeServedFailAtOnce(t *testing.T) {
	t.Parallel()
	ctx, b := start(t, struct{ engine.Engine }{scripted(func(ctx context.Context, p any) (any, error) {
		return p.(engine.CompactParams).Runtime.ReadTranscript(ctx, engine.ReadRequest{})
	})})
	assert.False(t, b.Has(protocol.Maintain))
	assert.ErrorContains(t, b.Call(ctx, bus.Request{Method: protocol.Maintain}, nil), `no method "maintain"`)
	_, err := b.compact(t.Context(), "", nil)
	assert.ErrorContains(t, err, "needs a deadline")
	_, err = b.compact(ctx, "", nil)
	assert.ErrorContains(t, err, "no runtime")
	_, err = b.Assemble(ctx, bus.Request{Method: protocol.Assemble})
	assert.ErrorContains(t, err, "needs a context")
}

func TestLargeMessagesTravelInParts(t *testing.T) {
	t.Parallel()
	ctx, b := start(t, scripted(func(ctx context.Context, p any) (any, error) {
		return p.(engine.CompactParams).Runtime.DelegateCompaction(ctx, p.(engine.CompactParams))
	}))
	echo := scripted(func(_ context.Context, p any) (any, error) {
		return engine.CompactResult{Reason: p.(engine.CompactParams).CustomInstructions}, nil
	})
	large := strings.Repeat("好", 400<<10)
	result, err := b.compact(ctx, large, echo)
	require.NoError(t, err)
	assert.True(t, result.Reason == large, "the text must survive all four crossings")

	_, err = b.compact(ctx, strings.Repeat(large, 3), echo)
	assert.ErrorContains(t, err, "larger than the limit")
}

func TestTrafficDoesNotGrowWithHistory(t *testing.T) {
	r, entries := newRig(t), history(2000)
	r.serve(as("e", func(_ context.Context, p any) (any, error) {
		return engine.AssembleResult{Messages: p.(engine.AssembleParams).Messages}, nil
	}))
	ctx, b := r.ctx, caller{Client: r.client("e", 1), conn: r.conn}
	traffic := func(id string, entries []engine.Entry) int {
		before := b.conn.Stats().OutBytes
		result, err := b.assemble(ctx, id, entries)
		require.NoError(t, err)
		require.True(t, slices.EqualFunc(entries, result.Messages, func(a, b engine.Entry) bool { return a.ID == b.ID }))
		return int(b.conn.Stats().OutBytes - before)
	}
	traffic("c", entries[:8])
	short := traffic("c", entries[:10])
	assert.Greater(t, traffic("c", entries[:1998]), 1<<20, "what the worker lacks is fetched")
	assert.Less(t, traffic("c", entries), short+1024) // pulls share the connection
	assert.Less(t, traffic("c", entries[:500]), short+1024)
	assert.Greater(t, traffic("rewritten", entries[1000:1500]), 250<<10, "a new id voids the cache")
}

func TestAnEngineMayChangeAndReorderItsMessages(t *testing.T) {
	t.Parallel()
	entries, note := history(5), engine.NewMessage(engine.RoleUser, "note")
	ctx, b := start(t, scripted(func(_ context.Context, p any) (any, error) {
		m := p.(engine.AssembleParams).Messages
		m[1].Content[0].Text += "!"
		return engine.AssembleResult{Messages: []engine.Entry{m[3], {Message: note}, m[0], m[1], m[2], m[4]}}, nil
	}))
	changed := tokens.Entry(engine.NewMessage(engine.RoleUser, entries[1].Text()+"!"))
	changed.Sources = []engine.Source{{First: entries[1].ID}}
	for range 2 { // the second call reads the cache
		result, err := b.assemble(ctx, "c", entries)
		require.NoError(t, err)
		assert.Equal(t, []engine.Entry{entries[3], tokens.Entry(note), entries[0], changed, entries[2], entries[4]}, result.Messages)
		assert.Equal(t, history(5), entries)
	}
}

func TestFailuresBecomeErrors(t *testing.T) {
	t.Parallel()
	ctx, b := start(t, scripted(func(_ context.Context, p any) (any, error) {
		compact, ok := p.(engine.CompactParams)
		switch {
		case !ok:
			return engine.AssembleResult{Messages: []engine.Entry{{}}}, nil
		case compact.CustomInstructions == "panic":
			panic("boom")
		}
		return nil, errors.New("disk full")
	}))
	_, err := b.compact(ctx, "panic", nil)
	assert.EqualError(t, err, "panic: boom")
	_, err = b.compact(ctx, "", nil)
	assert.EqualError(t, err, "disk full")
	_, err = b.assemble(ctx, "c", nil)
	assert.ErrorContains(t, err, "invalid result")
}

func TestTheEndOfACallReachesBothSides(t *testing.T) {
	t.Parallel()
	errGone := errors.New("the client left")
	for name, tc := range map[string]struct {
		end  func(caller, context.CancelCauseFunc)
		want error
	}{
		"cancelled":   {func(_ caller, cancel context.CancelCauseFunc) { cancel(errGone) }, errGone},
		"host closed": {func(b caller, _ context.CancelCauseFunc) { _ = b.host.Close() }, bus.ErrBus},
	} {
		t.Run(name, func(t *testing.T) {
			running := make(chan context.Context, 1)
			ctx, b := start(t, scripted(func(ctx context.Context, p any) (any, error) {
				if p.(engine.CompactParams).CustomInstructions == "hang" {
					running <- ctx
					<-ctx.Done()
				}
				return nil, ctx.Err()
			}))
			callCtx, cancel := context.WithCancelCause(ctx)
			defer cancel(nil)
			failed := make(chan error)
			go func() {
				_, err := b.compact(callCtx, "hang", nil)
				failed <- err
			}()
			engineCtx := <-running
			_, err := b.compact(ctx, "", nil)
			require.NoError(t, err, "a hung call delays no other")

			tc.end(b, cancel)
			assert.ErrorIs(t, <-failed, tc.want)
			<-engineCtx.Done()
			assert.ErrorIs(t, engineCtx.Err(), context.Canceled)
		})
	}
}

// The engine's deadline is rounded down, so it sees the end first.
func TestATimeoutIsNeverTakenForTheEnginesError(t *testing.T) {
	t.Parallel()
	ctx, b := start(t, scripted(func(ctx context.Context, _ any) (any, error) {
		<-ctx.Done()
		return nil, ctx.Err()
	}))
	for range 10 {
		deadline := time.Now().Truncate(time.Millisecond).Add(20*time.Millisecond - time.Microsecond)
		callCtx, cancel := context.WithDeadline(ctx, deadline)
		_, err := b.compact(callCtx, "", nil)
		cancel()
		assert.ErrorIs(t, err, context.DeadlineExceeded)
	}
}

func TestTheRuntimeEndsWithItsCall(t *testing.T) {
	t.Parallel()
	page, lent := engine.Page{Entries: history(2), Cursor: "next", More: true}, make(chan engine.Runtime, 1)
	request := engine.ReadRequest{Cursor: "here", Limit: 2}
	ctx, b := start(t, scripted(func(ctx context.Context, p any) (any, error) {
		runtime := p.(engine.CompactParams).Runtime
		lent <- runtime
		got, err := runtime.ReadTranscript(ctx, request)
		assert.Equal(t, page, got)
		return nil, err
	}))
	_, err := b.compact(ctx, "", scripted(func(_ context.Context, got any) (any, error) {
		assert.Equal(t, request, got)
		return page, nil
	}))
	require.NoError(t, err)

	runtime := <-lent
	_, err = runtime.ReadTranscript(ctx, request)
	assert.ErrorIs(t, err, engine.ErrLeaseEnded)
	require.NoError(t, b.host.Close())
	_, err = runtime.DelegateCompaction(ctx, engine.CompactParams{})
	assert.ErrorIs(t, err, engine.ErrLeaseEnded, "the host is gone")
}
