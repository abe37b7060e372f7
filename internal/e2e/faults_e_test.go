package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/turnpipe/turnpipe/internal/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/testnode"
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
