package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

// startAnthropic serves the model "other" from an OpenAI server, and the rest from Anthropic's.
func startAnthropic(t *testing.T) (g *tn.Gateway, other *testmodel.Model) {
	other = testmodel.Start(t, testmodel.Config{})
	config := filepath.Join(t.TempDir(), "pipeline.yaml")
	text := fmt.Sprintf("backends:\n  other: {api: openai, url: %q}\nmodels:\n  other: {backend: other}\n", other.URL)
	require.NoError(t, os.WriteFile(config, []byte(text), 0o600))
	return tn.Start(t, tn.Options{
		Model: testmodel.Config{API: "anthropic", Key: "sk-ant-test"}, Env: map[string]string{"PIPELINE_UPSTREAM_KEY": "sk-ant-test"},
		Flags: []string{"--upstream-api", "anthropic", "--config", config},
	}), other
}

func thinkingSession(g *tn.Gateway) tn.Session {
	return g.Session("s").With("thinking", tn.Object{"type": "enabled", "budget_tokens": 2000}).
		With("tools", []tn.Object{{"type": "function", "function": tn.Object{"name": "read"}}})
}

// thoughtsSent counts the messages of the latest call that begin with thinking.
func thoughtsSent(g *tn.Gateway) int {
	return len(gjson.GetBytes(lastTurnCall(g).Body, `messages.#(content.0.type=="thinking")#`).Array())
}

func TestAnthropicThinkingThroughToolsCompactionAndRestart(t *testing.T) {
	for _, stream := range []bool{false, true} {
		t.Run(fmt.Sprint("stream=", stream), func(t *testing.T) {
			t.Parallel()
			g, _ := startAnthropic(t)
			s := thinkingSession(g).With("stream", stream)
			scriptTurns(g, callingTools("toolu_1", "toolu_2"))
			first := s.Keyed("k").Say(padded("Read both.", 3000))
			assert.Contains(t, first.Body, "reasoning_content")
			if replay := s.Keyed("k").Say(padded("Read both.", 3000)); stream {
				assert.Contains(t, replay.Body, "redacted_thinking")
			} else {
				assert.Equal(t, first.Body, replay.Body)
			}
			s.Chat(tn.Result("toolu_1", "one"), tn.Result("toolu_2", "two")).OK()
			assert.Equal(t, `["thinking","redacted_thinking","tool_use","tool_use"]`, gjson.GetBytes(lastTurnCall(g).Body, "messages.1.content.#.type").Raw)

			g.Restart()
			s = thinkingSession(g).With("stream", stream)
			s.Say("And then?")
			assert.Equal(t, 2, thoughtsSent(g))

			compactNow(t, s)
			s.Say("Go on.")
			assert.Contains(t, sentText(lastTurnCall(g)), "And then?", "a turn with thinking was kept")
			assert.Zero(t, thoughtsSent(g), "the summary voids the thinking after it")
			s.Say("And on.")
			assert.Equal(t, 1, thoughtsSent(g))
			assertNoneRejected(t, g)

			g.Restart()
			s = thinkingSession(g)
			calls, prompts := g.Model.Calls(), s.List(s.Path("/prompts"))
			require.Len(t, prompts, len(calls))
			for i, p := range prompts {
				assert.Equal(t, string(calls[i].Body), fetch(g, s.Path("/prompts/"+p.Get("id").Str)).OK().Body)
			}
		})
	}
}

func TestAnthropicCacheHoldsTheWholePromptBefore(t *testing.T) {
	t.Parallel()
	g, _ := startAnthropic(t)
	s := thinkingSession(g)
	var ids []string
	var results []any
	for i := range 30 { // more blocks than the cache looks back over
		ids = append(ids, fmt.Sprint("toolu_", i))
		results = append(results, tn.Result(ids[i], "done"))
	}
	scriptTurns(g, callingTools(ids...))
	cached := 0
	for _, messages := range [][]any{{tn.User("Read.")}, results, {tn.User("Thanks.")}} {
		usage := s.Chat(messages...).OK().Get("usage")
		assert.EqualValues(t, cached, usage.Get("prompt_tokens_details.cached_tokens").Int())
		cached = lastTurnCall(g).Tokens
		assert.EqualValues(t, cached, usage.Get("prompt_tokens").Int())
	}
}

