package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

// overflowWithoutFigures is a refusal that names no limit to learn from.
var overflowWithoutFigures = testmodel.Response{
	Status: http.StatusBadRequest,
	Body:   `{"error":{"message":"Your input exceeds the context window of this model.","code":"context_length_exceeded"}}`,
}

func TestFaultD_ARestartRepeatsNoCompaction(t *testing.T) {
	t.Parallel()
	g := startWindow(t, 2000)
	s, reply := g.Session("a"), newLatch()
	s.Say(padded("first", 1200)) // the last usage that is reported is that of a large prompt
	g.Model.SetRespond(func(c *testmodel.Call) testmodel.Response {
		if c.Summary {
			return testmodel.Default(c)
		}
		return reply.hold(c)
	})
	interrupted := inBackground(func() tn.Response { return s.Chat(tn.User(padded("second", 600))) })
	reply.await(g)
	g.Stop()
	assert.NotEqual(t, http.StatusOK, (<-interrupted).Status)
	summaries := len(summaryCalls(g))
	g.Model.SetRespond(nil)
	g.Restart()

	s.Say("hi")
	assert.Equal(t, 1, compactionCount(s))
	assert.Len(t, summaryCalls(g), summaries)
	assert.Contains(t, lastTurnCall(g).Messages[0].Text, "<summary>")
}

func TestFaultD_FixedPartsThatDoNotFitAreNamed(t *testing.T) {
	t.Parallel()
	g := startWindow(t, 2000)
	s := g.Session("a")
	s.Commit("k", exchanges("e", 3, 200)...).OK()
	tools := []tn.Object{{"type": "function", "function": tn.Object{"name": "f", "description": padded("Does", 1100)}}}
	refusal := s.With("tools", tools).Chat(tn.System(padded("Be", 1100)), tn.User("hi")).
		Refused(http.StatusBadRequest, "system prompt (11", "tools (11", "2000")
	assert.Equal(t, "context_length_exceeded", refusal.Get("error.code").Str)
	assert.Empty(t, g.Model.Calls())
	assert.Len(t, s.Messages(), 6)
}

func TestFaultD_AttemptsResetOnProgress(t *testing.T) {
	t.Parallel()
	g := startWindow(t, 8000)
	s := g.Session("a")
	s.Commit("k", exchanges("e", 4, 200)...).OK()
	var script []testmodel.Response
	for i := range 5 {
		script = append(script, overflowWithoutFigures, callingTools(fmt.Sprint("c", i)))
	}
	scriptTurns(g, script...)
	answerCalls(s, s.Say("go"), 400)

	calls := turnCalls(g)
	require.Len(t, calls, 11)
	for i := 0; i < 10; i += 2 {
		assert.Less(t, calls[i+1].Tokens, calls[i].Tokens, "retry %d", i/2)
	}
	assert.Len(t, s.Messages(), 8+12)
	assertNoneRejected(t, g)
}

func TestFaultD_EndlessOverflowEnds(t *testing.T) {
	t.Parallel()
	g := startWindow(t, 8000)
	s := g.Session("a")
	s.Commit("k", exchanges("e", 8, 200)...).OK()
	scriptTurns(g, slices.Repeat([]testmodel.Response{overflowWithoutFigures}, 10)...)
	s.Chat(tn.User("go")).Refused(http.StatusBadRequest, "The history is intact")
	assert.LessOrEqual(t, len(turnCalls(g)), 4)
	assert.Len(t, s.Messages(), 16)
}

func TestAProviderOverflowCompactsAndRetries(t *testing.T) {
	t.Parallel()
	g := startWindow(t, 8000)
	for _, stream := range []bool{false, true} {
		s := g.Session(fmt.Sprint(stream)).With("stream", stream)
		s.Commit("k", exchanges("e", 4, 200)...).OK()
		scriptTurns(g, overflowWithoutFigures, testmodel.Response{Text: "Here."})
		reply := s.Say("hi")
		assert.Equal(t, "Here.", reply.Text())
		assert.Equal(t, "true", reply.Header.Get("X-Context-Compacted"))
		assert.Equal(t, []string{"hi", "Here."}, s.Texts()[8:])
		prompts := s.List(s.Path("/prompts"))
		assert.Equal(t, []string{"turn", "summary", "turn"}, column(prompts, "purpose"))
		assert.Equal(t, []string{"failed", "replied", "replied"}, column(prompts, "status"))
	}
}
