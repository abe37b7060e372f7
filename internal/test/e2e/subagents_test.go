package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

// spawn prepares a child, and returns the end of its path.
func spawn(parent tn.Session, key string, params tn.Object) string {
	params["childSessionKey"] = key
	return "/subagents/" + parent.Post("/subagents", params).OK().Get("id").Str
}

func TestS6_PreparationComesFirstAndIsRolledBackIfTheStartFails(t *testing.T) {
	contract(t, func(t *testing.T) {
		e := newRecorder()
		g := serve(t, e)
		s := g.Session("parent")
		s.Say("hi")
		fork := spawn(s, "fork", tn.Object{"contextMode": "fork", "ttlMs": 600_000})
		fetch(g, g.Session("fork").Path("")).Refused(http.StatusNotFound)
		for range 2 {
			assert.Equal(t, "running", s.Post(fork+"/start", nil).OK().Get("state").Str)
		}
		p := paramsOf[engine.SubagentSpawnParams](e)[0]
		assert.Equal(t, engine.Subagent{
			ParentSessionKey: "parent", ParentSessionID: s.State().Get("sessionId").Str,
			ChildSessionKey: "fork", ChildSessionID: g.Session("fork").State().Get("sessionId").Str,
		}, p.Subagent)
		assert.Equal(t, "fork 600000", fmt.Sprint(p.ContextMode, " ", p.TTLMillis))
		s.Post(fork+"/rollback", nil).Refused(http.StatusConflict, "has started")

		spawn(s, "light", tn.Object{"lightContext": true, "start": true})
		assert.Len(t, e.seen("prepareSubagentSpawn"), 1)

		undone, beaten := spawn(s, "undone", tn.Object{}), spawn(s, "beaten", tn.Object{})
		g.Restart()
		assert.Equal(t, "rolledBack", s.Post(undone+"/rollback", nil).OK().Get("state").Str)
		s.Post(undone+"/start", nil).Refused(http.StatusConflict, "rolled back")
		g.Session("beaten").Say("takes the key")
		s.Post(beaten+"/start", nil).Refused(http.StatusConflict, `"beaten"`)
		e.await(g, "rollbackSubagentSpawn", 2)
		rollbacks := paramsOf[engine.SubagentRollbackParams](e)
		assert.Equal(t, []string{"undo undone", "undo beaten"}, []string{rollbacks[0].Rollback, rollbacks[1].Rollback})

		for want, params := range map[string]tn.Object{
			"childSessionKey": {}, "contextMode": {"childSessionKey": "x", "contextMode": "clone"}, "ttlMs": {"childSessionKey": "x", "ttlMs": -1},
		} {
			s.Post("/subagents", params).Refused(http.StatusBadRequest, want)
		}
		s.Post("/subagents", tn.Object{"childSessionKey": "parent"}).Refused(http.StatusConflict)
		assert.Equal(t, []string{"running", "running", "rolledBack", "rolledBack"}, column(s.List(s.Path("/subagents?limit=3")), "state"))
	})
}

func TestS7_TheEngineLearnsWhyEachChildEnded(t *testing.T) {
	contract(t, func(t *testing.T) {
		e := newRecorder()
		g := serve(t, e)
		s := g.Session("parent")
		s.Say("hi")
		child := func(key string, ttl int) string { return spawn(s, key, tn.Object{"start": true, "ttlMs": ttl}) }
		child("swept", 1000)
		child("orphan", 0)
		child("deleted", 0)
		g.Restart()
		for range 2 {
			s.Post(child(fmt.Sprint("completed", len(e.seen("prepareSubagentSpawn"))), 0)+"/end", nil).OK()
		}
		released := child("released", 0)
		for range 2 {
			s.Post(released+"/end", tn.Object{"reason": "released"}).OK()
		}
		g.Do(http.MethodDelete, g.Session("deleted").Path(""), nil).OK()
		e.await(g, "onSubagentEnded", 5)
		assert.Equal(t, []string{"orphan"}, column(s.State().Get("subagents").Array(), "childSessionKey"))
		s.Do(http.MethodDelete, s.Path(""), nil).OK()
		e.await(g, "onSubagentEnded", 6)

		reasons := map[string]engine.EndReason{}
		for _, p := range paramsOf[engine.SubagentEndedParams](e) {
			reasons[p.ChildSessionKey] = p.Reason
		}
		assert.Equal(t, map[string]engine.EndReason{
			"completed3": "completed", "completed4": "completed", "released": "released", "deleted": "deleted", "swept": "swept", "orphan": "released",
		}, reasons)
	})
}

