package enginebus_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/bus"
	"github.com/turnpipe/turnpipe/internal/bus/protocol"
)

func TestAWorkerAsksOnlyWhatItsCallHasNotAnswered(t *testing.T) {
	r, lent := newRig(t), make(chan engine.Runtime, 1)
	r.serve(scripted(func(ctx context.Context, p any) (any, error) {
		runtime := p.(engine.AssembleParams).Runtime
		lent <- runtime
		page, err := runtime.ReadTranscript(ctx, engine.ReadRequest{Cursor: "end"})
		assert.NoError(t, err)
		assert.Equal(t, engine.Page{Entries: []engine.Entry{}, Cursor: "end"}, page)
		for _, req := range []engine.ReadRequest{{}, {Cursor: "earlier"}, {Cursor: "end", WithSummary: true}} {
			_, err = runtime.ReadTranscript(ctx, req)
			assert.NoError(t, err)
		}
		_, err = runtime.SearchMemory(ctx, engine.MemoryQuery{Query: "tea"})
		return nil, err
	}))
	for noMemory, requests := range map[bool]int{true: 3, false: 4} {
		asked := make(chan any, 8)
		_, err := r.client("scripted", 1).Assemble(r.ctx, bus.Request{
			Method: protocol.Assemble, Params: engine.AssembleParams{}, Context: &bus.Context{},
			Known: protocol.Known{TranscriptEnd: "end", NoMemory: noMemory},
			Runtime: scripted(func(_ context.Context, req any) (any, error) {
				asked <- req
				return nil, nil
			}),
		})
		require.NoError(t, err)
		assert.Len(t, asked, requests)
		_, err = (<-lent).ReadTranscript(r.ctx, engine.ReadRequest{Cursor: "end"})
		assert.ErrorIs(t, err, engine.ErrLeaseEnded)
	}
}