func TestAnthropicSharesAToolLoopWithAnotherProvider(t *testing.T) {
	t.Parallel()
	g, other := startAnthropic(t)
	s := thinkingSession(g)
	other.SetRespond(func(*testmodel.Call) testmodel.Response { return callingTools("call_0") })
	scriptTurns(g, callingTools("toolu_1"))
	history := []any{tn.User("Read.")}
	history = append(history, json.RawMessage(s.Chat(history...).OK().Get("choices.0.message").Raw), tn.Result("toolu_1", "one"))
	s.With("model", "other").Chat(history...).OK()
	for _, secret := range []string{testmodel.Reasoning, "signature", "redacted"} {
		assert.NotContains(t, string(other.Calls()[0].Body), secret)
	}

	s.Chat(tn.Result("call_0", "two")).OK()
	assert.False(t, gjson.GetBytes(lastTurnCall(g).Body, "thinking").Exists(), "the loop goes on without thinking")
	assert.Equal(t, testmodel.Reasoning, s.Say("Next.").Get("choices.0.message.reasoning_content").Str)
	assertNoneRejected(t, g)
}

func TestAnthropicThinkingRoundTripsWithNoSession(t *testing.T) {
	t.Parallel()
	g, _ := startAnthropic(t)
	scriptTurns(g, callingTools("toolu_1"))
	chat := func(messages ...any) tn.Response {
		return g.Do(http.MethodPost, completionsPath, thinkingSession(g).With("messages", messages).Fields).OK()
	}
	reply := chat(tn.User("Read.")).Get("choices.0.message")
	chat(tn.User("Read."), json.RawMessage(reply.Raw), tn.Result("toolu_1", "one"))
	assert.Equal(t, 1, thoughtsSent(g))
}

func TestAnthropicStreamThatIsCutIsNotCommitted(t *testing.T) {
	t.Parallel()
	g, _ := startAnthropic(t)
	s := g.Session("s")
	scriptTurns(g, testmodel.Response{Text: "Half a reply", Cut: true})
	assert.Contains(t, s.With("stream", true).Chat(tn.User("Hi")).Body, `"error"`)
	assert.Empty(t, s.Events("model.replied"))
}

func TestAnthropicsDefaultCapLeavesRoomAfterThinking(t *testing.T) {
	t.Parallel()
	g, _ := startAnthropic(t)
	g.Session("s").With("model", "claude-sonnet-4-5").With("reasoning_effort", "high").Say("Hi")
	assert.Equal(t, "[32000,16384]", gjson.GetBytes(lastTurnCall(g).Body, "[max_tokens,thinking.budget_tokens]").Raw)
}

func TestEffortNoneIsTheLeastThinkingThatAModelAllows(t *testing.T) {
	t.Parallel()
	g, _ := startAnthropic(t)
	const least = `["adaptive","low"]reasoning_effort`
	for model, want := range map[string]string{
		"claude-haiku-4-5": `[]`, "claude-opus-4-8": `[]`, "claude-sonnet-5-5": `["between_tools"]`,
		"claude-opus-5": `["disabled"]`, "claude-sonnet-5-20260601": `["disabled"]`, "claude-haiku-5-5": `["disabled"]`, "kimi": `["disabled"]`,
		"claude-opus-5-5": least, "claude-sonnet-5-6": least, "claude-fable-5": least,
	} {
		reply := g.Session(model).With("model", model).With("reasoning_effort", "none").Say("Hi")
		assert.Equal(t, want, gjson.GetBytes(lastTurnCall(g).Body, "[thinking.type,output_config.effort]").Raw+reply.Header.Get("X-Context-Not-Carried"), model)
	}
}

func TestWhatAnthropicsRulesLeaveOutIsNamed(t *testing.T) {
	t.Parallel()
	g, _ := startAnthropic(t)
	strict := []any{tn.Object{"type": "function", "function": tn.Object{"name": "f", "strict": true}}}
	for want, fields := range map[string]tn.Object{
		"":                {"temperature": 0.5, "response_format": tn.Object{"type": "text"}},
		"top_p":           {"temperature": 0.5, "top_p": 0.9},
		"temperature":     {"temperature": 1.5},
		"top_k":           {"top_k": 5, "reasoning_effort": "low"},
		"thinking":        {"model": "claude-haiku-4-5", "reasoning_effort": "low", "max_tokens": 100},
		"response_format": {"response_format": tn.Object{"type": "json_object"}},
		"tools.strict":    {"tools": strict},
	} {
		s := g.Session("a" + want)
		for name, value := range fields {
			s = s.With(name, value)
		}
		assert.Equal(t, want, s.Say("Hi").Header.Get("X-Context-Not-Carried"))
	}
}
