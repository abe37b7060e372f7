package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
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

const writtenSummary = "The pump was checked, and the valve is still to be ordered."

var trigger = tn.Object{"type": "compaction_trigger"}

// threadOf returns a client of Responses that names its conversation, and gives the output of each request.
func threadOf(g *tn.Gateway, stream bool) func(input ...any) []any {
	return func(input ...any) []any {
		body := tn.Object{
			"model": "test", "store": false, "stream": stream, "input": input,
			"tools": []tn.Object{{"type": "function", "name": "read", "parameters": tn.Object{"type": "object"}}},
		}
		reply := g.Do(http.MethodPost, "/auto/v1/responses", body, "Thread-Id", "t").OK()
		output := reply.Get("output")
		if stream {
			output = gjson.Get(reply.Body[strings.LastIndex(reply.Body, "data: ")+len("data: "):], "response.output")
		}
		items, _ := output.Value().([]any)
		return items
	}
}

// compactAndGoOn plays two turns, a compaction, and two more turns. As Codex does, it keeps the
// user's messages before the summary, and moves a part of its system prompt behind them.
func compactAndGoOn(t *testing.T, g *tn.Gateway, send func(...any) []any, summarise func(history []any) any) {
	role, rules := tn.System("You keep records."), tn.System("Ask before you write.")
	history := []any{role, rules}
	say := func(text string) {
		history = append(history, tn.User(text))
		history = append(history, send(history...)...)
	}
	say("one")
	say("two")
	history = []any{role, tn.User("one"), rules, tn.User("two"), summarise(slices.Clip(history))}
	say("three")
	say("four")

	s := g.Session("codex/t")
	messages := s.Messages()
	require.Equal(t, slices.Repeat([]string{"user", "assistant"}, 4), column(messages, "role"))
	for i, asked := range []string{"one", "two", "three", "four"} {
		assert.Equal(t, asked, messages[2*i].Get("content").Str)
	}
	assert.Equal(t, 1, compactionCount(s))
	assert.Equal(t, []string{"turn", "turn", "side", "turn", "turn"}, column(g.List(s.Path("/prompts")), "purpose"))
	assert.Len(t, replayed(t, s.Do(http.MethodGet, s.Path("/export"), nil).OK().Body), 5)
}

func TestACompactionTriggerIsAnsweredOnAnotherAPI(t *testing.T) {
	for _, api := range []string{"openai", "anthropic"} {
		for _, stream := range []bool{false, true} {
			t.Run(fmt.Sprint(api, " stream=", stream), func(t *testing.T) {
				t.Parallel()
				g := tn.Start(t, tn.Options{Model: testmodel.Config{API: api}, Flags: []string{"--upstream-api", api}})
				send := threadOf(g, stream)
				compactAndGoOn(t, g, send, func(history []any) any {
					scriptTurns(g, testmodel.Response{Text: writtenSummary})
					output := send(append(history, trigger)...)
					assert.Contains(t, sentText(lastTurnCall(g)), "write that summary now")
					require.Len(t, output, 1)
					assert.Equal(t, "compaction", gjson.Get(jsonText(t, output[0]), "type").Str)
					return output[0]
				})
				assert.Contains(t, sentText(lastTurnCall(g)), writtenSummary)
				assertNoneRejected(t, g)
			})
		}
	}
}

func TestAProvidersCompactionIsNoTurn(t *testing.T) {
	t.Parallel()
	const item = `{"type":"compaction","id":"cmp_1","encrypted_content":"gAAAAsecret"}`
	var calls atomic.Int32
	backend := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPost {
			http.NotFound(w, r)
			return
		}
		body, _ := io.ReadAll(r.Body)
		n := calls.Add(1)
		output := fmt.Sprintf(`{"type":"message","id":"msg_%d","role":"assistant","content":[{"type":"output_text","text":"Reply %[1]d"}]}`, n)
		if n == 3 {
			assert.JSONEq(t, jsonText(t, trigger), gjson.GetBytes(body, "input.@reverse.0").Raw)
			output = item
		} else if n > 3 {
			assert.JSONEq(t, item, gjson.GetBytes(body, "input.4").Raw)
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"id":"resp_%d","object":"response","status":"completed","output":[%s]}`, n, output)
	}))
	t.Cleanup(backend.Close)
	g := tn.Start(t, tn.Options{Flags: []string{"--upstream-api", "responses", "--upstream", backend.URL + "/v1"}})
	send := threadOf(g, false)
	compactAndGoOn(t, g, send, func(history []any) any { return send(append(history, trigger)...)[0] })
}

func TestACompactionThatKeepsNoReplyMayRearrangeTheSystemPrompt(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{})
	send := threadOf(g, false)
	compactAndGoOn(t, g, send, func(history []any) any {
		scriptTurns(g, testmodel.Response{Text: writtenSummary})
		send(append(history, tn.User("Sum it up."))...)
		return tn.User("So far:\n" + writtenSummary)
	})
}

func TestAnUpdateOfSettingsIsNoMessage(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{})
	threadOf(g, false)(tn.User("one"), tn.Object{"type": "configuration_update", "reasoning": tn.Object{"effort": "low"}})
	assert.Equal(t, []string{"one"}, sentTexts(lastTurnCall(g)))
	assert.Len(t, g.Session("codex/t").Messages(), 2)
}

func TestResultsThatOnlyACompactionWasSentJoinTheTranscript(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{})
	send := threadOf(g, false)
	scriptTurns(g, callingTools("call_1", "call_2"), testmodel.Response{Text: writtenSummary})
	history := append([]any{tn.User("one")}, send(tn.User("one"))...)
	for _, id := range []string{"call_1", "call_2"} {
		history = append(history, tn.Object{"type": "function_call_output", "call_id": id, "output": "the result of " + id})
	}
	history = append([]any{tn.User("one")}, send(append(history, trigger)...)...)
	history = append(history, send(history...)...)
	send(append(history, tn.User("two"))...)

	s := g.Session("codex/t")
	assert.Equal(t, []string{"user", "assistant", "tool", "tool", "user", "assistant", "user", "assistant"}, column(s.Messages(), "role"))
	assert.Equal(t, "the result of call_2", s.Messages()[3].Get("content").Str)
	assert.NotContains(t, sentText(lastTurnCall(g)), "the result of")
	assert.Equal(t, 1, compactionCount(s))
	assert.Len(t, replayed(t, s.Do(http.MethodGet, s.Path("/export"), nil).OK().Body), 4)
	assertNoneRejected(t, g)
}

func TestACompactionIsFittedToAWindowThatTheProviderDoesNotName(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{})
	send := threadOf(g, false)
	var history []any
	for _, label := range []string{"one", "two", "three"} {
		history = append(history, tn.User(padded(label, 3000)))
		history = append(history, send(history...)...)
	}
	overflow := `{"error":{"message":"Your input exceeds the context window of this model.","code":"context_length_exceeded"}}`
	scriptTurns(g, testmodel.Response{Status: http.StatusBadRequest, Body: overflow}, testmodel.Response{Text: writtenSummary})

	assert.Contains(t, jsonText(t, send(append(history, trigger)...)), writtenSummary)
	calls := turnCalls(g)
	require.Len(t, calls, 5)
	assert.Less(t, len(calls[4].Body), len(calls[3].Body)*3/4)
}
