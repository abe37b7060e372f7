package bareengine_test

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/bus"
	"github.com/turnpipe/turnpipe/internal/bus/protocol"
	"github.com/turnpipe/turnpipe/internal/test/bareengine"
	"github.com/turnpipe/turnpipe/internal/test/testnats"
)

// serve returns a real host's client for a bare engine that has a plugin's permissions.
func serve(t *testing.T, cfg bareengine.Config) (context.Context, *bus.Client) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	t.Cleanup(cancel)
	login := testnats.User{Name: "bare", Password: "secret"}
	login.Publish, login.Subscribe = protocol.Permissions("bare")
	server := testnats.Listen(t, login, testnats.User{Name: "host", Password: "secret"})
	conn := testnats.Dial(t, "nats://host:secret@"+server.Addr().String())
	host, err := bus.NewHost(ctx, conn, bus.HostConfig{Name: "node", Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)

	cfg.URL, cfg.ID = "nats://bare:secret@"+server.Addr().String(), "bare"
	stopped := make(chan error)
	go func() { stopped <- bareengine.Serve(ctx, cfg) }()
	t.Cleanup(func() {
		assert.NoError(t, <-stopped)
		assert.NoError(t, host.Close())
	})
	host.AwaitRemote(ctx, "bare")
	require.NoError(t, host.Remote("bare").Problem())
	return ctx, host.Remote("bare")
}

// assemble returns the ids chosen from a summary and two turns, of 10 tokens an entry.
func assemble(ctx context.Context, t *testing.T, c *bus.Client, budget int) (ids string) {
	var entries []engine.Entry
	for i, role := range strings.Fields("compactionSummary user assistant user assistant toolResult toolResult assistant") {
		large := engine.NewMessage(engine.Role(role), strings.Repeat("x", 100<<10)) // so that there are several pages
		entries = append(entries, engine.Entry{ID: fmt.Sprint(i), Message: large, Tokens: 10})
	}
	result, err := c.Assemble(ctx, bus.Request{
		Method: protocol.Assemble, Params: engine.AssembleParams{TokenBudget: budget},
		Context: &bus.Context{ID: "c", Entries: entries, Fresh: 2},
	})
	require.NoError(t, err)
	assert.Equal(t, engine.TotalTokens(result.Messages), result.EstimatedTokens)
	for _, e := range result.Messages {
		ids += e.ID
	}
	return ids
}

func commit(ctx context.Context, c *bus.Client, text string) (engine.CommitStatus, error) {
	var result engine.CommitTurnResult
	params := engine.CommitTurnParams{AdvancementKey: "k", Messages: []engine.Entry{{Message: engine.NewMessage(engine.RoleUser, text)}}}
	err := c.Call(ctx, bus.Request{Method: protocol.CommitTurn, Params: params}, &result)
	return result.Status, err
}

// summariser is a runtime whose summary is its instructions.
type summariser struct{ engine.Runtime }

func (summariser) DelegateCompaction(_ context.Context, p engine.CompactParams) (engine.CompactResult, error) {
	return engine.CompactResult{OK: true, Compacted: true, Result: &engine.Compaction{Summary: p.CustomInstructions}}, nil
}

func compact(ctx context.Context, c *bus.Client, instructions string) (result engine.CompactResult, err error) {
	params := engine.CompactParams{CustomInstructions: instructions}
	err = c.Call(ctx, bus.Request{Method: protocol.Compact, Params: params, Runtime: summariser{}}, &result)
	return result, err
}

func TestItServesARealHost(t *testing.T) {
	ctx, c := serve(t, bareengine.Config{})
	for budget, want := range map[int]string{0: "", 40: "07", 50: "04567", 80: "01234567"} {
		assert.Equal(t, want, assemble(ctx, t, c, budget), "a budget of %d", budget)
	}
	require.NoError(t, c.Call(ctx, bus.Request{Method: protocol.Ingest, Params: engine.IngestParams{}}, &engine.IngestResult{}))

	large := strings.Repeat("好", 400<<10)
	result, err := compact(ctx, c, large)
	require.NoError(t, err)
	assert.True(t, result.Result.Summary == large, "the text must survive four crossings in parts")

	_, err = commit(ctx, c, "one")
	require.NoError(t, err)
	_, err = commit(ctx, c, "another")
	assert.ErrorContains(t, err, "other content")
}

func TestEachFlawBreaksWhatItSays(t *testing.T) {
	t.Parallel()
	type behaviour struct {
		durable, owns, compacts bool
		window                  string
		retry                   engine.CommitStatus
	}
	for flaw, differ := range map[bareengine.Flaw]func(*behaviour){
		bareengine.None:                func(*behaviour) {},
		bareengine.NoSemantics:         func(b *behaviour) { b.durable = false },
		bareengine.CommitNotIdempotent: func(b *behaviour) { b.retry = engine.Committed },
		bareengine.OverBudget:          func(b *behaviour) { b.owns, b.window = true, "01234567" },
		bareengine.SplitsToolPairs:     func(b *behaviour) { b.window = "067" },
		bareengine.CompactDoesNothing:  func(b *behaviour) { b.compacts, b.window = false, "01234567" },
	} {
		t.Run(fmt.Sprint(flaw), func(t *testing.T) {
			ctx, c := serve(t, bareengine.Config{Flaw: flaw})
			first, err := commit(ctx, c, "hello")
			require.NoError(t, err)
			assert.Equal(t, engine.Committed, first)
			retry, err := commit(ctx, c, "hello")
			require.NoError(t, err)
			compaction, err := compact(ctx, c, "")
			require.NoError(t, err)

			want := behaviour{durable: true, compacts: true, window: "04567", retry: engine.Duplicate}
			differ(&want)
			assert.Equal(t, want, behaviour{
				durable: c.Info().TranscriptSemantics == engine.DurableTurns(), owns: c.Info().OwnsCompaction,
				compacts: compaction.Compacted, window: assemble(ctx, t, c, 50), retry: retry,
			})
		})
	}
}

func TestRawAnswersAMethodThatTheEngineLacks(t *testing.T) {
	ctx, c := serve(t, bareengine.Config{Raw: map[string]string{"maintain": `{"error":{"code":"fence","message":"no"}}`}})
	assert.ErrorIs(t, c.Call(ctx, bus.Request{Method: protocol.Maintain}, &engine.MaintainResult{}), engine.ErrFence)
}
