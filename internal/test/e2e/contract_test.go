package e2e

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

// okOrTool makes the model call a tool when it is told to, and otherwise say ok.
func okOrTool(c *testmodel.Call) testmodel.Response {
	switch {
	case c.Summary:
		return testmodel.Default(c)
	case c.LastText() == "use a tool":
		return testmodel.Response{ToolCalls: []testmodel.ToolCall{{ID: "call_1", Name: "read"}}}
	}
	return testmodel.Response{Text: "ok"}
}

// settle returns once the engine has had every call that the session owes it.
func settle(s tn.Session) {
	s.T.Helper()
	s.Eventually("the engine has caught up", func() bool {
		turns := s.State().Get("turns").Int()
		return slices.ContainsFunc(s.Events("engine.advanced"), func(note gjson.Result) bool {
			return note.Get("data.through").Int() == turns && !note.Get("data.excused").Bool()
		})
	})
}

func TestL1_EachEntryIsIngestedOnceInOrder(t *testing.T) {
	contract(t, func(t *testing.T) {
		want := []string{"old", "older reply", "use a tool", "", "result", "ok", "next", "ok"}
		converse := func(e engine.Engine) {
			g := serve(t, e)
			s := g.Session("a")
			s.Chat(tn.User("old"), tn.Assistant("older reply"), tn.User("use a tool")).OK()
			s.Chat(tn.Result("call_1", "result")).OK()
			s.Say("next")
			settle(s)
		}

		single := newRecorder()
		converse(single)
		var entries []engine.Entry
		for _, p := range paramsOf[engine.IngestParams](single) {
			entries = append(entries, p.Message)
		}
		assert.Equal(t, want, textsOf(entries))

		batched := newRecorder()
		converse(batcher{batched})
		var batches [][]string
		for _, p := range paramsOf[engine.IngestBatchParams](batched) {
			batches = append(batches, textsOf(p.Messages))
		}
		assert.Equal(t, [][]string{want[:2], want[2:6], want[6:]}, batches)
		assert.Empty(t, batched.seen("ingest"))
	})
}

func TestL2_AssembleDecidesEveryPrompt(t *testing.T) {
	contract(t, func(t *testing.T) {
		e := newRecorder()
		e.on("assemble", func(_ context.Context, _ recorded, result any) error {
			*result.(*engine.AssembleResult) = engine.AssembleResult{
				Messages: []engine.Entry{{Message: engine.NewMessage(engine.RoleUser, "recalled")}}, SystemPromptAddition: "added",
			}
			return nil
		})
		g := serve(t, e)
		s := g.Session("a")
		s.Say("forgotten")
		s.Say("use a tool")
		reply := s.Chat(tn.System("system"), tn.Result("call_1", "result")).OK()

		assert.Equal(t, "rec", reply.Header.Get("X-Context-Engine"))
		assert.Len(t, e.seen("assemble"), 3)
		var sent []string
		for _, m := range g.Model.Calls()[2].Messages {
			sent = append(sent, m.Text)
		}
		assert.Equal(t, []string{"added\n\nsystem", "recalled", "use a tool", "", "result"}, sent)
	})
}

func TestL4_CallsAfterATurnComeInOrderBeforeTheNextAssemble(t *testing.T) {
	contract(t, func(t *testing.T) {
		e := newRecorder()
		s := serve(t, batcher{e}).Session("a")
		for range 20 {
			s.Say("hi")
		}
		settle(s)
		assert.Equal(t, "bootstrap maintain"+strings.Repeat(" assemble ingestBatch commitTurn afterTurn maintain", 20), e.order())
		last := paramsOf[engine.AfterTurnParams](e)[19]
		assert.Len(t, last.Messages, 40)
		assert.Equal(t, 38, last.PrePromptMessageCount)
	})
}

