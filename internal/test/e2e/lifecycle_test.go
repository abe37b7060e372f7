package e2e

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

// answering is a hook that gives a fixed result.
func answering[R any](answer R) hook {
	return func(_ context.Context, _ recorded, result any) error {
		*result.(*R) = answer
		return nil
	}
}

func TestL3_CompactRunsWhenFullOnOverflowAndOnRequest(t *testing.T) {
	contract(t, func(t *testing.T) {
		e := newRecorder()
		g := serve(t, e, "--context-window=4000")
		s := g.Session("a")
		for i, cause := range []func(){
			func() { s.Commit("more", exchanges("f", 5, 200)...).OK(); s.Say("the window is full") },
			func() { scriptTurns(g, overflowWithoutFigures); s.Say("the provider refuses") },
			func() { assert.Contains(t, s.Say("/compact the orders").Text(), "Compacted") },
			func() { assert.Positive(t, s.Post("/compact", nil).OK().Get("result.tokensBefore").Int()) },
		} {
			s.Commit(fmt.Sprint(i), exchanges("e", 3, 200)...).OK()
			cause()
			assert.Len(t, e.seen("compact"), i+1)
			assert.Equal(t, i+1, compactionCount(s))
		}
		assert.Equal(t, "the orders", paramsOf[engine.CompactParams](e)[2].CustomInstructions)
		assert.Equal(t, deliversTwice(t), e.repeats > 0)
	})
}

func TestL3_AnEnginesSummaryAndSuccessorIDAreKept(t *testing.T) {
	contract(t, func(t *testing.T) {
		e := newRecorder()
		g := serve(t, e)
		s := g.Session("a")
		s.Say("one")
		s.Say("two")
		kept := s.List(s.Path("/messages"))[2].Get("id").Str
		e.on("compact", answering(engine.CompactResult{OK: true, Compacted: true, Result: &engine.Compaction{
			Summary: "its own summary", FirstKeptEntryID: kept, SessionID: "successor", Details: `{"depth":2}`,
		}}))
		assert.EqualValues(t, 2, s.Post("/compact", nil).OK().Get("result.details.depth").Int())
		g.Restart()
		s.Say("three")

		sent := sentTexts(lastTurnCall(g))
		assert.Contains(t, sent[0], "its own summary")
		assert.Equal(t, []string{"two", "ok", "three"}, sent[1:])
		assert.Equal(t, "successor", e.seen("assemble")[2].SessionID)
		s.Do(http.MethodDelete, s.Path(""), nil).OK()
		deleted := e.await(g, "onSessionDeleted", 2)
		assert.Equal(t, []string{e.seen()[0].SessionID, "successor"}, []string{deleted[0].SessionID, deleted[1].SessionID})
	})
}

func TestL4_AfterTurnCanQueueACompaction(t *testing.T) {
	contract(t, func(t *testing.T) {
		e, compacting := newRecorder(), newLatch()
		e.on("afterTurn", answering(engine.AfterTurnResult{QueueCompaction: true}))
		e.on("compact", holding(compacting))
		g := serve(t, e, "--context-window=4000")
		s := g.Session("a")
		s.Commit("k", exchanges("e", 5, 200)...).OK()
		compacting.await(g)
		assert.Equal(t, "compact", s.State().Get("leases.0.purpose").Str)
		compacting.open()
		awaitReleases(s)
		assert.Equal(t, 1, compactionCount(s))
	})
}

func TestL6_ASessionsCallsNeverOverlapAndSessionsDo(t *testing.T) {
	contract(t, func(t *testing.T) {
		e, both := newRecorder(), newLatch()
		var running, waiting sync.Map
		for _, method := range []string{"bootstrap", "ingest", "assemble", "compact", "commitTurn", "afterTurn", "maintain"} {
			e.on(method, func(ctx context.Context, call recorded, _ any) error {
				other, overlaps := running.LoadOrStore(call.SessionID, method)
				assert.False(t, overlaps, "%s during %s", method, other)
				defer running.Delete(call.SessionID)
				_, bounded := ctx.Deadline()
				assert.True(t, bounded)
				if method == "bootstrap" {
					waiting.Store(call.SessionKey, true)
					both.wait(ctx)
				}
				_, err := call.Runtime.ReadTranscript(ctx, engine.ReadRequest{})
				return err
			})
		}
		g := serve(t, e)
		var replies []<-chan tn.Response
		for i := range 24 {
			s := g.Session(fmt.Sprint(i % 2))
			replies = append(replies, inBackground(func() tn.Response {
				if reply := s.Chat(tn.User("hi")); i%3 > 0 || reply.Status != http.StatusOK {
					return reply
				}
				return s.Post("/compact", tn.Object{"background": false})
			}))
		}
		g.Eventually("both sessions are in a call", func() bool {
			_, a := waiting.Load("0")
			_, b := waiting.Load("1")
			return a && b
		})
		both.open()
		for _, reply := range replies {
			assert.Equal(t, "rec", servedBy((<-reply).OK()))
		}

		s := g.Session("0")
		first := s.State().Get("sessionId").Str
		s.Do(http.MethodDelete, s.Path(""), nil).OK()
		s.Say("again")
		assert.NotEqual(t, first, e.seen("assemble")[24].SessionID, "an id is never used again")
	})
}

