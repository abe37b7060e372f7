package main

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/tokens"
)

// echo answers a question with itself.
type echo struct{ engine.Runtime }

func (echo) Complete(_ context.Context, req engine.CompleteRequest) (engine.Completion, error) {
	return engine.Completion{Text: req.Messages[0].Text()}, nil
}

func TestOneCallReadsABoundedPartOfALongToolRound(t *testing.T) {
	var s span
	for i := range 20_000 {
		s.entries = append(s.entries, tokens.Entry(engine.NewMessage(engine.RoleToolResult, fmt.Sprint("result ", i))))
	}
	asked, err := s.summarise(t.Context(), echo{}, "")
	require.NoError(t, err)
	assert.Contains(t, asked, "results were left out")
	assert.Less(t, len(asked), 100_000)
}

func TestReadingTheBookStopsWithTheCall(t *testing.T) {
	h := newHost(t, "a b")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := h.ledger.Maintain(ctx, engine.MaintainParams{Call: h.call()})
	require.ErrorIs(t, err, context.Canceled)
	_, err = h.ledger.Assemble(ctx, engine.AssembleParams{Call: h.call(), TokenBudget: 400})
	require.ErrorIs(t, err, context.Canceled)
}
