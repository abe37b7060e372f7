package e2e

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

func withLookup() *recorder {
	e := newRecorder()
	e.info.Tools = []engine.Tool{{Name: "lookup", Description: "Looks it up.", Parameters: `{"type":"object"}`}}
	return e
}

func offering(s tn.Session, names ...string) tn.Session {
	var tools []tn.Object
	for _, name := range names {
		tools = append(tools, tn.Object{"type": "function", "function": tn.Object{"name": name, "parameters": tn.Object{"type": "object"}}})
	}
	return s.With("tools", tools)
}

func lookingUp(text, id string, clientCalls ...string) testmodel.Response {
	r := callingTools(clientCalls...)
	r.Text, r.ToolCalls = text, append([]testmodel.ToolCall{{ID: id, Name: "lookup", Arguments: `{"q":"` + id + `"}`}}, r.ToolCalls...)
	return r
}

func toolsSent(c testmodel.Call) string { return gjson.GetBytes(c.Body, "tools.#.function.name").Raw }

func echoOf(reply tn.Response) any { return reply.Get("choices.0.message").Value() }

func TestX1_AnEnginesToolsGoBesideTheClients(t *testing.T) {
	contract(t, func(t *testing.T) {
		e := withLookup()
		g := serve(t, e)
		offering(g.Session("a"), "read").Say("hi")
		assert.Equal(t, `["read","lookup"]`, toolsSent(lastTurnCall(g)))
		g.Session("bare").Say("hi")
		assert.Empty(t, toolsSent(lastTurnCall(g)))

		scriptTurns(g, lookingUp("", "theirs"))
		reply := offering(g.Session("clash"), "lookup").Say("hi")
		assert.Equal(t, `["lookup"]`, toolsSent(lastTurnCall(g)))
		assert.Equal(t, "theirs", reply.Get("choices.0.message.tool_calls.0.id").Str)
		assert.Empty(t, e.seen("callTool"))

		g.Restart("--engine-tools=always")
		g.Session("bare").Say("again")
		assert.Equal(t, `["lookup"]`, toolsSent(lastTurnCall(g)))
		g.Restart("--engine-tools=never")
		offering(g.Session("a"), "read").Say("again")
		assert.Equal(t, `["read"]`, toolsSent(lastTurnCall(g)))
	})
}

func TestX2_TheClientGetsOneReplyForAllRounds(t *testing.T) {
	contract(t, func(t *testing.T) {
		for _, stream := range []bool{false, true} {
			e := withLookup()
			g := serve(t, e)
			s := offering(g.Session("a"), "read").With("stream", stream)
			scriptTurns(g, lookingUp("Let me see.", "h1"), lookingUp("", "h2"), testmodel.Response{Text: "It is 7."})
			reply := s.Say("which?")

			assert.Equal(t, "Let me see.\n\nIt is 7.", reply.Text())
			assert.NotContains(t, reply.Body, "lookup")
			stored := []string{"which?", "Let me see.", `found {"q":"h1"}`, "", `found {"q":"h2"}`, "It is 7."}
			assert.Equal(t, stored, s.Texts())
			assert.Equal(t, stored[:5], sentTexts(lastTurnCall(g)))
			assert.Equal(t, s.State().Get("sessionId").Str, e.seen("callTool")[0].SessionID)
			if calls := turnCalls(g); !stream {
				assert.EqualValues(t, calls[0].Tokens+calls[1].Tokens+calls[2].Tokens, reply.Get("usage.prompt_tokens").Int())
			}

			next := s.Chat(tn.User("which?"), tn.Assistant(reply.Text()), tn.User("thanks")).OK()
			assert.Empty(t, next.Header.Get("X-Session-Branched"))
			assert.Equal(t, append(stored, "thanks"), sentTexts(lastTurnCall(g)))
			assert.Empty(t, s.Events("view.changed"))
			assert.Equal(t, servedPrompts(s), replayed(t, fetch(g, s.Path("/export")).Body))
			assertNoneRejected(t, g)
		}
	})
}

