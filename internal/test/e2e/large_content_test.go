package e2e

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

func TestFaultE_AHugeResultIsStoredWholeAndSentAsAnExcerpt(t *testing.T) {
	t.Parallel()
	g := startWindow(t, 8000)
	s, result := g.Session("a"), "First. "+strings.Repeat("漢字 👩‍👧 é ", 4000)+"Last."
	scriptTurns(g, callingTools("c"))
	s.Say("read it")
	s.Chat(tn.Result("c", result)).OK()

	excerpt := lastTurnCall(g).LastText()
	assert.Regexp(t, `(?s)^First\..*truncated.*Last\.$`, excerpt)
	assert.NotContains(t, excerpt, "\uFFFD")
	assert.Greater(t, s.State().Get("context.tokens").Int(), int64(35_000))
	assert.Equal(t, result, s.Texts()[2])
	assertNoneRejected(t, g)
}

func TestFaultE_ParallelResultsShareOneBudget(t *testing.T) {
	t.Parallel()
	g := startWindow(t, 4000)
	s, ids := g.Session("a"), []string{"a", "b", "c", "d", "e"}
	scriptTurns(g, callingTools(ids...))
	s.Say("read them")
	var results []any
	for _, id := range ids {
		results = append(results, tn.Result(id, padded(id, 1000)))
	}
	s.Chat(results...).OK()

	sent, stored := sentTexts(lastTurnCall(g)), s.Texts()
	for i, id := range ids {
		assert.Regexp(t, "(?s)^"+id+" word.*truncated", sent[2+i])
		assert.InEpsilon(t, len(sent[2]), len(sent[2+i]), 0.25, "the shares are even")
		assert.Equal(t, padded(id, 1000), stored[2+i])
	}
	assertNoneRejected(t, g)
}

func TestFaultE_LongHistoryIsSummarisedInChunks(t *testing.T) {
	t.Parallel()
	g := startWindow(t, 2000)
	s := g.Session("a")
	s.Commit("k", exchanges("e", 25, 200)...).OK()
	assert.Empty(t, s.Say("hi").Header.Get("X-Context-Trimmed"))

	chunks, seen := summaryCalls(g), sentText(lastTurnCall(g))
	assert.Greater(t, len(chunks), 5)
	for i, chunk := range chunks {
		if seen += chunk.LastText(); i > 0 {
			assert.Contains(t, chunk.LastText(), testmodel.Default(&chunks[i-1]).Text, "each summary is carried into the next")
		}
	}
	for i := range 50 {
		assert.Equal(t, 1, strings.Count(seen, fmt.Sprintf("<e%d>", i)), "message %d", i)
	}
	assertNoneRejected(t, g)
}

func TestFaultE_OldImagesBecomeMarkers(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string][]string{"configured": {"--max-prompt-bytes=1000000"}, "learned": nil} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := tn.Start(t, tn.Options{Model: testmodel.Config{MaxBytes: 1_000_000}, Flags: flags})
			s := g.Session("a")
			var history []any
			for i := range byte(18) {
				history = append(history, picture(i, 100_000), tn.Assistant("A picture."))
			}
			s.Commit("k", history...).OK()
			s.Chat(picture(18, 100_000)).OK()
			refusals := len(g.Model.Rejected())
			s.Chat(picture(19, 100_000)).OK()

			sent := lastTurnCall(g).Messages
			assert.Contains(t, sent[0].Text, "[An image was left out")
			assert.Equal(t, []int{0, 1, 1}, []int{sent[0].Images, sent[36].Images, sent[38].Images})
			assert.Len(t, g.Model.Rejected(), refusals, "the limit is remembered")
			assert.Equal(t, flags == nil, refusals > 0)
			assert.JSONEq(t, jsonText(t, history[0]), fetch(g, s.Path("/messages?format=openai&limit=1")).Get("data.0").Raw)
		})
	}
}

func TestFaultE_TheNewestImageIsNeverDroppedInSilence(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{Model: testmodel.Config{MaxBytes: 500_000}, Flags: []string{"--max-prompt-bytes=1000000"}})
	s := g.Session("a")
	s.Chat(picture(1, 1_100_000)).Refused(413, "max-prompt-bytes")
	s.Chat(picture(2, 600_000)).Refused(413, "The model said")
	assert.Len(t, g.Model.Calls(), 1)

	s.Chat(picture(3, 200_000)).OK()
	assert.Equal(t, "1", s.Chat(picture(4, 400_000)).OK().Header.Get("X-Context-Images-Dropped"))
	assert.Equal(t, 1, lastTurnCall(g).Messages[2].Images)

	// What one session guessed of the limit costs no other.
	other := g.Session("b")
	other.Chat(picture(5, 240_000)).OK()
	assert.Empty(t, other.Chat(picture(6, 240_000)).OK().Header.Get("X-Context-Images-Dropped"))
}

func TestFaultE_ASummaryThatIsCutShortKeepsItsChunks(t *testing.T) {
	t.Parallel()
	g := startWindow(t, 2000)
	s := g.Session("a")
	s.Commit("k", exchanges("e", 25, 200)...).OK()
	var calls atomic.Int64
	scriptSummaries(g, func(c *testmodel.Call) testmodel.Response {
		if calls.Add(1)%4 == 0 {
			return testmodel.Response{Status: 429, Body: `{"error":"Try again in 60s"}`}
		}
		return testmodel.Default(c)
	})
	for turns := 0; s.Say("hi").Header.Get("X-Context-Trimmed") != ""; turns++ {
		require.Less(t, turns, 10, "the compactions make no progress")
	}
	assert.Greater(t, compactionCount(s), 1)
	assert.Equal(t, 1, strings.Count(fmt.Sprint(sentTexts(summaryCalls(g)[0]), sentTexts(summaryCalls(g)[4])), "<e0>"))
}
