package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

const (
	searchCall   = `{"type":"server_tool_use","id":"srvtoolu_1","name":"web_search","input":{"query":"x"}}`
	searchResult = `{"type":"web_search_tool_result","tool_use_id":"srvtoolu_1","content":[{"type":"web_search_result","encrypted_content":"SEALED"}]}`
	citedText    = `{"type":"text","text":"It rains.","citations":[{"type":"web_search_result_location","url":"https://a.test","title":"A","encrypted_index":"I"}]}`
)

var searchTool = []tn.Object{{"type": "web_search_20250305", "name": "web_search"}}

func anthropicMessage(reason string, inputTokens int, blocks ...string) string {
	return fmt.Sprintf(`{"id":"msg_%s","content":%s,"stop_reason":%q,"usage":{"input_tokens":%d,"output_tokens":5}}`, reason, list(blocks...), reason, inputTokens)
}

// asAnthropicStream gives each block whole at its start.
func asAnthropicStream(message string) string {
	whole := gjson.Parse(message)
	events := []string{`{"type":"message_start","message":` + whole.Get("{id,usage}").Raw + `}`}
	for i, block := range whole.Get("content").Array() {
		events = append(events, fmt.Sprintf(`{"type":"content_block_start","index":%d,"content_block":%s}`, i, block.Raw),
			fmt.Sprintf(`{"type":"content_block_stop","index":%d}`, i))
	}
	return typedStream(append(events, `{"type":"message_delta","delta":`+whole.Get("{stop_reason}").Raw+`}`, `{"type":"message_stop"}`)...)
}

// eachWayToGoOn runs a test for a client that sends only its next message, and for one that resends the reply as it got it.
func eachWayToGoOn(t *testing.T, test func(t *testing.T, next func(first tn.Response) []any)) {
	t.Run("new messages", func(t *testing.T) {
		t.Parallel()
		test(t, func(tn.Response) []any { return []any{tn.User("Next.")} })
	})
	t.Run("whole history", func(t *testing.T) {
		t.Parallel()
		test(t, func(first tn.Response) []any {
			return []any{tn.User("First."), json.RawMessage(first.Get("choices.0.message").Raw), tn.User("Next.")}
		})
	})
}

func assertReplays(t *testing.T, g *tn.Gateway, s tn.Session) {
	t.Helper()
	assert.Equal(t, servedPrompts(s), replayed(t, fetch(g, s.Path("/export")).Body))
}

func TestServerToolsAndCitationsGoBackToAnthropic(t *testing.T) {
	eachWayToGoOn(t, func(t *testing.T, next func(tn.Response) []any) {
		const thinking = `{"type":"thinking","thinking":"Hm.","signature":"S"}`
		g, provider := startCanned(t, "anthropic", []string{
			anthropicMessage("end_turn", 99, thinking, searchCall, searchResult, `{"type":"text","text":"Só:"}`, `{"type":"text","text":" "}`, citedText),
		})
		s := g.Session("s").With("tools", searchTool)
		first := s.Say("First.")
		assert.Equal(t, "Só: It rains.", first.Text())
		assert.JSONEq(t, `[{"type":"url_citation","url_citation":{"url":"https://a.test","title":"A","start_index":4,"end_index":13}}]`,
			first.Get("choices.0.message.annotations").Raw)
		second := s.Chat(next(first)...).OK()
		assert.Empty(t, second.Header.Get("X-Session-Branched"))
		assert.Equal(t, "reply.server_tool_use, reply.web_search_tool_result", second.Header.Get("X-Context-Not-Carried"), "the prompt lacks nothing")
		assert.JSONEq(t, list(thinking, searchCall, searchResult, `{"type":"text","text":"Só: "}`, citedText), gjson.Get(provider.take()[1].body, "messages.1.content").Raw)
		assertReplays(t, g, s)
	})
}

func TestAPausedTurnIsContinuedAsOneReply(t *testing.T) {
	t.Parallel()
	const opening = `{"type":"text","text":"Looking. "}`
	for _, stream := range []bool{false, true} {
		replies := []string{anthropicMessage("pause_turn", 100, opening, searchCall), anthropicMessage("end_turn", 200, searchResult, citedText)}
		if stream {
			replies = []string{asAnthropicStream(replies[0]), asAnthropicStream(replies[1])}
		}
		g, provider := startCanned(t, "anthropic", append(replies, okReplies["anthropic"]))
		s := g.Session("s").With("tools", searchTool).With("stream", stream)
		reply := s.Say("First.")
		assert.Equal(t, "Looking. It rains.", reply.Text())
		assert.Equal(t, 1, strings.Count(reply.Body, `"finish_reason":"`))
		assert.Contains(t, reply.Body, `"finish_reason":"stop"`)
		assert.NotContains(t, reply.Body, "msg_end_turn", "the reply has one id")
		assert.Equal(t, `[300,10]`, s.State().Get("billedTokens.[input,output]").Raw)

		s.Say("Next.")
		calls := provider.take()
		require.Len(t, calls, 3)
		assert.JSONEq(t, list(opening, searchCall), gjson.Get(calls[1].body, "messages.1.content").Raw)
		assert.JSONEq(t, list(opening, searchCall, searchResult, citedText), gjson.Get(calls[2].body, "messages.1.content").Raw)
	}
}