func TestL7_DeletionIsOwedToEveryEngineThatServed(t *testing.T) {
	contract(t, func(t *testing.T) {
		first, second, never := newRecorder(), named("second"), named("never")
		g := start(t, tn.Options{Engines: []engine.Engine{second, never}})
		stop := connect(g, first, g.Node.BusURL())
		s := g.Session("a")
		for _, id := range []string{"rec", "second"} {
			selectEngine(g, id).OK()
			assert.Equal(t, id, servedBy(s.Say("hi")))
		}
		id := s.State().Get("sessionId").Str
		require.NoError(t, stop())
		s.Do(http.MethodDelete, s.Path(""), nil).OK()
		assert.Equal(t, engine.SessionDeletedParams{Call: engine.Call{SessionID: id}}, withoutRuntime(second.await(g, "onSessionDeleted", 1)[0]))

		// The key is used again, and the gateway restarts, before the first engine is back.
		s.Say("a new session")
		g.Restart()
		connect(g, first, g.Node.BusURL())
		assert.Equal(t, id, first.await(g, "onSessionDeleted", 1)[0].SessionID)
		assert.Empty(t, never.seen("onSessionDeleted"))
		assert.Equal(t, []string{"a"}, column(g.List("/api/v1/sessions"), "key"))
	})
}

func withoutRuntime(call recorded) engine.SessionDeletedParams {
	params := call.Params.(engine.SessionDeletedParams)
	params.Runtime, params.CallID = nil, ""
	return params
}

func TestL7_ANoticeThatKeepsFailingIsGivenUp(t *testing.T) {
	contract(t, func(t *testing.T) {
		e := newRecorder()
		e.on("onSessionDeleted", failing)
		g := serve(t, e, "--engine-cooldown=1ms")
		s := g.Session("a")
		s.Say("hi")
		s.Do(http.MethodDelete, s.Path(""), nil).OK()
		g.Eventually("it is given up", func() bool { return logHas(g, "gave up a call") })
		assert.Len(t, e.seen("onSessionDeleted"), 3)
	})
}

func TestT1_AnEngineNeedsBothSemanticsAndCommitTurn(t *testing.T) {
	contract(t, func(t *testing.T) {
		half, wrong, complete := named("half"), named("wrong"), named("commitless")
		half.info.TranscriptSemantics.TurnAdvancementIdempotency = ""
		wrong.info.TranscriptSemantics.CurrentTurnFence = "after"
		g := start(t, tn.Options{Engines: []engine.Engine{half, wrong, struct{ engine.Engine }{complete}}})
		for _, e := range []*recorder{half, wrong, complete} {
			selectEngine(g, e.info.ID).OK()
			assert.Regexp(t, "^legacy .*"+e.info.ID+".*commitTurn and both transcriptSemantics", servedBy(g.Session("a").Say("hi")))
			assert.Equal(t, "ready", status(g, e.info.ID).Get("state").Str)
			assert.True(t, status(g, e.info.ID).Get("selected").Bool())
			assert.Empty(t, e.seen())
		}
	})
}

func TestT2_LegacyServesTheWholeTurnAndTheNextTriesAgain(t *testing.T) {
	contract(t, func(t *testing.T) {
		e := newRecorder()
		e.on("assemble", func(context.Context, recorded, any) error { return fmt.Errorf("no snapshot: %w", engine.ErrFence) })
		g := serve(t, e)
		s := g.Session("a")
		assert.Regexp(t, "^legacy .*no snapshot", servedBy(s.Say("use a tool")))
		e.on("assemble", nil)
		assert.Regexp(t, "^legacy .*began on legacy", servedBy(s.Chat(tn.Result("call_1", "result")).OK()))
		assert.Equal(t, "ready", status(g, "rec").Get("state").Str)
		assert.Equal(t, "rec", servedBy(s.Say("next")))
		assert.Len(t, paramsOf[engine.CommitTurnParams](e)[0].Messages, 4)
	})
}

