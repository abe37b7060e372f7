package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

const somePrices = "prices: {'*': {input: 2, cached-input: 0.5, cache-write: 4, output: 10}}"

func latestCall(s tn.Session) gjson.Result {
	calls := s.List(s.Path("/prompts"))
	return calls[len(calls)-1]
}

// latestBreak is empty if the latest call kept the prefix.
func latestBreak(s tn.Session) string {
	prefix := latestCall(s).Get("prefix")
	require.True(s.T, prefix.Exists())
	return prefix.Get("break.why").Str
}

func TestTheCacheIsCountedAndPricedOnEveryBackendAPI(t *testing.T) {
	t.Parallel()
	const details = `{"cached_tokens":600,"cache_write_tokens":300}`
	with := func(api, usage string) string {
		return strings.TrimSuffix(okReplies[api], "}") + `,"usage":` + usage + "}"
	}
	chat := with("openai", `{"prompt_tokens":1000,"completion_tokens":5,"prompt_tokens_details":`+details+`}`)
	message := with("anthropic", `{"input_tokens":100,"cache_read_input_tokens":600,"cache_creation_input_tokens":300,"output_tokens":5}`)
	response := with("responses", `{"input_tokens":1000,"output_tokens":5,"input_tokens_details":`+details+`}`)
	for api, test := range map[string]struct{ path, whole, stream string }{
		"openai": {"/v1/chat/completions", chat, `data: {"choices":[{"index":0,"delta":{"content":"OK"},"finish_reason":"stop"}]}` + "\n\n" +
			`data: {"choices":[],"usage":` + gjson.Get(chat, "usage").Raw + "}\n\ndata: [DONE]\n\n"},
		"anthropic": {"/v1/messages", message, asAnthropicStream(message)},
		"responses": {"/v1/responses", response, typedStream(`{"type":"response.completed","response":` + response + "}")},
	} {
		t.Run(api, func(t *testing.T) {
			t.Parallel()
			g, _ := startCanned(t, api, []string{test.whole, test.stream, test.whole, test.stream, okReplies[api]}, withConfigFile(t, somePrices))
			s := g.Session("s").With("model", "m")
			for _, stream := range []bool{false, true} {
				s.With("stream", stream).Say("hi")
				assert.JSONEq(t, `[{"input":1000,"output":5,"cacheRead":600,"cacheWritten":300},0.00175]`, latestCall(s).Get("[usage,cost]").Raw)
			}
			for _, stream := range []bool{false, true} { // with no session
				g.Do(http.MethodPost, test.path, tn.Object{"model": "m", "stream": stream, "input": "hi", "messages": []any{tn.User("hi")}}).OK()
			}
			const figures = "[calls,inputTokens,cacheReadTokens,cacheWrittenTokens,cacheReportedCalls,cost]"
			assert.JSONEq(t, `[4,4000,2400,1200,4,0.007]`, fetch(g, "/api/v1/usage").Get("data.0."+figures).Raw)

			s.Say("This reply has no usage.")
			assert.Equal(t, `[]`, latestCall(s).Get("[usage,cost]").Raw)
			assert.JSONEq(t, `[3,2000,1200,600,2,0.0035]`, s.State().Get("usage."+figures).Raw)
			assert.EqualValues(t, 2, s.State().Get("usage.pricedCalls").Int())
		})
	}
}

func TestPricesFollowAReloadAndNoneIsAssumed(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{})
	reportTokens(g)
	s := g.Session("s")
	s.With("model", "big-1").Say("hi")
	s.With("model", "small").Say("hi")
	costs := func(prices string) string {
		_, err := g.Node.Reload(t.Context(), g.Config(withConfigFile(t, "prices: "+prices)))
		require.NoError(t, err)
		return fetch(g, "/api/v1/usage").Get("[data.#.cost,tenants.#.cost]").Raw + s.State().Get("usage.[cost,pricedCalls]").Raw
	}
	assert.Equal(t, `[[],[]][0]`, costs("{}"))
	assert.Equal(t, `[[0.2],[]][0.2,1]`, costs("{'big-*': {input: 1000, output: 10000}}"), "a tenant's cost is whole or absent")
	assert.Equal(t, `[[0.2,0],[0.2]][0.2,2]`, costs("{'big-*': {input: 1000, output: 10000}, '*': {input: 0, output: 0}}"))
	assert.False(t, s.State().Get("usage.cacheReadTokens").Exists(), "the provider reported none")
}

