package e2e

import (
	"context"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

var readTool = []tn.Object{{"type": "function", "function": tn.Object{"name": "read"}}}

// threader is an engine that asks for a thread, and puts a note of its epoch first.
type threader struct {
	*recorder
	epoch atomic.Int32
	// keep, if set, is how many of the latest messages it assembles.
	keep atomic.Int32
}

func newThreader() *threader {
	e := &threader{recorder: newRecorder()}
	e.on("assemble", func(_ context.Context, _ recorded, result any) error {
		r, epoch := result.(*engine.AssembleResult), fmt.Sprint(e.epoch.Load())
		if keep := int(e.keep.Load()); keep > 0 {
			r.Messages, r.EstimatedTokens = r.Messages[max(0, len(r.Messages)-keep):], 0
		}
		r.Messages = append([]engine.Entry{{Message: engine.NewMessage(engine.RoleUser, "epoch "+epoch)}}, r.Messages...)
		r.ContextProjection = engine.Projection{Mode: engine.ProjectThreadBootstrap, Epoch: epoch}
		return nil
	})
	return e
}

func threadOptions(e *threader, window int) tn.Options {
	return tn.Options{
		Model: testmodel.Config{API: "responses", Window: window, Respond: okOrTool}, Engines: []engine.Engine{e},
		Flags: []string{"--upstream-api=responses", "--engine=rec"},
	}
}

func continued(c testmodel.Call) bool { return gjson.GetBytes(c.Body, "previous_response_id").Exists() }

func inputItems(c testmodel.Call) int { return int(gjson.GetBytes(c.Body, "input.#").Int()) }

// assertReproduced holds the session's logged prompts to the model's latest calls.
func assertReproduced(t *testing.T, g *tn.Gateway, s tn.Session) {
	t.Helper()
	prompts, calls := s.List(s.Path("/prompts")), g.Model.Calls()
	require.Len(t, prompts, len(calls))
	for i, p := range prompts {
		assert.Equal(t, string(calls[i].Body), fetch(g, s.Path("/prompts/"+p.Get("id").Str)).OK().Body)
	}
}

func TestP5_TheContextIsSentOnceAnEpoch(t *testing.T) {
	contract(t, func(t *testing.T) {
		e := newThreader()
		e.info.HostRequirements = map[engine.Operation]engine.HostRequirement{"agent-run": {RequiredCapabilities: []engine.Capability{engine.CanProjectThread}}}
		e.keep.Store(2)
		g := start(t, threadOptions(e, 0))
		s := g.Session("a").With("tools", readTool)
		s.Say("one")
		s.With("stream", true).Say("use a tool")
		s.Chat(tn.Result("call_1", "result")).OK()
		g.Restart()
		s = g.Session("a")
		s.Chat(tn.System("Be brief."), tn.User("two")).OK()
		seen := []string{"Be brief.", "epoch 0", "one", "ok", "use a tool", "", "result", "ok", "two"}
		assert.Equal(t, seen, sentTexts(lastTurnCall(g)), "the thread stands, whatever the engine assembles")
		assert.Equal(t, 1, inputItems(lastTurnCall(g)))

		prompts := s.List(s.Path("/prompts"))
		assert.Equal(t, []string{"", "resp_1", "resp_2", "resp_3"}, column(prompts, "thread.previous"))
		last := prompts[3]
		assert.EqualValues(t, lastTurnCall(g).Tokens, last.Get("usage.input").Int())
		assert.InEpsilon(t, last.Get("usage.input").Int(), last.Get("estimatedTokens").Int(), 0.5)
		whole := fetch(g, s.Path("/prompts/"+last.Get("id").Str+"?format=openai")).OK()
		assert.Equal(t, seen, column(whole.Get("messages").Array(), "content"))

		e.epoch.Add(1)
		s.Say("three")
		s.Say("four")
		assert.Equal(t, []string{"epoch 1", "two", "ok", "three", "ok", "four"}, sentTexts(lastTurnCall(g)))
		assert.Equal(t, 1, inputItems(lastTurnCall(g)))
		assertReproduced(t, g, s)
		assertNoneRejected(t, g)
	})
}

func TestP5_WithoutAnEpochOnlyAToolLoopIsAThread(t *testing.T) {
	contract(t, func(t *testing.T) {
		g := start(t, tn.Options{Model: testmodel.Config{API: "responses"}, Flags: []string{"--upstream-api=responses"}})
		s := g.Session("a")
		s.Say("one")
		s = s.With("tools", readTool)
		for range 2 { // the model uses its call's id again
			s.Say("use a tool")
			s.Chat(tn.Result("call_1", "result")).OK()
		}
		s.Say(padded("two", 500))
		compactNow(t, s)
		assertReproduced(t, g, s)
		g.Do(http.MethodPost, "/v1/chat/completions", tn.Object{"model": "test", "messages": dialogue("hi")}).OK()

		var got []string
		for _, c := range g.Model.Calls() {
			got = append(got, fmt.Sprint(gjson.GetBytes(c.Body, "store"), continued(c), inputItems(c)))
		}
		assert.Equal(t, []string{
			"false false 1", "true false 3", "true true 1", "true false 7", "true true 1", "true false 11", "false false 1", "false false 1",
		}, got)
		assertNoneRejected(t, g)
	})
}

func TestP5_AThreadThatNoLongerMatchesStartsAgain(t *testing.T) {
	type session = tn.Session
	cases := []struct {
		name   string
		change func(g *tn.Gateway, s session)
		// seen is what the model then sees between the engine's note and the next message.
		seen []string
	}{
		{"a host's turn", func(_ *tn.Gateway, s session) { s.Commit("k", dialogue("h", "i")...).OK() }, []string{"a", "ok", "b", "ok", "h", "i"}},
		{"another model", func(_ *tn.Gateway, s session) { s.With("model", "other").Say("c") }, []string{"a", "ok", "b", "ok", "c", "ok"}},
		{"store false", func(_ *tn.Gateway, s session) { s.With("store", false).Say("c") }, []string{"a", "ok", "b", "ok", "c", "ok"}},
		{"a reset", func(_ *tn.Gateway, s session) { s.Post("/reset", tn.Object{}).OK() }, []string{}},
		{"another engine", func(g *tn.Gateway, s session) {
			selectEngine(g, "legacy").OK()
			s.Say("c")
			selectEngine(g, "rec").OK()
		}, []string{"a", "ok", "b", "ok", "c", "ok"}},
		{"a refused call", func(g *tn.Gateway, s session) {
			scriptTurns(g, testmodel.Response{Status: http.StatusBadRequest})
			s.Chat(tn.User("c")).Refused(http.StatusBadRequest)
			g.Model.SetRespond(okOrTool)
		}, []string{"a", "ok", "b", "ok"}},
	}
	contract(t, func(t *testing.T) {
		g := start(t, threadOptions(newThreader(), 0))
		begin := func(key string) session {
			s := g.Session(key)
			s.Say("a")
			s.Say("b")
			require.True(t, continued(lastTurnCall(g)), key)
			return s
		}
		restarts := func(s session, messages ...any) []string {
			s.Chat(messages...).OK()
			first := lastTurnCall(g)
			s.Say("on")
			assert.False(t, continued(first), s.Key)
			assert.True(t, continued(lastTurnCall(g)), s.Key)
			return sentTexts(first)[1 : len(first.Messages)-1]
		}
		for _, c := range cases {
			s := begin(c.name)
			c.change(g, s)
			assert.Equal(t, c.seen, restarts(s, tn.User("next")), c.name)
		}
		assert.Equal(t, []string{"a", "ok"}, restarts(begin("regenerate"), dialogue("a", "ok", "b")...))

		compacted := begin("compacted")
		compacted.Say(padded("long", 500))
		compacted.Say("short")
		compactNow(t, compacted)
		assert.Contains(t, restarts(compacted, tn.User("next"))[0], "<summary>")
		compacted.Post("/uncompact", tn.Object{}).OK()
		assert.Equal(t, "a", restarts(compacted, tn.User("next"))[0])

		abandoned := begin("abandoned")
		abandoned.Say("use a tool")
		assert.Contains(t, restarts(abandoned, tn.User("next")), "use a tool")

		parent := begin("parent")
		parent.Post("/fork", tn.Object{"sessionKey": "fork"}).OK()
		g.Session("copy").Post("/import", fetch(g, parent.Path("/export")).OK().Body).OK()
		for _, key := range []string{"fork", "copy"} {
			assert.Equal(t, []string{"a", "ok", "b", "ok"}, restarts(g.Session(key), tn.User("next")))
		}
		assertNoneRejected(t, g)
	})
}

func TestP5_AForgottenThreadIsSentAgainUnseen(t *testing.T) {
	contract(t, func(t *testing.T) {
		g := start(t, threadOptions(newThreader(), 0))
		s := g.Session("a").With("tools", readTool)
		s.Say("use a tool")
		g.Model.Forget()
		assert.Equal(t, "ok", s.Chat(tn.Result("call_1", "result")).OK().Text())
		g.Model.Forget()
		s = s.With("stream", true)
		assert.Equal(t, "ok", s.Say("one").Text())

		late := testmodel.Response{Status: http.StatusOK, Body: `data: {"type":"response.created","response":{"id":"r"}}` + "\n\n" +
			`data: {"type":"error","code":"previous_response_not_found","message":"Gone."}` + "\n\n"}
		scriptTurns(g, late, testmodel.Response{Text: "fine"})
		assert.Equal(t, "fine", s.Say("two").Text())
		assert.Equal(t, []string{"epoch 0", "use a tool", "", "result", "ok", "one", "ok", "two"}, sentTexts(lastTurnCall(g)))
		assert.Equal(t, []string{"forgotten", "forgotten", "forgotten"}, column(s.Events("model.failed"), "data.kind"))

		before := len(g.Model.Calls())
		g.Model.SetRespond(func(*testmodel.Call) testmodel.Response { return late })
		s.Chat(tn.User("three")).Refused(http.StatusBadGateway, "Gone.")
		assert.Len(t, g.Model.Calls(), before+2, "it is tried once more, and no more")
		assertReproduced(t, g, s)
	})
}

func TestP5_ARateLimitCostsNoThread(t *testing.T) {
	contract(t, func(t *testing.T) {
		g := start(t, threadOptions(newThreader(), 0))
		s := g.Session("a")
		s.Say("one")
		scriptTurns(g, testmodel.Response{Status: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {"3600"}}})
		s.Chat(tn.User("lost")).Refused(http.StatusTooManyRequests)
		s.Say("two")
		assert.True(t, continued(lastTurnCall(g)))
		assert.Equal(t, []string{"epoch 0", "one", "ok", "two"}, sentTexts(lastTurnCall(g)))
		assertReproduced(t, g, s)
	})
}

