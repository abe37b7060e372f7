package e2e

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

// midMaintenance returns a session whose background maintenance is being held, and
// the runtime that it was lent.
func midMaintenance(t *testing.T, history ...any) (*recorder, *tn.Gateway, tn.Session, engine.Runtime) {
	e, g, s := inTheBackground(t, "--context-window=2000")
	require.NotEmpty(t, s.Post("/reset", nil).OK().Body)
	h, calls, _ := stepped()
	e.on("maintain", h)
	s.Commit("history", history...).OK()
	rt := (<-calls).Runtime
	settle(s)
	return e, g, s, rt
}

func redact(t *testing.T, rt engine.Runtime, ids ...string) error {
	page, err := readAll(t.Context(), rt, "", 0)
	require.NoError(t, err)
	request := engine.RewriteRequest{Base: page.Cursor}
	for _, id := range ids {
		request.Replacements = append(request.Replacements, engine.Replacement{EntryID: id, Message: engine.NewMessage(engine.RoleUser, "redacted")})
	}
	_, err = rt.RewriteTranscriptEntries(t.Context(), request)
	return err
}

func TestM3_ASummaryOfRewrittenTextIsMadeAgain(t *testing.T) {
	contract(t, func(t *testing.T) {
		_, g, s, rt := midMaintenance(t, exchanges("secret", 10, 200)...)
		summary, ids := newLatch(), entryIDs(s)
		scriptSummaries(g, func(c *testmodel.Call) testmodel.Response {
			summary.wait(c.Context)
			return testmodel.Response{Text: fmt.Sprint("Saw it: ", strings.Contains(c.LastText(), "<secret0>") || strings.Contains(c.LastText(), "true"))}
		})
		reply := inBackground(func() tn.Response { return s.Chat(tn.User("hi")) })
		summary.await(g)
		require.NoError(t, redact(t, rt, ids[0], ids[8]))
		summary.open()

		assert.Equal(t, "rec", servedBy((<-reply).OK()))
		assert.Equal(t, "Saw it: false", s.State().Get("context.summary").Str)
		for i, prompt := range s.List(s.Path("/prompts")) {
			assert.Equal(t, string(g.Model.Calls()[i].Body), fetch(g, s.Path("/prompts/"+prompt.Get("id").Str)).OK().Body)
		}
	})
}

func TestM3_NoRewriteIsAcceptedThatAFailedEditWouldUndo(t *testing.T) {
	contract(t, func(t *testing.T) {
		_, g, s, rt := midMaintenance(t, dialogue("q1", "a1", "q2", "a2")...)
		model, ids := newLatch(), entryIDs(s)
		g.Model.SetRespond(func(c *testmodel.Call) testmodel.Response {
			model.wait(c.Context)
			return testmodel.Response{Status: 500}
		})
		edit := inBackground(func() tn.Response { return s.Chat(dialogue("q1", "a1", "edited")...) })
		model.await(g)
		assert.ErrorIs(t, redact(t, rt, ids[0]), engine.ErrRewriteRefused)
		model.open()
		(<-edit).Refused(http.StatusInternalServerError)
		require.NoError(t, redact(t, rt, ids[0]))
		assert.Equal(t, []string{"redacted", "a1", "q2", "a2"}, s.Texts())
	})
}

func TestM3_AForkKeepsItsParentsRewritesAndIdleTurns(t *testing.T) {
	contract(t, func(t *testing.T) {
		e, g, s, rt := midMaintenance(t, dialogue("bulky", "a1")...)
		require.NoError(t, redact(t, rt, entryIDs(s)[0]))
		s.Post("/turns", tn.Object{"advancementKey": "beat", "isHeartbeat": true, "messages": dialogue("beat", "HEARTBEAT_OK")}).OK()
		spawn(s, "fork", tn.Object{"contextMode": "fork", "start": true})
		e.on("maintain", nil)
		s.Do(http.MethodDelete, s.Path(""), nil).OK()
		g.Restart()

		reply := g.Session("fork").Chat(dialogue("bulky", "a1", "beat", "HEARTBEAT_OK", "next")...).OK()
		assert.Empty(t, reply.Header.Get("X-Session-Branched"))
		assert.Equal(t, []string{"redacted", "a1"}, textsOf(paramsOf[engine.AssembleParams](e)[0].Messages))
	})
}