func TestX2_TheRoundsAreBounded(t *testing.T) {
	contract(t, func(t *testing.T) {
		e := withLookup()
		g := serve(t, e)
		g.Model.SetRespond(func(c *testmodel.Call) testmodel.Response {
			if !strings.Contains(toolsSent(*c), "lookup") && c.Messages[0].Text != "stubborn" {
				return testmodel.Response{Text: "enough"}
			}
			return lookingUp("", fmt.Sprint("h", len(c.Messages)))
		})
		assert.Equal(t, "enough", offering(g.Session("a"), "read").Say("keen").Text())
		assert.Len(t, e.seen("callTool"), 8)

		refusal := offering(g.Session("b"), "read").Chat(tn.User("stubborn")).Refused(http.StatusUnprocessableEntity, "11 times")
		assert.Equal(t, "engine_tool_loop", refusal.Get("error.code").Str)
		assert.Len(t, e.seen("callTool"), 16)
		assert.Len(t, turnCalls(g), 9+11)
	})
}

func TestX3_AReplyWithBothKindsGivesTheClientItsOwn(t *testing.T) {
	contract(t, func(t *testing.T) {
		for _, sendsAll := range []bool{false, true} {
			g := serve(t, withLookup())
			s := offering(g.Session("a"), "read")
			scriptTurns(g, lookingUp("", "h1"), lookingUp("Both.", "h2", "c1"), testmodel.Response{Status: 500}, testmodel.Response{Text: "done"})
			reply := s.Say("go")
			assert.Equal(t, `["c1"]`, reply.Get("choices.0.message.tool_calls.#.id").Raw)

			sent := []any{tn.Result("c1", "mine"), tn.User("reminder")}
			if sendsAll {
				sent = append([]any{tn.User("go"), echoOf(reply)}, sent...)
			}
			s.Chat(sent...).Refused(500)
			assert.Empty(t, s.Chat(sent...).OK().Header.Get("X-Session-Branched"))
			want := []string{"go", "", `found {"q":"h1"}`, "Both.", `found {"q":"h2"}`, "mine", "reminder"}
			assert.Equal(t, want, sentTexts(lastTurnCall(g)))
			assert.Equal(t, append(want, "done"), s.Texts())
			assert.EqualValues(t, 1, s.State().Get("turns").Int())
			assertNoneRejected(t, g)
		}
	})
}

func TestX3_HiddenEntriesFollowTheClientsHistory(t *testing.T) {
	contract(t, func(t *testing.T) {
		g := serve(t, withLookup())
		s := offering(g.Session("a"), "read").WithHeader("X-Session-History", "full")
		scriptTurns(g, lookingUp("Hm.", "h1"), testmodel.Response{Text: "one"}, lookingUp("", "h2", "c1"), testmodel.Response{Text: "two"})
		history := []any{tn.User("first"), echoOf(s.Say("first")), tn.User("second")}
		history = append(history, echoOf(s.Chat(history...).OK()), tn.Result("c1", "mine"))
		s.Chat(history...).OK()
		whole := []string{"first", "Hm.", `found {"q":"h1"}`, "one", "second", "", `found {"q":"h2"}`, "mine"}

		regenerated := s.Chat(history...).OK()
		assert.Equal(t, whole, sentTexts(lastTurnCall(g)), "a regenerate")
		history = append(history, echoOf(regenerated), tn.User("third"))
		whole = append(whole, regenerated.Text(), "third")

		fork := offering(g.Session(s.Post("/fork", tn.Object{}).OK().Get("key").Str), "read")
		assert.Empty(t, fork.Chat(history...).OK().Header.Get("X-Session-Branched"))
		assert.Equal(t, whole, sentTexts(lastTurnCall(g)), "a fork")

		s.Chat(history[2:]...).OK()
		assert.Equal(t, whole[4:], sentTexts(lastTurnCall(g)), "a dropped turn")
		assertNoneRejected(t, g)
	})
}

func TestX3_AClientOfAnyAPIIsFoundAgainByItsHistory(t *testing.T) {
	t.Parallel()
	for route, api := range map[string]struct{ opening, echo, result string }{
		"messages": {
			`"max_tokens":99,"tools":[{"name":"read","input_schema":{"type":"object"}}],"messages"`, `[{"role":!"assistant",content}]`,
			`{"role":"user","content":[{"type":"tool_result","tool_use_id":"c1","content":"mine"}]}`,
		},
		"responses": {
			`"tools":[{"type":"function","name":"read","parameters":{"type":"object"}}],"input"`, "output",
			`{"type":"function_call_output","call_id":"c1","output":"mine"}`,
		},
	} {
		g := serve(t, withLookup())
		scriptTurns(g, lookingUp("Hm.", "h1"), lookingUp("Both.", "h2", "c1"))
		send := func(items ...string) tn.Response {
			return g.Do(http.MethodPost, "/auto/v1/"+route, `{"model":"test",`+api.opening+`:`+list(items...)+`}`).OK()
		}
		const question = `{"role":"user","content":"go"}`
		reply := send(question)
		assert.NotContains(t, reply.Body, "lookup")
		next := send(question, strings.Trim(reply.Get(api.echo).Raw, "[]"), api.result)

		assert.Equal(t, []string{keyOf(t, reply), ""}, []string{keyOf(t, next), next.Header.Get("X-Session-Branched")})
		assert.Equal(t, []string{"go", "Hm.", `found {"q":"h1"}`, "Both.", `found {"q":"h2"}`, "mine"}, sentTexts(lastTurnCall(g)), route)
		s := g.Session(keyOf(t, reply))
		assert.Equal(t, servedPrompts(s), replayed(t, fetch(g, s.Path("/export")).Body))
	}
}