func TestATurnThatPausesForEverEndsAsCutOffAndTheSessionGoesOn(t *testing.T) {
	t.Parallel()
	paused := anthropicMessage("pause_turn", 99, `{"type":"text","text":"More."}`, searchCall)
	g, provider := startCanned(t, "anthropic", []string{paused})
	s := g.Session("s").With("tools", searchTool)
	assert.Equal(t, `["length","pause_turn"]`, s.Say("First.").Get("choices.0.[finish_reason,native_finish_reason]").Raw)
	assert.Len(t, provider.take(), 9)
	s.Say("Next.")
	assert.NotContains(t, provider.take()[0].body, "server_tool_use", "the API refuses a call with no result")

	own := g.Do(http.MethodPost, "/s/own/v1/messages", `{"model":"m","max_tokens":9,"messages":[{"role":"user","content":"Hi"}]}`).OK()
	assert.Equal(t, "pause_turn", own.Get("stop_reason").Str)
	assert.Len(t, provider.take(), 1, "a client of that API continues for itself")
}

func TestUsageSummedOverSearchesIsNotThePromptsSize(t *testing.T) {
	t.Parallel()
	for api, reply := range map[string]string{
		"anthropic": anthropicMessage("end_turn", 90_000, searchCall, searchResult, citedText),
		"responses": `{"output":[{"type":"web_search_call","id":"ws_1"},{"type":"message","content":[{"type":"output_text","text":"So."}]}],"usage":{"input_tokens":90000}}`,
		"openai":    `{"choices":[{"message":{"content":"So."},"finish_reason":"stop"}],"usage":{"prompt_tokens":90000,"server_tool_use":{"web_search_requests":3}}}`,
	} {
		g, provider := startCanned(t, api, []string{reply}, "--context-window=16000")
		s := g.Session("s")
		for turn := range 4 {
			s.Say(padded(fmt.Sprint(turn), 2000))
		}
		assert.Len(t, provider.take(), 4, "%s was asked for no summary", api)
		assert.EqualValues(t, 4*90_000, s.State().Get("billedTokens.input").Int(), api)
	}
}

func TestPhasesAndEncryptedReasoningGoBackToResponses(t *testing.T) {
	eachWayToGoOn(t, func(t *testing.T, next func(tn.Response) []any) {
		said := func(phase, text string) string {
			return fmt.Sprintf(`{"type":"message","id":"msg_%s","role":"assistant","phase":%[1]q,"content":[{"type":"output_text","text":%q}]}`, phase, text)
		}
		output := []string{`{"type":"reasoning","id":"rs_1","summary":[],"encrypted_content":"SEALED"}`, said("commentary", "Let me see."), said("final_answer", "Four.")}
		g, provider := startCanned(t, "responses", []string{`{"id":"resp_1","store":false,"output":` + list(output...) + `}`})
		s := g.Session("s").With("store", false).With("prompt_cache_options", tn.Object{"ttl": "12h"})
		first := s.Say("First.")
		assert.Equal(t, "Let me see.\n\nFour.", first.Text())
		assert.Equal(t, `[false,["reasoning.encrypted_content"],{"ttl":"12h"}]`, gjson.Get(provider.takeOne(t).body, "[store,include,prompt_cache_options]").Raw)
		second := s.Chat(next(first)...).OK()
		assert.Empty(t, second.Header.Get("X-Session-Branched")+second.Header.Get("X-Context-Not-Carried"))
		assert.JSONEq(t, list(output...), gjson.Get(provider.takeOne(t).body, "[input.1,input.2,input.3]").Raw)
		assertReplays(t, g, s)
	})
}

func TestReasoningThatResponsesCannotReadIsLeftOutWithItsIDs(t *testing.T) {
	t.Parallel()
	const answer = `{"type":"message","id":"msg_1","role":"assistant","phase":"final_answer","content":[{"type":"output_text","text":"Four."}]}`
	const refusal = `{"error":{"code":"invalid_encrypted_content","message":"The encrypted content for item rs_1 could not be verified."}}`
	for name, reasoning := range map[string]string{"not encrypted": ``, "of another account": `,"encrypted_content":"SEALED"`} {
		reply := `{"output":[{"type":"reasoning","id":"rs_1","summary":[]` + reasoning + `},` + answer + `]}`
		replies := []string{reply, okReplies["responses"]}
		if reasoning != "" {
			replies = []string{reply, refusal, okReplies["responses"]}
		}
		g, provider := startCanned(t, "responses", replies)
		g.Session("s").Say("First.")
		g.Session("s").Say("Next.")
		calls := provider.take()
		require.Len(t, calls, len(replies), name)
		assert.JSONEq(t, strings.Replace(answer, `"id":"msg_1",`, "", 1), gjson.Get(calls[len(calls)-1].body, "input.1").Raw, name)
	}
}

