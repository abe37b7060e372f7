package enginebus_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/bus"
	"github.com/turnpipe/turnpipe/internal/bus/protocol"
	"github.com/turnpipe/turnpipe/legacy"
)

type borrower struct{ scripted }

func (borrower) Borrows() {}

func TestABorrowerGetsTheHostsOwnEntriesThroughItsQueue(t *testing.T) {
	t.Parallel()
	entries := history(3)
	ctx, b := start(t, borrower{func(_ context.Context, p any) (any, error) {
		assert.Same(t, &entries[0], &p.(engine.IngestBatchParams).Messages[0])
		return engine.IngestBatchResult{IngestedCount: 3}, nil
	}})
	calls, err := b.conn.SubscribeSync(protocol.CallSubject("scripted@node", "ingest"))
	require.NoError(t, err)
	var result engine.IngestBatchResult
	require.NoError(t, b.Call(ctx, bus.Request{Method: protocol.IngestBatch, Params: engine.IngestBatchParams{Messages: entries}}, &result))
	assert.Equal(t, 3, result.IngestedCount)
	_, err = calls.NextMsgWithContext(ctx)
	assert.NoError(t, err)
}

func TestABorrowersRuntimeEndsWithItsCallAndHoldsUpNoOne(t *testing.T) {
	t.Parallel()
	lent := make(chan engine.Runtime, 1)
	ctx, b := start(t, borrower{func(ctx context.Context, p any) (any, error) {
		runtime := p.(engine.CompactParams).Runtime
		lent <- runtime
		impatient, cancel := context.WithTimeout(ctx, time.Millisecond)
		defer cancel()
		_, err := runtime.ReadTranscript(impatient, engine.ReadRequest{})
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		return nil, nil
	}})
	_, err := b.compact(ctx, "", scripted(func(ctx context.Context, _ any) (any, error) {
		<-ctx.Done()
		return nil, nil
	}))
	require.NoError(t, err)
	_, err = (<-lent).ReadTranscript(ctx, engine.ReadRequest{})
	assert.ErrorIs(t, err, engine.ErrLeaseEnded)
}

func TestABorrowersResultHasTheUsualLimit(t *testing.T) {
	t.Parallel()
	ctx, b := start(t, borrower{func(context.Context, any) (any, error) {
		return engine.CompactResult{Reason: strings.Repeat("x", 4<<20)}, nil
	}})
	_, err := b.compact(ctx, "", nil)
	assert.ErrorContains(t, err, "larger than the limit")
}

func TestQ4ABorrowerIsNotBlamedForACallThatItsQueueLost(t *testing.T) {
	t.Parallel()
	ctx, b := start(t, borrower{func(context.Context, any) (any, error) { return nil, nil }})
	js, err := jetstream.New(b.conn)
	require.NoError(t, err)
	require.NoError(t, js.DeleteStream(ctx, protocol.StreamName))
	err = b.Call(ctx, bus.Request{Method: protocol.Compact, Params: engine.CompactParams{}, Timeout: time.Hour}, &engine.CompactResult{})
	assert.ErrorIs(t, err, bus.ErrBus)
}

// scribbler embeds legacy, as many engines do, and changes what it is given.
type scribbler struct{ legacy.Engine }

func (scribbler) Info() engine.Info { return engine.Info{ID: "scribbler", Name: "Scribbler"} }

func (scribbler) Assemble(_ context.Context, p engine.AssembleParams) (engine.AssembleResult, error) {
	p.Messages[0].Content[0].Text = "changed"
	return engine.AssembleResult{Messages: p.Messages}, nil
}

func TestAnEngineThatEmbedsLegacyStillGetsACopy(t *testing.T) {
	t.Parallel()
	ctx, b := start(t, scribbler{})
	entries := history(2)
	result, err := b.assemble(ctx, "c", entries)
	require.NoError(t, err)
	assert.Equal(t, "changed", result.Messages[0].Text())
	assert.Equal(t, history(2), entries)
}
