package e2e

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

func TestASummaryIsStoredOnlyIfItEndedNormally(t *testing.T) {
	t.Parallel()
	for _, api := range []string{"openai", "anthropic"} {
		for ending, stored := range map[string]bool{
			"aborted": false, "abort": false, "model_length": false, "insufficient_system_resource": false, "pause_turn": false, "eos": true, "end_turn": true,
		} {
			reply := `{"choices":[{"message":{"content":"They talked."},"finish_reason":"` + ending + `"}],` +
				`"content":[{"type":"text","text":"They talked."}],"stop_reason":"` + ending + `"}`
			g, _ := startCanned(t, api, []string{reply}, "--keep-recent-tokens=1")
			s := g.Session("a")
			s.Commit("k", exchanges("e", 2, 200)...).OK()
			assert.Equal(t, stored, s.Post("/compact", tn.Object{"model": "m"}).OK().Get("compacted").Bool(), "%s, %s", api, ending)
		}
	}
}

func TestASummaryLacksItsModelsReasoning(t *testing.T) {
	t.Parallel()
	g := startWindow(t, 4000, "--keep-recent-tokens=1")
	for answer, want := range map[string]string{
		"<think>Hm.</think>They talked.": "They talked.", "Hm, let me see.\n</think>\n\nThey talked.": "They talked.",
		"<thinking>Hm.</thinking>\nThey talked.": "They talked.", "[THINK]Hm.[/THINK]They talked.": "They talked.",
		"<|channel|>analysis<|message|>Hm.<|end|><|channel|>final<|message|>They talked.": "They talked.",
		"They spoke of the </think> tag.":                                                 "They spoke of the </think> tag.",
	} {
		scriptSummaries(g, func(*testmodel.Call) testmodel.Response { return testmodel.Response{Text: answer} })
		s := g.Session(answer)
		s.Commit("k", exchanges("e", 2, 200)...).OK()
		summary, _, _ := strings.Cut(s.Post("/compact", tn.Object{"model": "m"}).OK().Get("result.summary").Str, "\n\nThe user's latest request")
		assert.Equal(t, want, summary)
	}
}

// The server keeps the end of what does not fit, as Ollama does, and says so only in its usage.
func TestAPromptThatAServerCutIsNeverTheSourceOfASummary(t *testing.T) {
	t.Parallel()
	const window = 4096
	for _, id := range []string{"legacy", "recall"} {
		for _, pairs := range []int{11, 40} {
			g := start(t, tn.Options{Flags: []string{"--context-window=32768", "--keep-recent-tokens=1", "--engine", id}})
			scriptSummaries(g, func(c *testmodel.Call) testmodel.Response {
				if c.Tokens > window {
					return testmodel.Response{Text: "Saw a part.", Usage: &testmodel.Usage{PromptTokens: window}}
				}
				return listLabels(c)
			})
			s := g.Session("a")
			s.Commit("k", append(exchanges("e", pairs, 200), dialogue("last", "one")...)...).OK()
			s.Post("/compact", tn.Object{"model": "test"}).OK() // recall's maintenance may come first
			summary := strings.Join(column(s.Events("compaction.recorded"), "data.summary.message.summary"), "\n")
			assert.NotContains(t, summary, "a part")
			assert.Contains(t, summary, "<e0><e1>", id)
		}
	}
}

func TestARuleInTheMiddleOfAUsersLongMessageReachesRecallsSummariser(t *testing.T) {
	t.Parallel()
	g := start(t, tn.Options{Flags: []string{"--engine=recall"}})
	s := g.Session("a")
	s.Commit("k", dialogue(padded("Start", 1200)+padded(". Never touch the ledger.", 1200), "Noted.", "Next", "Done.")...).OK()
	compactNow(t, s)
	assert.Contains(t, sentText(summaryCalls(g)[0]), "Never touch the ledger.")
}

func TestACompactionOutlivesAClientThatGivesUpAndRetries(t *testing.T) {
	t.Parallel()
	for _, base := range []string{"/s/a/v1", "/auto/v1"} {
		t.Run(base, func(t *testing.T) {
			t.Parallel()
			g := startWindow(t, 4000, "--keep-recent-tokens=1500", "--max-waiting=0")
			summary := newLatch()
			scriptSummaries(g, summary.hold)
			request := chatBody(append(exchanges("e", 8, 200), tn.User("Hi"))...)
			ctx, giveUp := context.WithCancel(t.Context())
			gone := inBackground(func() tn.Response {
				_, err := g.Open(ctx, http.MethodPost, base+"/chat/completions", request) //nolint:bodyclose // there is none
				return tn.Response{Err: err}
			})
			summary.await(g)
			giveUp()
			require.ErrorIs(t, (<-gone).Err, context.Canceled)
			retry := func() tn.Response { return g.Do(http.MethodPost, base+"/chat/completions", request) }
			retry().Refused(http.StatusTooManyRequests) // it would wait for the summary, but for max-waiting
			summary.open()
			g.Eventually("a retry is answered", func() bool { return retry().Status == http.StatusOK })
			assert.Contains(t, lastTurnCall(g).Messages[0].Text, "<summary>")
			assert.Len(t, summaryCalls(g), 1)
			assert.Len(t, sessionKeys(g), 1)
		})
	}
}

func TestAFailingSummariserIsBackedOffFromAndComesBack(t *testing.T) {
	t.Parallel()
	for name, fail := range map[string]func(*testmodel.Call) testmodel.Response{
		"it fails": func(*testmodel.Call) testmodel.Response {
			return testmodel.Response{Status: http.StatusInternalServerError}
		},
		"it hangs": newLatch().hold,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := startWindow(t, 2000, "--compact-timeout=1s")
			s := g.Session("a")
			s.Commit("k", exchanges("e", 4, 200)...).OK()
			scriptSummaries(g, fail)
			for turn := range 12 {
				assert.NotEmpty(t, s.Say(fmt.Sprint("Turn ", turn)).Header.Get("X-Context-Trimmed"))
				if turn == 8 {
					g.Restart()
				}
			}
			assert.Len(t, s.Events("compaction.skipped"), 4, "at the turns 0, 1, 3 and 7")
			scriptSummaries(g, listLabels)
			for range 3 {
				s.Say("Waiting")
			}
			assertCoveredOnce(t, g, s)
		})
	}
}