func committedTexts(e *recorder) (texts []string) {
	for _, p := range paramsOf[engine.CommitTurnParams](e) {
		texts = append(texts, p.Messages[0].Text())
	}
	return texts
}

func TestT7_ABacklogComesInOrderAndHoldsUpNoOtherSession(t *testing.T) {
	contract(t, func(t *testing.T) {
		e, slow := newRecorder(), newLatch()
		g := serve(t, batcher{e})
		s := g.Session("a")
		s.Say("0")
		manage(g, "plugins/rec/disable").OK()
		for i := range 5 {
			s.Say(fmt.Sprint(i + 1))
		}
		e.on("commitTurn", func(ctx context.Context, call recorded, _ any) error {
			if call.SessionKey == "a" {
				slow.wait(ctx)
			}
			return nil
		})
		manage(g, "plugins/rec/enable").OK()
		next := inBackground(func() tn.Response { return s.Chat(tn.User("6")) })
		slow.await(g)
		assert.Equal(t, "rec", servedBy(g.Session("b").Say("other")))
		assert.Len(t, e.seen("assemble"), 2)
		slow.open()
		assert.Equal(t, "rec", servedBy((<-next).OK()))
		assert.Equal(t, []string{"0", "1", "other", "2", "3", "4", "5", "6"}, committedTexts(e))
	})
}

func TestT7_ALongBacklogOrAFailingCommitBootstrapsAgain(t *testing.T) {
	contract(t, func(t *testing.T) {
		e, read := newRecorder(), make(chan int, 8)
		e.on("bootstrap", func(ctx context.Context, call recorded, _ any) error {
			page, err := readAll(ctx, call.Runtime, "", 0)
			read <- len(page.Entries)
			return err
		})
		g := serve(t, batcher{e}, "--sync=periodic", "--idle-flush=1h")
		s := g.Session("a")
		s.Say("first")
		assert.Zero(t, <-read)

		manage(g, "plugins/rec/disable").OK()
		for i := range 257 {
			s.Commit(fmt.Sprint(i), tn.User("missed")).OK()
		}
		manage(g, "plugins/rec/enable").OK()
		s.Say("back")
		assert.Equal(t, 259, <-read)
		assert.Equal(t, []string{"first", "back"}, committedTexts(e))

		e.on("commitTurn", failing)
		for range 3 {
			s.Say("poison")
			assert.Equal(t, "quarantined", status(g, "rec").Get("state").Str)
			manage(g, "engines/rec/release").OK()
		}
		e.on("commitTurn", nil)
		assert.Equal(t, "rec", servedBy(s.Say("healed")))
		assert.Equal(t, 267, <-read)
		assert.Equal(t, []string{"first", "back", "poison", "poison", "poison", "healed"}, committedTexts(e))
	})
}

func TestAnEnginesModelCallIsLoggedAndBounded(t *testing.T) {
	contract(t, func(t *testing.T) {
		e := newRecorder()
		e.on("assemble", func(ctx context.Context, call recorded, result any) error {
			request := engine.CompleteRequest{SystemPrompt: "Rewrite.", Messages: []engine.Message{engine.NewMessage(engine.RoleUser, "query")}, MaxTokens: 50}
			answer, err := call.Runtime.Complete(ctx, request)
			assert.Equal(t, []string{"test", "stop"}, []string{answer.Model, answer.StopReason})
			result.(*engine.AssembleResult).SystemPromptAddition = answer.Text

			request.Model = "dear"
			_, refused := call.Runtime.Complete(ctx, request)
			assert.ErrorContains(t, refused, `"dear" is not the session's`)
			_, refused = call.Runtime.DelegateCompaction(ctx, engine.CompactParams{})
			assert.ErrorContains(t, refused, "may only read")
			return err
		})
		g := serve(t, e)
		scriptTurns(g, testmodel.Response{Text: "rewritten"})
		s := g.Session("a")
		s.Say("hi")
		assert.Equal(t, []string{"rewritten", "hi"}, sentTexts(lastTurnCall(g)))
		prompt := s.List(s.Path("/prompts"))[0]
		assert.Equal(t, "engine", prompt.Get("purpose").Str)
		assert.Equal(t, string(g.Model.Calls()[0].Body), fetch(g, s.Path("/prompts/"+prompt.Get("id").Str)).OK().Body)
	})
}
