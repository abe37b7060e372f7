package legacy_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/legacy"
)

type delegate struct{ engine.Runtime }

func (delegate) DelegateCompaction(_ context.Context, p engine.CompactParams) (engine.CompactResult, error) {
	return engine.CompactResult{OK: true, Reason: p.CustomInstructions}, nil
}

func TestEnginePassesTheContextThroughAndDelegatesCompaction(t *testing.T) {
	entries := conversation(4)
	assembled, err := legacy.Engine{}.Assemble(t.Context(), engine.AssembleParams{Messages: entries, TokenBudget: 1})
	require.NoError(t, err)
	assert.Equal(t, engine.AssembleResult{Messages: entries, EstimatedTokens: engine.TotalTokens(entries)}, assembled)

	compacted, err := legacy.Engine{}.Compact(t.Context(), engine.CompactParams{Call: engine.Call{Runtime: delegate{}}, CustomInstructions: "dates"})
	require.NoError(t, err)
	assert.Equal(t, engine.CompactResult{OK: true, Reason: "dates"}, compacted)
}