func TestCacheBreakpointsReachResponses(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{Model: testmodel.Config{API: "responses"}, Flags: []string{"--upstream-api=responses"}})
	marked := func(role string) tn.Object {
		return tn.Object{"role": role, "content": []tn.Object{{"type": "text", "text": role, "prompt_cache_breakpoint": tn.Object{"mode": "explicit"}}}}
	}
	g.Session("s").Chat(marked("system"), marked("user")).OK()
	assert.Equal(t, `[["developer","explicit"],["user","explicit"]]`,
		gjson.GetBytes(lastTurnCall(g).Body, "input.#.[role,content.0.prompt_cache_breakpoint.mode]").Raw)
	onThread := g.Session("t").With("tools", readTool).Chat(marked("system"), marked("user")).OK()
	assert.Equal(t, "system.prompt_cache_breakpoint", onThread.Header.Get("X-Context-Not-Carried"))
}

var repliesWithoutText = map[string]string{
	"a refusal": `{"role":"assistant","content":null,"refusal":"Not that."}`,
	"speech":    `{"role":"assistant","content":null,"audio":{"id":"audio_1","data":"AAAA","expires_at":1,"transcript":"Not that."}}`,
}

func TestAReplyWithoutTextStaysInLaterPrompts(t *testing.T) {
	t.Parallel()
	for name, message := range repliesWithoutText {
		for _, profile := range []string{"compatible", "openai", "mistral"} {
			g := tn.Start(t, tn.Options{Flags: []string{"--upstream-profile", profile}})
			for _, stream := range []bool{false, true} {
				s := g.Session(fmt.Sprint(stream)).With("stream", stream)
				scriptTurns(g, testmodel.Response{Message: json.RawMessage(message)})
				s.Say(padded("First.", 500))
				s.Say("Next.")
				assert.JSONEq(t, `{"role":"assistant","content":"Not that."}`, string(lastTurnCall(g).Messages[1].Raw), "%s, %s", name, profile)
				compactNow(t, s)
				summaries := summaryCalls(g)
				assert.Contains(t, sentText(summaries[len(summaries)-1]), "Not that.", name)
				assertReplays(t, g, s)
			}
		}
	}
}

func TestAReplyWithoutTextGoesBackAsItsClientSendsIt(t *testing.T) {
	t.Parallel()
	for name, echo := range map[string]string{"a refusal": repliesWithoutText["a refusal"], "speech": `{"role":"assistant","audio":{"id":"audio_1"}}`} {
		g, provider := startCanned(t, "openai", []string{`{"choices":[{"finish_reason":"stop","message":` + repliesWithoutText[name] + `}]}`})
		s := g.Session("s")
		s.Say("First.")
		second := s.Chat(tn.User("First."), json.RawMessage(echo), tn.User("Next.")).OK()
		assert.Empty(t, second.Header.Get("X-Session-Branched"), name)
		assert.JSONEq(t, echo, gjson.Get(provider.take()[1].body, "messages.1").Raw, name)
		assert.Len(t, s.Messages(), 4, name)
	}
}

func TestARefusalFromResponsesStaysInLaterPrompts(t *testing.T) {
	eachWayToGoOn(t, func(t *testing.T, next func(tn.Response) []any) {
		g := tn.Start(t, tn.Options{Model: testmodel.Config{API: "responses"}, Flags: []string{"--upstream-api=responses"}})
		scriptTurns(g, testmodel.Response{Message: json.RawMessage(repliesWithoutText["a refusal"])})
		s := g.Session("s")
		s.Chat(next(s.Say("First."))...).OK()
		assert.Equal(t, []string{"First.", "Not that.", "Next."}, sentTexts(lastTurnCall(g)))
	})
}

func TestReasoningUnderEitherNameGoesBackToQwenAndDeepSeek(t *testing.T) {
	eachWayToGoOn(t, func(t *testing.T, next func(tn.Response) []any) {
		for _, profile := range []string{"qwen", "deepseek"} {
			g, provider := startCanned(t, "openai", []string{`{"choices":[{"finish_reason":"stop","message":{"content":"So.","reasoning":"Hm."}}]}`}, "--upstream-profile", profile)
			s := g.Session("s")
			s.Chat(next(s.Say("First."))...).OK()
			assert.JSONEq(t, `{"role":"assistant","content":"So.","reasoning_content":"Hm."}`, gjson.Get(provider.take()[1].body, "messages.1").Raw, profile)
		}
	})
}

func TestAModelThatHasNoEncryptedReasoningIsAskedWithout(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{Model: testmodel.Config{API: "responses"}, Flags: []string{"--upstream-api=responses"}})
	scriptTurns(g, testmodel.Response{Status: http.StatusBadRequest,
		Body: `{"error":{"message":"Encrypted content is not supported with this model.","type":"invalid_request_error","param":"include"}}`})
	g.Session("s").Say("Hi")
	assert.NotContains(t, string(lastTurnCall(g).Body), `"include"`)
}