func TestP5_AThreadThatOutgrowsTheWindowStartsAgain(t *testing.T) {
	// The gateway either knows the window, or finds out when the model refuses.
	for name, known := range map[string]int{"known": 4000, "refused": 100_000} {
		t.Run(name, func(t *testing.T) {
			contract(t, func(t *testing.T) {
				e := newThreader()
				e.keep.Store(2)
				options := threadOptions(e, 4000)
				options.Flags = append(options.Flags, fmt.Sprint("--context-window=", known))
				g := start(t, options)
				s := g.Session("a")
				for range 7 {
					s.Say(padded("q", 700))
				}
				starts := 0
				for _, c := range g.Model.Calls() {
					if !continued(c) {
						starts++
					}
				}
				assert.Equal(t, 2, starts)
				assert.Equal(t, name == "refused", len(g.Model.Rejected()) > 0)
				assert.Empty(t, e.seen("compact"))
			})
		})
	}
}

func TestP5_ReasoningCountsAgainstTheThreadAndNotTheTokenizer(t *testing.T) {
	contract(t, func(t *testing.T) {
		options := threadOptions(newThreader(), 0)
		options.Flags = append(options.Flags, "--context-window=4000")
		g := start(t, options)
		s := g.Session("a")
		thought := []byte(`{"role":"assistant","content":"ok","reasoning_content":"Hmm."}`)
		scriptTurns(g, testmodel.Response{Message: thought}, testmodel.Response{Text: "ok", Usage: &testmodel.Usage{PromptTokens: 2900, CompletionTokens: 200}})
		assert.Equal(t, "Hmm.", s.Say("a").Get("choices.0.message.reasoning_content").Str)
		s.Say("b")
		s.Say("c")
		prompts := s.List(s.Path("/prompts"))
		assert.Equal(t, []string{"", "resp_1", ""}, column(prompts, "thread.previous"))
		assert.Equal(t, prompts[1].Get("tokenBudget").Int(), prompts[2].Get("tokenBudget").Int())
	})
}

