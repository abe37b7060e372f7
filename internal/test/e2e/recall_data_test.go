package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

func publicLines(t *testing.T, path ...string) []string {
	dir := os.Getenv("TURNPIPE_DATA")
	if dir == "" {
		t.Skip("set TURNPIPE_DATA to the folder of public data")
	}
	return slices.Collect(strings.Lines(fileText(t, append([]string{dir}, path...)...)))
}

// requireRecalled plays the messages as a host's turns, with a fact among the first, and then asks for it.
func requireRecalled(t *testing.T, messages []gjson.Result, fact, question string) {
	g := startWindow(t, 8000, "--engine=recall")
	scriptSummaries(g, func(*testmodel.Call) testmodel.Response {
		return testmodel.Response{Text: "They talked of many things."}
	})
	s := g.Session("s")
	s.Say("Hello.")
	var turn []any
	commits := 0
	for i, m := range messages {
		turn = append(turn, json.RawMessage(m.Raw))
		if i+1 == len(messages) || messages[i+1].Get("role").Str == "user" {
			if commits++; commits == 3 {
				s.Commit("fact", tn.User(fact), tn.Assistant("OK.")).OK()
			}
			s.Commit(fmt.Sprint(i), turn...).OK()
			turn = nil
		}
	}
	awaitMaintenance(s)
	assert.Equal(t, "recall", servedBy(s.Say(question)))
	sent := sentTexts(lastTurnCall(g))
	assert.Contains(t, sent[len(sent)-2], fact)
	assert.Contains(t, sent[0], "## Messages 1 to ")
	assertNoneRejected(t, g)
	t.Logf("%d messages, %d compactions, a last prompt of %d tokens", len(messages), compactionCount(s), lastTurnCall(g).Tokens)
}

func TestRealDataRecallFindsAFactFromTheStartOfACodingSession(t *testing.T) {
	t.Parallel()
	var messages []gjson.Result
	for _, line := range publicLines(t, "pi", "large-session.jsonl") {
		if m := gjson.Get(line, "message"); m.Exists() {
			messages = append(messages, m)
		}
	}
	requireRecalled(t, messages, "By the way, the staging server for the theme work is called heron-7, behind port 8143.", "What was the name of the staging server again?")
}

func TestRealDataRecallFindsAFactFromTheStartOfChineseDialogues(t *testing.T) {
	t.Parallel()
	var messages []gjson.Result
	for _, line := range publicLines(t, "kdconv", "film.jsonl") {
		messages = append(messages, gjson.Get(line, "messages").Array()...)
	}
	requireRecalled(t, messages, "对了，我和妹妹约好下周六在朝阳门的电影院见面。", "我跟妹妹约在哪里见面来着？")
}

func TestRealDataRecallKeepsTheCacheWarm(t *testing.T) {
	t.Parallel()
	runs := publicLines(t, "tau-bench", "airline.jsonl")
	g := startWindow(t, 32_000, "--engine=recall")
	var reply atomic.Value
	g.Model.SetRespond(func(c *testmodel.Call) testmodel.Response {
		if c.Summary {
			return testmodel.Response{Text: strings.Repeat("The customer and the agent went over a booking. ", 30)}
		}
		return testmodel.Response{Message: json.RawMessage(reply.Load().(string))}
	})
	s := g.Session("s").With("tools", []tn.Object{{"type": "function", "function": tn.Object{"name": "any"}}})
	for _, run := range runs {
		messages := gjson.Get(run, "messages").Array()
		request := []any{json.RawMessage(messages[0].Raw)}
		for _, m := range messages[1:] {
			if m.Get("role").Str != "assistant" {
				request = append(request, json.RawMessage(m.Raw))
				continue
			}
			reply.Store(m.Raw)
			require.Equal(t, "recall", servedBy(s.Chat(request...).OK()))
			request = request[:1]
		}
	}
	assertNoneRejected(t, g)

	calls, sent, repeated := turnCalls(g), 0, 0
	for i, call := range calls[1:] {
		same := 0
		for same < min(len(call.Messages), len(calls[i].Messages)) && string(call.Messages[same].Raw) == string(calls[i].Messages[same].Raw) {
			same++
		}
		// The few messages after the shared ones are quicker to count.
		var fresh []json.RawMessage
		for _, m := range call.Messages[same:] {
			fresh = append(fresh, m.Raw)
		}
		sent, repeated = sent+call.Tokens, repeated+call.Tokens-testmodel.Count([]byte(jsonText(t, tn.Object{"messages": fresh})))
	}
	share := float64(repeated) / float64(sent)
	assert.GreaterOrEqual(t, share, 0.9)
	t.Logf("%d requests of %d tokens on average, %d compactions: %.1f%% of tokens repeat the request before", len(calls), sent/len(calls), compactionCount(s), 100*share)
}