func TestABreakNamesTheFirstPartThatChangedAndWhoChangedIt(t *testing.T) {
	t.Parallel()
	e := newRecorder()
	g := serve(t, e, "--keep-recent-tokens=10")
	s, history := g.Session("s"), []any{tn.System("Be brief.")}
	say := func(s tn.Session) string {
		history = append(history, tn.User(padded(fmt.Sprint(len(history)), 100)))
		history = append(history, echoOf(s.Chat(history...).OK()))
		return latestCall(s).Get("prefix.break.why").Str
	}
	say(s)
	assert.False(t, latestCall(s).Get("prefix").Exists(), "nothing came before")
	say(s)
	assert.Empty(t, latestBreak(s))
	s = offering(s, "read").With("model", "other")
	assert.Equal(t, "the client changed the model", say(s))
	s, history[0] = offering(s, "write"), tn.System("Be kind.")
	assert.Equal(t, "the client changed the tools", say(s))

	history[0] = tn.System("Be bold.")
	scriptTurns(g, refusing("no"))
	s.Chat(append(slices.Clone(history), tn.User("refused"))...).Refused(http.StatusBadRequest)
	assert.Equal(t, "the client changed the system prompt", say(s), "a refused prompt is in no cache")

	history[3] = tn.User("In other words.")
	assert.Equal(t, "the client changed message 3", say(s))
	history = history[:7]
	history[5] = tn.User("Another question.")
	history = append(history[:6], echoOf(s.Chat(history[:6]...).OK()))
	assert.Equal(t, "the client changed message 5", latestBreak(s))

	assembling := func(change func(*engine.AssembleResult)) {
		e.on("assemble", func(_ context.Context, _ recorded, result any) error {
			change(result.(*engine.AssembleResult))
			return nil
		})
	}
	assembling(func(r *engine.AssembleResult) { r.Messages = slices.Concat(r.Messages[:2], r.Messages[4:]) })
	assert.Equal(t, "the engine changed message 3", say(s))
	assert.Empty(t, say(s))
	assembling(func(r *engine.AssembleResult) { r.SystemPromptAddition = "Remember." })
	assert.Equal(t, "the engine changed its addition to the system prompt", say(s))
	compactNow(t, s)
	assert.Equal(t, "a compaction changed message 1", say(s))
	assert.Empty(t, say(s))

	before := s.List(s.Path("/prompts"))
	assert.Equal(t, before[2].Raw, fetch(g, s.Path("/prompts?id="+before[2].Get("id").Str)).OK().Get("data.0").Raw)
	fetch(g, s.Path("/prompts?id=none")).Refused(http.StatusNotFound)
	g.Restart()
	assert.Equal(t, before, g.List(s.Path("/prompts")))
}

func TestABreakTellsTheGatewaysCutsFromAClientsCompaction(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{Flags: []string{"--prune-tool-results=200", "--prune-keep-tokens=1000"}})
	s := g.Session("pruned")
	for range 5 {
		toolLoop(g, s, "read", 1, 1200)
	}
	assert.Contains(t, column(s.List(s.Path("/prompts")), "prefix.break.why"), "the gateway changed message 3")
	assert.Less(t, latestCall(s).Get("estimatedTokens").Int()+1000, latestCall(s).Get("clientTokens").Int())

	s, history := g.Session("compacted"), []any{}
	for i := range 4 {
		history = append(history, tn.User(padded(fmt.Sprint("question ", i), 200)))
		history = append(history, echoOf(s.Chat(history...).OK()))
	}
	s.Chat(slices.Concat([]any{tn.User("A summary of the first three.")}, history[6:], []any{tn.User("Go on.")})...).OK()
	assert.Equal(t, "the client's own compaction changed message 1", latestBreak(s))
	assert.Equal(t, latestCall(s).Get("estimatedTokens").Int(), latestCall(s).Get("clientTokens").Int(), "the saving is not the gateway's")
}

func TestACacheMarkerThatMovesBreaksNothing(t *testing.T) {
	t.Parallel()
	g, _ := startAnthropic(t)
	marked := func(text string) json.RawMessage {
		return fmt.Appendf(nil, `[{"type":"text","text":%q,"cache_control":{"type":"ephemeral"}}]`, text)
	}
	s, system, history := g.Session("s"), padded("Be brief.", 2000), []any{}
	for i := range 4 {
		tool, question := tn.Object{"name": "read", "input_schema": tn.Object{"type": "object"}}, fmt.Sprint("Question ", i)
		body := tn.Object{"model": "claude", "max_tokens": 99, "system": system, "tools": []any{tool}}
		if i%2 == 1 {
			body["system"], tool["cache_control"] = marked(system), tn.Object{"type": "ephemeral"}
		}
		body["messages"] = append(slices.Clone(history), tn.Object{"role": "user", "content": marked(question)})
		reply := g.Do(http.MethodPost, "/s/s/v1/messages", body).OK()
		history = append(history, tn.User(question), tn.Object{"role": "assistant", "content": reply.Get("content").Value()})
		call := latestCall(s)
		assert.Equal(t, call.Get("estimatedTokens").Int(), call.Get("clientTokens").Int(), "nothing was saved or added")
		if i > 0 {
			assert.Empty(t, latestBreak(s))
			assert.Greater(t, call.Get("usage.cacheRead").Int(), int64(2000))
		}
	}
}