func TestL5_BootstrapRunsOnceAndSeesWhatCameBefore(t *testing.T) {
	contract(t, func(t *testing.T) {
		e, read := newRecorder(), make(chan []string, 8)
		e.on("bootstrap", func(ctx context.Context, call recorded, _ any) error {
			page, err := readAll(ctx, call.Runtime, "", 0)
			read <- textsOf(page.Entries)
			return err
		})
		g := serve(t, e)
		g.Restart("--engine=legacy")
		s := g.Session("a")
		s.Commit("1", tn.User("before"), tn.Assistant("ok")).OK()
		g.Restart()
		s.Commit("2", tn.User("after"), tn.Assistant("ok")).OK()
		settle(s)
		g.Restart()
		s.Say("later")

		assert.Len(t, read, 1)
		assert.Equal(t, []string{"before", "ok"}, <-read, "what is delivered as a commit is not read as well")
		assert.Equal(t, []string{"after", "ok"}, textsOf(paramsOf[engine.CommitTurnParams](e)[0].Messages))
	})
}

func TestT3_AnEnginesKeyIsItsOwnForEachSessionAndTurn(t *testing.T) {
	contract(t, func(t *testing.T) {
		e := newRecorder()
		g := serve(t, e)
		for _, key := range []string{"a", "b"} {
			g.Session(key).Keyed("same").Say("hi")
			g.Session(key).Say("hi")
		}
		keys := map[string]bool{}
		g.Eventually("four commits arrive", func() bool { return len(e.seen("commitTurn")) >= 4 })
		for _, p := range paramsOf[engine.CommitTurnParams](e) {
			keys[p.AdvancementKey] = true
		}
		assert.Len(t, keys, 4)
	})
}

func TestT4_ACommitHoldsOnlyItsTurnAndTheCursorTheRest(t *testing.T) {
	contract(t, func(t *testing.T) {
		e, pages := newRecorder(), make(chan engine.Page, 8)
		var cursor atomic.Value
		cursor.Store("")
		e.on("commitTurn", func(ctx context.Context, call recorded, _ any) error {
			page, err := readAll(ctx, call.Runtime, cursor.Load().(string), 1)
			cursor.Store(page.Cursor)
			pages <- page
			return err
		})
		g := serve(t, e)
		s := g.Session("a")
		s.Say("one")
		assert.Equal(t, []string{"one", "ok"}, textsOf((<-pages).Entries))
		settle(s)
		g.Restart()

		s.Say("use a tool")
		s.Chat(tn.Result("call_1", "result")).OK()
		page, commits := <-pages, paramsOf[engine.CommitTurnParams](e)
		assert.Equal(t, []string{"use a tool", "", "result", "ok"}, textsOf(commits[1].Messages))
		assert.Equal(t, textsOf(commits[1].Messages), textsOf(page.Entries), "the cursor resumes across a restart")
		assert.False(t, page.Reset)
		assert.Equal(t, engine.Anchor{EntryID: commits[1].Messages[0].ID, ParentID: commits[0].Terminal.EntryID, Position: 2}, commits[1].Admission)

		s.Chat(tn.User("one"), tn.Assistant("ok"), tn.User("edited")).OK()
		page = <-pages
		assert.True(t, page.Reset)
		assert.Equal(t, []string{"one", "ok", "edited", "ok"}, textsOf(page.Entries))
	})
}

func TestT5_TheFenceStandsBeforeTheCurrentTurn(t *testing.T) {
	contract(t, func(t *testing.T) {
		e := newRecorder()
		e.on("assemble", func(ctx context.Context, call recorded, _ any) error {
			page, err := readAll(ctx, call.Runtime, "", 0)
			assert.Equal(t, textsOf(call.Params.(engine.AssembleParams).Messages), textsOf(page.Entries))
			return err
		})
		g := serve(t, e, "--context-window=4000")
		s := g.Session("a")
		s.Say("earlier")
		s.Say("use a tool")
		s.Chat(tn.Result("call_1", strings.Repeat("a huge result ", 10_000))).OK()

		calls := paramsOf[engine.AssembleParams](e)
		for _, p := range calls[1:] {
			assert.Equal(t, []string{"earlier", "ok"}, textsOf(p.Messages))
			assert.Equal(t, "use a tool", p.Prompt)
		}
		assert.Less(t, calls[2].TokenBudget, calls[1].TokenBudget, "the turn's entries come off the budget")
		assert.GreaterOrEqual(t, calls[2].TokenBudget, 256)
		assert.Less(t, g.Model.Calls()[2].Tokens, 3000)
	})
}

