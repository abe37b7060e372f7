package recall

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
)

// summarising is a talk with a model, which fails if it has no answer.
type summarising struct {
	talk
	answer string
	calls  int
}

func (c *summarising) Complete(context.Context, engine.CompleteRequest) (engine.Completion, error) {
	if c.calls++; c.answer == "" {
		return engine.Completion{}, engine.ErrModelFailed
	}
	return engine.Completion{Text: c.answer, StopReason: "stop"}, nil
}

func (c *summarising) DelegateCompaction(_ context.Context, p engine.CompactParams) (engine.CompactResult, error) {
	return engine.CompactResult{OK: p.Written != nil, Compacted: p.Written != nil}, nil
}

func (c *summarising) maintain(t *testing.T, e engine.Engine) (changed bool) {
	result, err := e.(engine.Maintainer).Maintain(t.Context(), engine.MaintainParams{
		Call: engine.Call{Runtime: c, RuntimeContext: &engine.RuntimeContext{TokenBudget: 4000}},
	})
	require.NoError(t, err)
	return result.Changed
}

func TestOnlyAFailurePutsOffTheNextSummary(t *testing.T) {
	t.Parallel()
	c, e := &summarising{answer: "They talked."}, New(Config{})
	c.say("Hello.", "Hello.")
	c.say("Read this.", strings.Repeat("word ", 3000))
	require.False(t, c.maintain(t, e), "a greeting is too little to summarise")
	c.chatter(2)
	assert.True(t, c.maintain(t, e))

	c.answer = ""
	require.False(t, c.maintain(t, e))
	c.calls = 0
	c.maintain(t, e)
	assert.Zero(t, c.calls)
}