func TestAForkSharesItsParentsEntriesAndOutlivesIt(t *testing.T) {
	t.Parallel()
	g := startWindow(t, 4000)
	parent, child, grandchild := g.Session("parent"), g.Session("child"), g.Session("grandchild")
	parent.Commit("k", exchanges("e", 5, 200)...).OK()
	compactNow(t, parent)
	parent.Say("shared")
	shared := entryIDs(parent)
	fork := spawn(parent, "child", tn.Object{"contextMode": "fork"})
	parent.Say("the parent's own")
	parent.Post(fork+"/start", nil).OK()
	child.Say("the child's own")
	first := lastTurnCall(g)
	spawn(child, "grandchild", tn.Object{"contextMode": "fork", "start": true})

	assert.Contains(t, first.Messages[0].Text, "<summary>")
	assert.NotContains(t, sentText(first), "the parent's own")
	assert.NotContains(t, fmt.Sprint(child.Events()), "shared", "the entries are not copied")
	whole := func() {
		t.Helper()
		assert.Equal(t, shared, entryIDs(child)[:len(shared)])
		assert.Equal(t, child.Texts(), grandchild.Texts())
		assert.Equal(t, string(first.Body), fetch(g, child.Path("/prompts/"+child.List(child.Path("/prompts"))[0].Get("id").Str)).OK().Body)
	}
	g.Restart()
	whole()

	parent.Do(http.MethodDelete, parent.Path(""), nil).OK()
	parent.Say("another session under the key")
	g.Stop()
	require.NoError(t, os.RemoveAll(filepath.Join(g.Data, "projections")))
	g.Restart()
	whole()
	grandchild.Say("goes on")
	assert.Contains(t, sentText(lastTurnCall(g)), "shared")
	assertNoneRejected(t, g)
}

func TestFaultG_RunningChildrenAreTrackedOutsideTheSummary(t *testing.T) {
	t.Parallel()
	g := startWindow(t, 4000)
	parent := g.Session("parent")
	parent.Commit("k", exchanges("e", 5, 200)...).OK()
	spawn(parent, "worker", tn.Object{"start": true})
	compactNow(t, parent)
	assert.Equal(t, `["worker","running"]`, parent.State().Get("subagents.0.[childSessionKey,state]").Raw)
	g.Session("worker").Say("task")
	assert.Equal(t, []string{"task"}, sentTexts(lastTurnCall(g)))
	assert.Equal(t, "parent", g.Session("worker").State().Get("parentKey").Str)
}

func TestFaultG_IdleHeartbeatsAddNoLastingContext(t *testing.T) {
	t.Parallel()
	e := newRecorder()
	g := serve(t, batcher{e}, "--sync=periodic")
	s := g.Session("a")
	s.Say(padded("hello", 300))
	g.Model.SetRespond(func(*testmodel.Call) testmodel.Response { return testmodel.Response{Text: "HEARTBEAT_OK"} })
	for i := range 100 {
		s.With("isHeartbeat", true).Say(fmt.Sprint("beat ", i))
		require.Equal(t, []string{"ok", fmt.Sprint("beat ", i)}, sentTexts(lastTurnCall(g))[1:])
	}
	assert.NotContains(t, string(lastTurnCall(g).Body), "isHeartbeat")
	s.Post("/turns", tn.Object{"advancementKey": "k", "isHeartbeat": true, "messages": dialogue("beat", "NO_REPLY")}).OK()
	scriptTurns(g, callingTools("c"), testmodel.Response{Text: "HEARTBEAT_OK"})
	answerCalls(s, s.WithHeader("X-Heartbeat", "true").Say("works"), 0)
	g.Restart()
	s.Say("later")

	assert.Equal(t, []string{"ok", "works", "", "<c>", "HEARTBEAT_OK", "later"}, sentTexts(lastTurnCall(g))[1:])
	assert.Len(t, s.Messages(), 210)
	commits := paramsOf[engine.CommitTurnParams](e)
	assert.Equal(t, []bool{false, true, true}, []bool{commits[0].IsHeartbeat, commits[1].IsHeartbeat, commits[102].IsHeartbeat})
	s.Post("/compact", tn.Object{"tokenBudget": 100}).OK()
	assert.NotContains(t, summaryCalls(g)[0].LastText(), "beat")
}
