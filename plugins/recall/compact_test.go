package recall

import (
	"context"
	"fmt"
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
	// given holds all that the model was sent, and written the latest summary.
	given   strings.Builder
	written *engine.Compaction
	// failAfter, if set, is how many calls succeed.
	failAfter int
}

func (c *summarising) Complete(_ context.Context, req engine.CompleteRequest) (engine.Completion, error) {
	c.given.WriteString(req.Messages[0].Text())
	c.calls++
	if c.answer == "" || c.failAfter > 0 && c.calls > c.failAfter {
		return engine.Completion{}, engine.ErrModelFailed
	}
	return engine.Completion{Text: c.answer, StopReason: "stop"}, nil
}

func (c *summarising) DelegateCompaction(_ context.Context, p engine.CompactParams) (engine.CompactResult, error) {
	c.written = p.Written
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

func TestASummaryReadsAllOfEveryMessageAndCoversOnlyWhatItHasRead(t *testing.T) {
	t.Parallel()
	long := func(c *summarising) {
		for i := range 30 {
			c.request("Go on.")
			c.addLarge(engine.NewMessage(engine.RoleAssistant, fmt.Sprintf("%[1]s<fact %d>%[1]s", strings.Repeat("word ", 4000), i)))
		}
		c.say("Thanks.", "Welcome.")
	}
	compact := func(c *summarising) {
		_, err := New(Config{}).Compact(t.Context(), engine.CompactParams{Call: engine.Call{Runtime: c}, TokenBudget: 30_000, Force: true})
		require.NoError(t, err)
	}
	c := &summarising{answer: "They talked."}
	long(c)
	compact(c)
	assert.Equal(t, 30, strings.Count(c.given.String(), "<fact "))

	c = &summarising{answer: "They talked.", failAfter: 1}
	long(c)
	compact(c)
	assert.Equal(t, "e8", c.written.FirstKeptEntryID)
	assert.Contains(t, c.written.Summary, "## Messages 1 to 7\n")
}

func TestSummariesFollowTheSizeThatTheHostAsksFor(t *testing.T) {
	t.Parallel()
	c, e := &summarising{answer: "They talked."}, New(Config{})
	c.chatter(100)
	c.ask(t, e, "Hello", 200_000)
	assert.False(t, c.maintain(t, e), "the gateway's own setting is smaller")
	c.step(t, e, 8000, 200_000)
	assert.True(t, c.maintain(t, e))
}

func TestToolHeavyHistoryNeedsNoModelUntilTheUsersWordsOutgrowAFold(t *testing.T) {
	t.Parallel()
	c, e := &summarising{answer: "They talked."}, New(Config{})
	turns := func(n int) {
		for range n {
			c.request(strings.Repeat("word ", 40))
			c.work(50)
		}
	}
	turns(30)
	assert.False(t, c.maintain(t, e))
	assert.Zero(t, c.calls)
	turns(10)
	assert.True(t, c.maintain(t, e))
}