func TestL3_AStaleSummaryIsDroppedAndAnothersIDRefused(t *testing.T) {
	contract(t, func(t *testing.T) {
		e, g, s, rt := midMaintenance(t, dialogue("q1", "a1", "q2", "a2")...)
		kept := entryIDs(s)[2]
		require.NoError(t, redact(t, rt, kept))
		e.on("compact", answering(engine.CompactResult{OK: true, Compacted: true, Result: &engine.Compaction{Summary: "s", FirstKeptEntryID: kept}}))
		reply := s.Post("/compact", nil).OK()
		assert.Equal(t, "rec", servedBy(reply))
		assert.False(t, reply.Get("compacted").Bool())

		other := g.Session("other")
		other.Commit("k", tn.User("hi")).OK()
		e.on("compact", answering(engine.CompactResult{OK: true, Compacted: true, Result: &engine.Compaction{SessionID: other.State().Get("sessionId").Str}}))
		assert.Regexp(t, "^legacy .*another session's", servedBy(s.Post("/compact", nil).OK()))
	})
}

// bootless is a recorder that cannot bootstrap.
type bootless struct {
	engine.Engine
	engine.TurnCommitter
}

func TestT7_AnEngineWithoutBootstrapLosesOnlyTheCommitThatFails(t *testing.T) {
	contract(t, func(t *testing.T) {
		e := newRecorder()
		e.on("commitTurn", func(ctx context.Context, call recorded, result any) error {
			if call.Params.(engine.CommitTurnParams).Messages[0].Text() == "poison" {
				return failing(ctx, call, result)
			}
			return nil
		})
		g := serve(t, bootless{e, e}, "--idle-flush=1h")
		s := g.Session("a")
		s.Say("poison")
		for i := range 3 {
			assertQuarantined(t, g, "rec", "commitTurn", "boom")
			manage(g, "engines/rec/release").OK()
			s.Say(fmt.Sprint(i))
		}
		s.Post("/assemble", nil).OK()
		assert.Equal(t, []string{"poison", "poison", "poison", "0", "1", "2"}, slices.DeleteFunc(committedTexts(e), func(text string) bool { return text == "hi" }))
	})
}

func TestT7_TheSweeperGivesUpOnCallsThatKeepFailing(t *testing.T) {
	t.Parallel()
	e := newRecorder()
	e.on("bootstrap", func(ctx context.Context, call recorded, _ any) error {
		_, err := call.Runtime.Complete(ctx, engine.CompleteRequest{Messages: []engine.Message{engine.NewMessage(engine.RoleUser, "refuse this")}})
		return err
	})
	g := serve(t, e)
	g.Model.SetRespond(func(*testmodel.Call) testmodel.Response { return testmodel.Response{Status: 400} })
	s := g.Session("a")
	for i := range 3 {
		s.Commit(fmt.Sprint(i), tn.User("hi")).OK()
	}
	g.Eventually("the engine is excused", func() bool { return slices.Contains(column(s.Events("engine.advanced"), "data.excused"), "true") })
	assert.Equal(t, "ready", status(g, "rec").Get("state").Str)
}

func TestL7_AnEngineThatOnlyAssembledIsToldOfTheDeletion(t *testing.T) {
	contract(t, func(t *testing.T) {
		e := newRecorder()
		g := start(t, tn.Options{Engines: []engine.Engine{e}, Flags: []string{"--idle-flush=1h"}})
		s := g.Session("a")
		s.Say("hi")
		selectEngine(g, "rec").OK()
		s.Post("/assemble", nil).OK()
		g.Restart()
		s.Do(http.MethodDelete, s.Path(""), nil).OK()
		assert.Len(t, e.await(g, "onSessionDeleted", 1), 1)
	})
}

func TestT2_StrictModeLetsLegacyServeAFenceThatCannotBeKept(t *testing.T) {
	contract(t, func(t *testing.T) {
		e := newRecorder()
		e.on("assemble", func(context.Context, recorded, any) error { return engine.ErrFence })
		assert.Regexp(t, "^legacy .*fence", servedBy(serve(t, e, "--engine-strict").Session("a").Say("hi")))
	})
}
