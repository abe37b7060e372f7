package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

func TestFaultA_CallsStayWithTheirResults(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{})
	cuts := map[int64]bool{}
	// Two fifths of a budget are kept, so each step moves the cut by less than a message.
	for budget := 100; budget < 1600; budget += 100 {
		s := g.Session(fmt.Sprint(budget))
		s.Commit("k", tn.User(padded("<old>", 900)), tn.Assistant(padded("<older>", 100)), tn.User(padded("<ask>", 100)),
			tn.Calls("a", "b"), tn.Result("a", padded("<a>", 100)), tn.Result("b", padded("<b>", 100)), tn.Assistant(padded("<done>", 100))).OK()
		require.True(t, s.Post("/compact", tn.Object{"tokenBudget": budget}).OK().Get("compacted").Bool())
		cuts[s.State().Get("context.summarised").Int()] = true
		s.Say("next")

		sent, summaries := lastTurnCall(g), summaryCalls(g)
		kept := slices.ContainsFunc(sent.Messages, func(m testmodel.Message) bool { return len(m.ToolCalls) == 2 })
		for _, result := range []string{"<a>", "<b>"} {
			assert.Equal(t, kept, strings.Contains(sentText(sent), result), "budget %d", budget)
			assert.Equal(t, !kept, strings.Contains(summaries[len(summaries)-1].LastText(), result), "budget %d", budget)
		}
		assert.NotContains(t, sentText(sent), "No result was recorded")
	}
	assert.Equal(t, map[int64]bool{1: true, 2: true, 3: true, 6: true, 7: true}, cuts, "every cut but those inside the round")
	assertNoneRejected(t, g)
}

func TestFaultA_MissingResultsGetStandIns(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{})
	s := g.Session("a")
	scriptTurns(g, callingTools("a", "b", "c"))
	s.Say("go")
	reply := s.Chat(tn.Result("b", "two"), tn.User("never mind")).OK()

	results := map[string]string{}
	for _, m := range lastTurnCall(g).Messages[2:5] {
		results[m.ToolCallID] = m.Text
	}
	assert.Equal(t, "two", results["b"])
	assert.Contains(t, results["a"], "[No result was recorded")
	assert.Contains(t, results["c"], "[No result was recorded")
	assert.Equal(t, []string{"go", "", "two", "never mind", reply.Text()}, s.Texts())
	assert.Equal(t, []string{"", "2"}, column(s.List(s.Path("/prompts")), "repaired"))
}

func TestFaultA_TheRequestSurvivesALongToolLoop(t *testing.T) {
	t.Parallel()
	const request = "Find the order HAT123."
	for name, c := range map[string]struct {
		window  int
		flag    string
		summary testmodel.Response
	}{
		"normal":            {1500, "--context-window=1500", testmodel.Response{Text: "A summary."}},
		"summariser down":   {1500, "--context-window=1500", testmodel.Response{Status: http.StatusInternalServerError}},
		"compaction off":    {1500, "--compact-threshold=off", testmodel.Response{Text: "A summary."}},
		"provider overflow": {1000, "--context-window=3000", testmodel.Response{Text: "A summary."}},
		"too many bytes":    {1500, "--max-prompt-bytes=4KiB", testmodel.Response{Text: "A summary."}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := tn.Start(t, tn.Options{Model: testmodel.Config{Window: c.window}, Flags: []string{"--context-window=1500", c.flag}})
			s, rounds := g.Session("a"), 0
			s.Commit("k", exchanges("e", 4, 100)...).OK()
			g.Model.SetRespond(func(call *testmodel.Call) testmodel.Response {
				if call.Summary {
					return c.summary
				} else if rounds++; rounds > 30 {
					return testmodel.Default(call)
				}
				return callingTools(fmt.Sprint("c", rounds))
			})
			answerCalls(s, s.Say(request), 100)

			for _, call := range turnCalls(g) {
				assert.NoError(t, testmodel.Check(call.Body))
				assert.Contains(t, sentTexts(call), request)
			}
			assert.Equal(t, name == "provider overflow", len(g.Model.Rejected()) > 0)
			assert.Len(t, s.Messages(), 8+62)
		})
	}
}

func TestFaultA_OpaqueFieldsComeBackOrGoWhole(t *testing.T) {
	t.Parallel()
	const opaque = `{"role":"assistant","content":"Done.","reasoning_content":"Let me ponder.","x_signature":{"blob":"c2ln","n":12345678901234567890}}`
	g := startWindow(t, 4000, "--keep-recent-tokens=150")
	for _, stream := range []bool{false, true} {
		s := g.Session(fmt.Sprint(stream)).With("stream", stream)
		s.Commit("old", exchanges("e", 2, 200)...).OK()
		scriptTurns(g, testmodel.Response{Message: json.RawMessage(opaque)})
		s.Say("think")
		assertSentBack := func() {
			s.Say("go on")
			sent := gjson.GetBytes(lastTurnCall(g).Body, `messages.#(content=="Done.")`).Raw
			assert.JSONEq(t, opaque, sent)
			assert.Contains(t, sent, "12345678901234567890")
		}
		assertSentBack()
		compactNow(t, s)
		assertSentBack()

		s.Commit("later", exchanges("f", 2, 200)...).OK()
		compactNow(t, s)
		s.Say("go on")
		assert.NotRegexp(t, "ponder|x_signature|c2ln", string(lastTurnCall(g).Body))
		assert.JSONEq(t, opaque, s.Messages()[5].Raw)
	}
	assertNoneRejected(t, g)
}

func TestFaultA_CallIDsGoOutValidAndStable(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{})
	s, long := g.Session("a"), strings.Repeat("x", 60)
	for _, ids := range [][]string{{"f.read:0", "f:read.0", long, "call_0"}, {"call_0"}} {
		scriptTurns(g, callingTools(ids...))
		assert.Equal(t, ids, column(s.Say("go").Get("choices.0.message.tool_calls").Array(), "id"), "the client sees the model's ids")
		var results []any
		for _, id := range slices.Backward(ids) {
			results = append(results, tn.Result(id, "of "+id))
		}
		s.Chat(results...).OK()
	}
	before := lastTurnCall(g).Messages
	g.Restart()
	s.Say("again")

	sent := lastTurnCall(g).Messages
	assert.Equal(t, before, sent[:len(before)])
	var answers []string
	for _, m := range sent {
		for _, call := range m.ToolCalls {
			answers = append(answers, sent[slices.IndexFunc(sent, func(r testmodel.Message) bool { return r.ToolCallID == call.ID })].Text)
		}
	}
	assert.Equal(t, []string{"of f.read:0", "of f:read.0", "of " + long, "of call_0", "of call_0"}, answers)
	assert.Equal(t, "f.read:0", s.Messages()[1].Get("tool_calls.0.id").Str)
	assertNoneRejected(t, g)
}

func TestFaultA_MediaResultsAndNamelessCallsBlockNothing(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{})
	s, parts := g.Session("a"), picture(1, 100)["content"]
	scriptTurns(g, testmodel.Response{ToolCalls: []testmodel.ToolCall{{ID: "a"}}})
	s.Say("go")
	s.Chat(tn.Object{"role": "tool", "tool_call_id": "a", "content": parts}).OK()
	s.Commit("k", tn.User("draw"), tn.Object{"role": "assistant", "content": parts}).OK()
	s.Say("and now?")

	assert.Equal(t, 2, strings.Count(sentText(lastTurnCall(g)), "[An image cannot be shown"))
	assert.JSONEq(t, jsonText(t, parts), s.Messages()[2].Get("content").Raw)
	assertNoneRejected(t, g)
}