func TestX4_ARetryGoesOnFromItsRoundsAndGetsTheFinalReply(t *testing.T) {
	contract(t, func(t *testing.T) {
		e := withLookup()
		g := serve(t, e)
		s := offering(g.Session("a"), "read").Keyed("k")
		scriptTurns(g, lookingUp("", "h1"), testmodel.Response{Status: 500}, lookingUp("Hm.", "h2"), testmodel.Response{Text: "done"})
		s.Chat(tn.User("go")).Refused(500)
		assert.Empty(t, s.Messages())
		g.Restart()

		reply := s.Say("go")
		assert.Equal(t, reply.Body, s.Say("go").Body)
		assert.Equal(t, "Hm.\n\ndone", s.With("stream", true).Say("go").Text())
		assert.Equal(t, []string{"go", "", `found {"q":"h1"}`, "Hm.", `found {"q":"h2"}`, "done"}, s.Texts())
		assert.Len(t, e.seen("callTool"), 2)
		assert.Len(t, turnCalls(g), 4)
	})
}

func TestX4_AFailedToolGivesTheModelAnError(t *testing.T) {
	contract(t, func(t *testing.T) {
		e := withLookup()
		g := serve(t, e)
		s := offering(g.Session("a"), "read")
		e.on("callTool", failing)
		scriptTurns(g, lookingUp("", "h1"))
		assert.Equal(t, "rec", servedBy(s.Say("go")))
		assert.Equal(t, `[true,"boom"]`, s.List(s.Path("/messages"))[2].Get("message.[isError,content.0.text]").Raw)

		e.on("callTool", func(_ context.Context, _ recorded, result any) error {
			result.(*engine.CallToolResult).Content = []engine.Block{{Type: engine.BlockThinking}}
			return nil
		})
		scriptTurns(g, lookingUp("", "h2"), lookingUp("", "h3"), testmodel.Response{Text: "done"})
		reply := s.Say("again")
		assert.Equal(t, "done", reply.Text(), "a tool that the model only remembers stays hidden")
		assert.Contains(t, servedBy(reply), "invalid result")
		assert.Equal(t, "quarantined", status(g, "rec").Get("state").Str)
		last := lastTurnCall(g)
		assert.Equal(t, `["read"]`, toolsSent(last))
		assert.Contains(t, last.LastText(), "not available")
		require.Len(t, e.seen("assemble"), 3)
		assertNoneRejected(t, g)
	})
}

func TestX4_AClientThatKeptPartOfACutStreamStillGoesOnFromItsRounds(t *testing.T) {
	contract(t, func(t *testing.T) {
		e := withLookup()
		g := serve(t, e)
		s := offering(g.Session("a"), "read")
		scriptTurns(g, lookingUp("Let me see.", "h1"), testmodel.Response{Status: 500}, testmodel.Response{Text: " It is 7."})
		s.Chat(tn.User("go")).Refused(500)
		reply := s.Chat(tn.User("go"), tn.Assistant("Let me see.")).OK()
		assert.Equal(t, `["read","lookup"]`, toolsSent(lastTurnCall(g)))

		next := s.Chat(tn.User("go"), tn.Assistant("Let me see."+reply.Text()), tn.User("thanks")).OK()
		assert.Empty(t, next.Header.Get("X-Session-Branched"))
		assert.Equal(t, []string{"go", "Let me see.", `found {"q":"h1"}`, " It is 7.", "thanks"}, sentTexts(lastTurnCall(g)))
		assert.Len(t, e.seen("callTool"), 1)
	})
}