func TestABreakIsWhereTheRequestBodiesFirstDiffer(t *testing.T) {
	t.Parallel()
	g, random := startWindow(t, 3000), rand.New(rand.NewPCG(1, 9))
	s, history, causes := g.Session("s"), []any{}, map[string]bool{}
	var before []string
	for i := range 50 {
		switch turns := len(history) / 2; {
		case turns > 2 && random.IntN(6) == 0:
			history[2*(turns-1-random.IntN(2))] = tn.User(padded(fmt.Sprint("edit ", i), 50))
		case turns > 2 && random.IntN(8) == 0:
			history = history[:2*(turns-1-random.IntN(2))]
		}
		history = append(history, tn.User(padded(fmt.Sprint("question ", i), random.IntN(400))))
		history = append(history, echoOf(s.Chat(history...).OK()))
		now, want := column(gjson.GetBytes(lastTurnCall(g).Body, "messages").Array(), "[role,content]"), 0
		for at := range min(len(before), len(now)) {
			if want == 0 && before[at] != now[at] {
				want = at + 1
			}
		}
		found := latestCall(s).Get("prefix.break")
		require.EqualValues(t, want, found.Get("message").Int(), "call %d: %s", i, found)
		before, causes[found.Get("cause").Str] = now, true
	}
	assert.Equal(t, map[string]bool{"": true, "client": true, "compaction": true}, causes)
}

func TestSummariesAndHiddenRoundsAreSentAndNoClientSentThem(t *testing.T) {
	t.Parallel()
	g := serve(t, withLookup(), "--keep-recent-tokens=10", "--summary-model=small", "--engine-tools=always")
	plain := tn.Start(t, tn.Options{Model: testmodel.Config{Respond: okOrTool}})
	s, twin := g.Session("s"), plain.Session("s")
	for i := range 8 {
		if i == 1 {
			scriptTurns(g, lookingUp("", "h1"), testmodel.Response{Text: "It is 7."})
			scriptTurns(plain, testmodel.Response{Text: "It is 7."})
		} else {
			scriptTurns(g, testmodel.Response{Text: "Yes."})
			scriptTurns(plain, testmodel.Response{Text: "Yes."})
		}
		if i == 3 {
			compactNow(t, s)
		}
		s.Say(padded("question", 500))
		twin.Say(padded("question", 500))
	}
	var sent, client int64
	calls := s.List(s.Path("/prompts"))
	for _, call := range calls {
		sent, client = sent+call.Get("estimatedTokens").Int(), client+call.Get("clientTokens").Int()
	}
	require.Len(t, calls, 10)
	assert.Equal(t, twin.State().Get("usage.sentTokens").Int(), client, "which is what a gateway sends that changes nothing")
	assert.Less(t, sent, client)
	want := fmt.Sprintf("[10,%d,%d]", sent, client)
	assert.Equal(t, want, s.State().Get("usage.[calls,sentTokens,clientTokens]").Raw)
	assert.Equal(t, want, fetch(g, "/api/v1/usage").Get("tenants.0.[calls,sentTokens,clientTokens]").Raw)
}

func TestWhatFormat1LacksIsUnknownAndNotZero(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{Flags: []string{withConfigFile(t, somePrices)}})
	s := g.Session("orders")
	s.Post("/import", format1.read(t, "export.jsonl")).OK()
	calls := s.List(s.Path("/prompts"))
	for _, call := range calls {
		assert.Equal(t, "[]", call.Get("[usage.cacheRead,usage.cacheWritten,clientTokens,cost]").Raw)
	}
	assert.Contains(t, column(calls, "prefix.break.cause"), "compaction", "its plans do show that")
	assert.Equal(t, "[]", s.State().Get("usage.[cacheReadTokens,sentTokens,clientTokens,cost]").Raw)

	s.Say("And now?")
	assert.Equal(t, latestCall(s).Get("[cost,clientTokens,!1,!1]").Raw, s.State().Get("usage.[cost,clientTokens,pricedCalls,comparedCalls]").Raw)
}
