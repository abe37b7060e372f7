package e2e

import (
	"bytes"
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

func errorResponse(status int, format string, args ...any) testmodel.Response {
	return testmodel.Response{Status: status, Body: fmt.Sprintf(`{"error":{"message":%q}}`, fmt.Sprintf(format, args...))}
}

// refuseWhile has the model refuse every request of the model "test" that holds part.
func refuseWhile(g *tn.Gateway, part, message string) {
	g.Model.SetRespond(func(c *testmodel.Call) testmodel.Response {
		if c.Model == "test" && bytes.Contains(c.Body, []byte(part)) {
			return errorResponse(http.StatusBadRequest, "%s", message)
		}
		return testmodel.Default(c)
	})
}

func TestThinkingThatAnthropicRefusesIsLeftOutFromThenOn(t *testing.T) {
	for _, stream := range []bool{false, true} {
		t.Run(fmt.Sprint("stream=", stream), func(t *testing.T) {
			t.Parallel()
			g, _ := startAnthropic(t)
			brought := tn.Calls("toolu_1")
			brought["thinking_blocks"] = []tn.Object{{"type": "thinking", "thinking": "Hm.", "signature": "stale"}}
			s := thinkingSession(g).With("stream", stream)
			s.Chat(tn.User("Read."), brought, tn.Result("toolu_1", "one")).OK()
			require.Len(t, turnCalls(g), 2)

			g.Restart()
			s = thinkingSession(g).With("stream", stream)
			s.Say("And then?")
			s.Say("Go on.")
			assert.Len(t, g.Model.Rejected(), 1)
			assert.Equal(t, 1, thoughtsSent(g), "thinking that came later is sent")
			assert.Equal(t, []string{"signature"}, column(s.Events("model.failed"), "data.cause"))
			assert.Contains(t, fetch(g, s.Path("/export")).Body, "stale")
			assertLogged(t, s, turnCalls(g))
		})
	}
}

func TestOtherProvidersSignaturesAreLeftOutOnceRefused(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{})
	refuseWhile(g, "stale", "Corrupted thought signature.")
	router, gemini := tn.Calls("a"), tn.Calls("a")
	router["reasoning_details"] = []tn.Object{{"type": "reasoning.encrypted", "data": "stale"}}
	gemini["tool_calls"] = []tn.Object{{
		"id": "a", "type": "function", "function": tn.Object{"name": "read", "arguments": "{}"},
		"extra_content": tn.Object{"google": tn.Object{"thought_signature": "stale"}},
	}}
	for name, reply := range map[string]tn.Object{"router": router, "gemini": gemini} {
		s := g.Session(name)
		s.Chat(tn.User("Read."), reply, tn.Result("a", "one")).OK()
		s.Say("Go on.")
		assert.Len(t, s.Events("model.failed"), 1, name)
	}

	refuseWhile(g, "Hello", "Corrupted thought signature.")
	s := g.Session("nothing to leave out")
	s.Chat(tn.User("Hello")).Refused(http.StatusBadRequest, "Corrupted")
	assert.Len(t, s.Events("model.failed"), 1)
}

func TestASessionWithImagesContinuesOnAModelThatSeesNone(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{})
	refuseWhile(g, "image_url", "test is not a multimodal model")
	s := g.Session("s")
	sighted := g.Session("s").With("model", "sighted")
	sighted.Chat(picture(1, 100)).OK()
	for range 2 {
		assert.Equal(t, "1", s.Say("And in words?").Header.Get("X-Context-Images-Dropped"))
	}
	assert.Len(t, turnCalls(g), 4)

	s.Chat(picture(2, 100)).Refused(http.StatusBadRequest, "multimodal")
	assert.Len(t, turnCalls(g), 5, "an image that the request is about is not left out")
	sighted.Say("Look again.")
	assert.Equal(t, 1, lastTurnCall(g).Messages[0].Images)
	assertLogged(t, s, turnCalls(g))
}

func TestOneBadImageDoesNotCostTheEarlierOnes(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{})
	refuseWhile(g, "AgICAgIC", "Could not process image")
	s := g.Session("s")
	s.Chat(picture(1, 100)).OK()
	s.Chat(picture(2, 100)).Refused(http.StatusBadRequest, "Could not process")
	assert.Empty(t, s.Say("The first one, then.").Header.Get("X-Context-Images-Dropped"))
	assert.Equal(t, 1, lastTurnCall(g).Messages[0].Images)
}

// vLLM stops counting at the first token that does not fit beside the reply.
func TestALowerBoundOnThePromptIsNotTakenForItsSize(t *testing.T) {
	for name, tc := range map[string]struct{ tokens, percent int }{"an exact count": {12_000, 100}, "a count that is low": {7000, 160}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const window = 16_000
			g := tn.Start(t, tn.Options{Flags: []string{"--context-window=1000000"}})
			g.Model.SetRespond(func(c *testmodel.Call) testmodel.Response {
				if output := int(capOf(*c)); c.Tokens*tc.percent/100+output > window {
					return errorResponse(http.StatusBadRequest, "This model's maximum context length is %d tokens. However, you requested %d output tokens "+
						"and your prompt contains at least %d input tokens, for a total of at least %d tokens.", window, output, window+1-output, window+1)
				}
				return testmodel.Default(c)
			})
			s := g.Session("s").With("max_tokens", 9700)
			s.Commit("history", exchanges("h", 10, tc.tokens/20)...).OK()
			s.Say("hi")
		})
	}
}

func TestAnthropicOverloadAfterTheStartOfAStreamIsWaitedOut(t *testing.T) {
	t.Parallel()
	g, _ := startAnthropic(t)
	scriptTurns(g, rawStream(`data: {"type":"message_start","message":{"id":"m","content":[]}}`+"\n\n"+
		"event: error\n"+`data: {"type":"error","error":{"type":"overloaded_error","message":"Overloaded"}}`+"\n\n"))
	assert.Contains(t, g.Session("s").With("stream", true).Say("hi").Text(), "Reply to")
}

func TestStreamedReasoningDetailsGoBackAsWholeBlocks(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{})
	var stream strings.Builder
	for _, piece := range []string{
		`"type":"reasoning.text","text":"Let","signature":""`, `"type":"reasoning.text","text":" me see."`, `"type":"reasoning.text","signature":"s1"`,
		`"type":"reasoning.text","text":"Again.","signature":"s2"`, `"type":"reasoning.encrypted","data":"A"`, `"type":"reasoning.encrypted","data":"B"`,
	} {
		stream.WriteString(deltaEvent(`{"reasoning_details":[{` + piece + `,"format":"f","index":0}]}`))
	}
	scriptTurns(g, rawStream(stream.String()+callEvent(0, "a", `"{}"`)+stopEvent+doneEvent))
	s := g.Session("s").With("stream", true)
	s.Say("Read.")
	s.Chat(tn.Result("a", "one")).OK()
	assert.JSONEq(t, `[
		{"type":"reasoning.text","text":"Let me see.","signature":"s1","format":"f","index":0},
		{"type":"reasoning.text","text":"Again.","signature":"s2","format":"f","index":0},
		{"type":"reasoning.encrypted","data":"A","format":"f","index":0},
		{"type":"reasoning.encrypted","data":"B","format":"f","index":0}]`,
		gjson.GetBytes(lastTurnCall(g).Body, "messages.1.reasoning_details").Raw)
}