func TestT6_AFailedTurnReachesNoEngine(t *testing.T) {
	contract(t, func(t *testing.T) {
		e := newRecorder()
		g := serve(t, batcher{e})
		s := g.Session("a")
		g.Model.SetRespond(func(*testmodel.Call) testmodel.Response { return testmodel.Response{Text: "half a reply", Cut: true} })
		s.Chat(tn.User("lost")).Refused(http.StatusBadGateway)
		g.Model.SetRespond(okOrTool)
		s.Say("kept")
		settle(s)

		assert.Equal(t, "ingestBatch commitTurn", e.order("ingestBatch", "commitTurn"))
		assert.Equal(t, []string{"kept", "ok"}, textsOf(paramsOf[engine.CommitTurnParams](e)[0].Messages))
		assert.Contains(t, s.Events("step.admitted")[0].Raw, "lost")
	})
}

func TestT7_OwedCallsAreMadeAfterARestartWithoutARequest(t *testing.T) {
	contract(t, func(t *testing.T) {
		e := newRecorder()
		e.info.TurnMaintenanceMode = engine.Background // so that the answer does not wait for the calls
		e.on("commitTurn", func(ctx context.Context, _ recorded, _ any) error {
			<-ctx.Done()
			return ctx.Err()
		})
		g := serve(t, e)
		s := g.Session("a")
		s.Commit("k", tn.User("hi"), tn.Assistant("ok")).OK()
		g.Eventually("the commit is on its way", func() bool { return len(e.seen("commitTurn")) > 0 })
		g.Stop()
		e.on("commitTurn", nil)
		require.Empty(t, e.seen("afterTurn"))

		g.Restart()
		settle(s)
		commits := paramsOf[engine.CommitTurnParams](e)
		assert.Equal(t, commits[0].AdvancementKey, commits[len(commits)-1].AdvancementKey)
		assert.NotEmpty(t, e.seen("afterTurn"))
	})
}

func TestS8_LegacyRunsOnTheBusAndAddsNothing(t *testing.T) {
	contract(t, func(t *testing.T) {
		g := start(t, tn.Options{})
		bus, err := nats.Connect(g.Node.BusURL())
		require.NoError(t, err)
		defer bus.Close()
		calls, err := bus.SubscribeSync("pipeline.call.>")
		require.NoError(t, err)
		require.NoError(t, bus.Flush())

		s, long := g.Session("a"), strings.Repeat("word ", 300)
		s.Say(long)
		s.Chat(tn.System("system"), tn.User("two")).OK()
		assert.JSONEq(t, fmt.Sprintf(`{"model":"test","messages":[{"role":"system","content":"system"},
		{"role":"user","content":%q},{"role":"assistant","content":"ok"},{"role":"user","content":"two"}]}`, long),
			string(g.Model.Calls()[1].Body))
		assert.True(t, s.Post("/compact", nil).OK().Get("compacted").Bool())
		assert.True(t, g.Model.Calls()[2].Summary)

		if !tn.Alone() {
			return
		}
		for point := range strings.FieldsSeq("assemble ingest after-turn assemble ingest after-turn compact") {
			msg, err := calls.NextMsgWithContext(t.Context())
			if err == nil && deliversTwice(t) {
				msg, err = calls.NextMsgWithContext(t.Context())
			}
			require.NoError(t, err)
			assert.Regexp(t, `^pipeline\.call\.legacy[^.]*\.`+point+"$", msg.Subject)
		}
	})
}