func TestP5_AnyNodeContinuesAThread(t *testing.T) {
	t.Parallel()
	nodes := tn.StartCluster(t, threadOptions(newThreader(), 0))
	for i, message := range []any{tn.User("one"), tn.User("use a tool"), tn.Result("call_1", "result"), tn.User("two")} {
		nodes[i%3].Session("a").Chat(message).OK()
		assert.Equal(t, i > 0, continued(lastTurnCall(nodes[0])))
	}
	assert.Equal(t, []string{"epoch 0", "one", "ok", "use a tool", "", "result", "ok", "two"}, sentTexts(lastTurnCall(nodes[0])))
	assertReproduced(t, nodes[1], nodes[1].Session("a"))
}

func TestP5_ARewriteStartsTheThreadAgain(t *testing.T) {
	contract(t, func(t *testing.T) {
		e := newThreader()
		g := start(t, threadOptions(e, 0))
		s := g.Session("a")
		s.Say("long")
		first := entryIDs(s)[0]
		e.on("maintain", func(ctx context.Context, call recorded, _ any) error {
			_, err := call.Runtime.RewriteTranscriptEntries(ctx, replace(first, engine.NewMessage(engine.RoleUser, "short")))
			return err
		})
		s.Say("b")
		e.on("maintain", nil)
		s.Say("c")
		assert.Equal(t, []string{"epoch 0", "short", "ok", "b", "ok", "c"}, sentTexts(lastTurnCall(g)))
	})
}
