package e2e

import (
	"context"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

// inTheBackground returns a recorder with background maintenance, and a session that
// it has met and has no work left in.
func inTheBackground(t *testing.T, flags ...string) (*recorder, *tn.Gateway, tn.Session) {
	e := newRecorder()
	e.info.TurnMaintenanceMode = engine.Background
	g := serve(t, e, flags...)
	s := g.Session("a")
	s.Commit("k", exchanges("e", 3, 200)...).OK()
	settle(s)
	awaitReleases(s)
	return e, g, s
}

// stepped is a hook that hands each call to the test, and waits to be let go.
func stepped() (h hook, calls <-chan recorded, proceed chan<- struct{}) {
	arrived, released := make(chan recorded), make(chan struct{})
	return func(ctx context.Context, call recorded, _ any) error {
		select {
		case arrived <- call:
		case <-ctx.Done():
		}
		select {
		case <-released:
		case <-ctx.Done():
		}
		return ctx.Err()
	}, arrived, released
}

func replace(id string, m engine.Message) engine.RewriteRequest {
	return engine.RewriteRequest{Replacements: []engine.Replacement{{EntryID: id, Message: m}}}
}

func entryIDs(s tn.Session) []string { return column(s.List(s.Path("/messages")), "id") }

func TestM1_MaintainFollowsBootstrapTurnsAndCompactions(t *testing.T) {
	contract(t, func(t *testing.T) {
		e := newRecorder()
		g := serve(t, e)
		s := g.Session("a")
		s.Say(padded("long", 500))
		scriptTurns(g, overflowWithoutFigures)
		s.Say(padded("long", 500))
		compactNow(t, s)
		assert.Equal(t, "bootstrap maintain afterTurn maintain compact maintain afterTurn maintain compact maintain",
			e.order("bootstrap", "afterTurn", "compact", "maintain"))
	})
}

func TestM2_TheReplyWaitsForForegroundMaintenance(t *testing.T) {
	contract(t, func(t *testing.T) {
		e, maintaining := newRecorder(), newLatch()
		g := serve(t, e)
		s := g.Session("a")
		s.Say("first")
		e.on("maintain", holding(maintaining))
		reply := inBackground(func() tn.Response { return s.Chat(tn.User("second")) })
		maintaining.await(g)
		assert.Len(t, s.Messages(), 4)
		assert.Empty(t, reply)
		maintaining.open()
		(<-reply).OK()
	})
}

func TestM2_BackgroundRequestsMergeIntoOneRerun(t *testing.T) {
	contract(t, func(t *testing.T) {
		e, g, s := inTheBackground(t)
		before, maintaining := len(e.seen("maintain")), newLatch()
		e.on("maintain", holding(maintaining))
		s.Say("starts a run")
		maintaining.await(g)
		for range 4 {
			assert.Equal(t, "rec", servedBy(s.Say("does not wait")))
		}
		settle(s)
		assert.Len(t, s.State().Get("leases").Array(), 1)
		maintaining.open()
		awaitReleases(s)
		runs := e.seen("maintain")[before:]
		require.Len(t, runs, 2)
		assert.True(t, runs[0].RuntimeContext.AllowDeferredCompactionExecution)
	})
}

func TestM3_ARewriteIsAllOrNothingAndKeepsTheOriginals(t *testing.T) {
	contract(t, func(t *testing.T) {
		e, g, s := inTheBackground(t)
		s.Say("/new")
		history := []any{tn.User("use a tool"), tn.Calls("call_1"), tn.Result("call_1", padded("bulky", 500)), tn.Assistant("ok")}
		h, calls, proceed := stepped()
		s.Chat(history[0]).OK()
		e.on("maintain", h)
		s.Chat(history[2]).OK()
		rt, ids := (<-calls).Runtime, entryIDs(s)
		e.on("maintain", nil)
		s.Chat(append(history, tn.User("use a tool"))...).OK() // leaves a turn open
		admitted := s.Events("step.admitted")
		open := admitted[len(admitted)-1].Get("data.entries.0.id").Str
		read, err := readAll(t.Context(), rt, "", 0)
		require.NoError(t, err)

		short := engine.Message{Role: engine.RoleToolResult, ToolCallID: "call_1", Content: []engine.Block{engine.Text("short")}}
		for why, bad := range map[string]engine.Replacement{
			"is unknown":       {EntryID: "nonsense", Message: short},
			"in the open turn": {EntryID: open, Message: engine.NewMessage(engine.RoleUser, "x")},
			"tool pair":        {EntryID: ids[1], Message: engine.NewMessage(engine.RoleAssistant, "no call")},
			"its role":         {EntryID: ids[0], Message: engine.NewMessage(engine.RoleAssistant, "x")},
			"named twice":      {EntryID: ids[2], Message: short},
		} {
			request := replace(ids[2], short)
			request.Replacements = append(request.Replacements, bad)
			_, err := rt.RewriteTranscriptEntries(t.Context(), request)
			assert.ErrorIs(t, err, engine.ErrRewriteRefused)
			assert.ErrorContains(t, err, why)
		}
		require.Equal(t, ids, entryIDs(s))

		result, err := rt.RewriteTranscriptEntries(t.Context(), replace(ids[2], short))
		require.NoError(t, err)
		assert.Equal(t, engine.MaintainResult{Changed: true, RewrittenEntries: 1, BytesFreed: 2500}, result)
		stale := replace(ids[0], engine.NewMessage(engine.RoleUser, "x"))
		stale.Base = read.Cursor
		_, err = rt.RewriteTranscriptEntries(t.Context(), stale)
		assert.ErrorContains(t, err, "stale")
		reread, err := readAll(t.Context(), rt, read.Cursor, 0)
		require.NoError(t, err)
		assert.True(t, reread.Reset)
		proceed <- struct{}{}

		// A client that still has the original goes on from the rewritten transcript.
		g.Restart()
		reply := s.Chat(append(history, tn.User("use a tool"), tn.Calls("call_1"), tn.Result("call_1", "second"))...).OK()
		assert.Empty(t, reply.Header.Get("X-Session-Branched"))
		assert.Equal(t, []string{"use a tool", "", "short", "ok", "use a tool", "", "second"}, sentTexts(lastTurnCall(g)))
		now := entryIDs(s)
		assert.Equal(t, []bool{true, false, true}, []bool{now[1] == ids[1], now[2] == ids[2], now[3] == ids[3]})
		for i, prompt := range s.List(s.Path("/prompts")) {
			assert.Equal(t, string(g.Model.Calls()[i].Body), fetch(g, s.Path("/prompts/"+prompt.Get("id").Str)).OK().Body)
		}

		// So does one that has read the transcript back.
		var readBack []any
		for _, m := range s.Messages() {
			readBack = append(readBack, m.Value())
		}
		assert.Empty(t, s.Chat(append(readBack, tn.User("more"))...).OK().Header.Get("X-Session-Branched"))
	})
}

func TestM4_AQueuedCompactionKeepsItsLeaseThroughMaintenance(t *testing.T) {
	contract(t, func(t *testing.T) {
		e, _, s := inTheBackground(t, "--lease-term=1500ms")
		h, calls, proceed := stepped()
		e.on("maintain", h)
		e.on("compact", answering(engine.CompactResult{OK: true, Reason: "left for maintenance"}))
		accepted := s.Post("/compact", tn.Object{"background": true})
		require.Equal(t, http.StatusAccepted, accepted.Status)
		assert.Equal(t, "accepted", accepted.Get("status").Str)
		lease := accepted.Get("lease").Str
		stillLeased := func() engine.Runtime {
			assert.Equal(t, []string{lease}, column(s.State().Get("leases").Array(), "id"))
			rt := e.seen("compact")[0].Runtime
			_, err := rt.ReadTranscript(t.Context(), engine.ReadRequest{})
			assert.NoError(t, err)
			return rt
		}

		<-calls
		stillLeased()
		s.Say("asks for a rerun")
		settle(s)
		s.Eventually("the lease is renewed", func() bool { return len(s.Events("lease.renewed")) > 0 })
		proceed <- struct{}{}
		<-calls
		rt := stillLeased()
		result, err := rt.DelegateCompaction(t.Context(), engine.CompactParams{Force: true})
		require.NoError(t, err)
		assert.True(t, result.Compacted)
		proceed <- struct{}{}

		awaitReleases(s)
		assert.Contains(t, column(s.Events("lease.accepted"), "id"), lease)
		assert.Contains(t, column(s.Events("lease.released"), "data.lease"), lease)
		assert.NotContains(t, column(s.Events("lease.released"), "data.expired"), "true")
		assert.Equal(t, engine.TargetBudget, paramsOf[engine.CompactParams](e)[0].CompactionTarget)
	})
}

func TestM5_ARuntimeIsDeadAfterItsLease(t *testing.T) {
	contract(t, func(t *testing.T) {
		e, g, s := inTheBackground(t)
		before, events := s.Texts(), len(s.Events())
		for _, call := range e.seen("bootstrap", "commitTurn", "maintain") {
			_, err := call.Runtime.RewriteTranscriptEntries(t.Context(), replace(entryIDs(s)[0], engine.NewMessage(engine.RoleUser, "late")))
			assert.ErrorIs(t, err, engine.ErrLeaseEnded)
			_, err = call.Runtime.DelegateCompaction(t.Context(), engine.CompactParams{Force: true})
			assert.ErrorIs(t, err, engine.ErrLeaseEnded)
			_, err = call.Runtime.Complete(t.Context(), engine.CompleteRequest{Messages: []engine.Message{engine.NewMessage(engine.RoleUser, "late")}})
			assert.ErrorIs(t, err, engine.ErrLeaseEnded)
			_, err = call.Runtime.SearchMemory(t.Context(), engine.MemoryQuery{})
			assert.ErrorIs(t, err, engine.ErrLeaseEnded)
		}
		assert.Equal(t, before, s.Texts())
		assert.Len(t, s.Events(), events)
		assert.Empty(t, g.Model.Calls())
	})
}

func TestM5_AStopAndAnUninstallWaitForLeasesUpToADeadline(t *testing.T) {
	contract(t, func(t *testing.T) {
		e, g, s := inTheBackground(t, "--shutdown-timeout=1m")
		h, calls, proceed := stepped()
		e.on("maintain", h)
		// finish has the held maintenance write while something waits for it.
		finish := func(call recorded, id, text string, waiter <-chan tn.Response) {
			_, err := call.Runtime.RewriteTranscriptEntries(t.Context(), replace(id, engine.NewMessage(engine.RoleUser, text)))
			assert.NoError(t, err)
			assert.Empty(t, waiter)
			proceed <- struct{}{}
			<-waiter
		}

		s.Say("one")
		call, id := <-calls, entryIDs(s)[0]
		stopped := inBackground(func() tn.Response { g.Stop(); return tn.Response{} })
		g.Eventually("the gateway stops listening", func() bool { return fetch(g, "/healthz").Err != nil })
		assert.Empty(t, e.seen("dispose"))
		finish(call, id, "during the stop", stopped)
		assert.Len(t, e.seen("dispose"), 1)

		g.Restart()
		assert.Equal(t, "during the stop", s.Texts()[0])
		s.Say("two")
		call = <-calls
		uninstalled := inBackground(func() tn.Response { return g.Do(http.MethodDelete, "/api/v1/plugins/rec", nil) })
		g.Eventually("the slot is reset", func() bool { return !status(g, "rec").Get("selected").Bool() })
		finish(call, entryIDs(s)[0], "during the uninstall", uninstalled)
		assert.Empty(t, s.State().Get("leases").Array())

		manage(g, "plugins/rec/enable").OK()
		selectEngine(g, "rec").OK()
		g.Restart("--shutdown-timeout=50ms")
		s.Say("three")
		<-calls
		settle(s) // or the next start would make the turn's calls again, under a new lease
		require.Len(t, s.State().Get("leases").Array(), 1)
		g.Restart() // the run is never let go
		assert.Empty(t, s.State().Get("leases").Array())
		assert.False(t, strings.Contains(g.Log(), "quarantined"))
	})
}
