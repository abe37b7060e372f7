package e2e

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

// These tests are of what other sessions' logs, and the gateway's memory, have of a deleted session.

func remove(s tn.Session) { s.Do(http.MethodDelete, s.Path(""), nil).OK() }

func TestS6_S7_ADeletedChildsKeyIsInNoFileWhileItsParentAndACopyOfThatLive(t *testing.T) {
	t.Parallel()
	e := newRecorder() // whose rollback tokens have the key in them
	g := tn.StartAlone(t, tn.Options{Engines: []engine.Engine{e}, Flags: []string{"--engine=rec", "--idle-flush=10ms"}})
	parent, keys := g.Session("parent"), []string{"doomed-running", "doomed-fork", "doomed-beaten"}
	parent.Say("hi")
	spawn(parent, keys[0], tn.Object{"start": true})
	parent.Post(spawn(parent, keys[1], tn.Object{"start": true, "contextMode": "fork"})+"/end", nil).OK()
	beaten := spawn(parent, keys[2], tn.Object{})
	spawn(parent, "kept", tn.Object{"start": true})
	for _, key := range keys {
		g.Session(key).Say("doomed words")
	}
	parent.Post(beaten+"/start", nil).Refused(http.StatusConflict)
	assert.Equal(t, keys[1], parent.Events("subagent.prepared")[1].Get("data.childKey").Str)
	g.Session("copy").Post("/import", exportOf(parent)).OK()
	requireOnDisk(t, g, keys...)

	for _, key := range keys {
		remove(g.Session(key))
	}
	g.Restart()
	e.await(g, "onSubagentEnded", 2)
	e.await(g, "rollbackSubagentSpawn", 1)
	awaitErasure(t, []*tn.Gateway{g}, "doomed")
	var told []string
	for _, p := range paramsOf[engine.SubagentEndedParams](e) {
		told = append(told, p.ChildSessionKey)
	}
	assert.Subset(t, told, keys[:2])
	assert.NotContains(t, told, "")
	rollback := paramsOf[engine.SubagentRollbackParams](e)[0]
	assert.Equal(t, []string{keys[2], "undo " + keys[2]}, []string{rollback.ChildSessionKey, rollback.Rollback})
	assert.Equal(t, []string{"", "", "", "kept"}, column(parent.List(parent.Path("/subagents")), "childSessionKey"))
	parent.Say("goes on")
	requireVerified(&g.Client)
}

func TestADeletedSessionsKeyIsInNoFileOfItsChildrenAndCopies(t *testing.T) {
	t.Parallel()
	g := tn.StartAlone(t, tn.Options{Engines: []engine.Engine{newRecorder()}, Flags: []string{"--engine=rec", "--idle-flush=10ms"}})
	s := g.Session("doomed-key")
	s.Say("shared words")
	s.Post(spawn(s, "child", tn.Object{"start": true, "contextMode": "fork"})+"/end", nil).OK() // a notice names the parent
	g.Session("copy").Post("/import", exportOf(s)).OK()
	g.Session("copy of the child").Post("/import", exportOf(g.Session("child"))).OK()
	requireOnDisk(t, g, s.Key)
	texts := s.Texts()

	remove(s)
	awaitErasure(t, []*tn.Gateway{g}, s.Key)
	requireWhole(t, g, map[string][]string{"child": texts, "copy": texts, "copy of the child": texts})
}

func TestAnImportOfFormat1HasNoKeyButItsOwn(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{})
	old := format1.read(t, "export.jsonl")
	require.Contains(t, old, `"childKey"`)
	g.Session("copy").Post("/import", old).OK()
	_, frames, _ := strings.Cut(exportOf(g.Session("copy")), "\n")
	assert.NotContains(t, frames, `"childKey"`)
	assert.NotRegexp(t, `"key":"[^"]+","sessionId"|[sS]essionKey":"[^"]`, frames)
}

func TestNoHashOfADeletedSubagentsTaskStaysWithItsParent(t *testing.T) {
	t.Parallel()
	g := tn.StartAlone(t, tn.Options{Model: testmodel.Config{Respond: echoing}})
	parent := resending(g.Session("s")).withTools("task")
	parent.say("call task call read the first file")
	child := parent.as("You explore.").withTools("read")
	child.say("call read the first file")
	require.NotEqual(t, parent.Key, child.Key)
	admitted := child.Events("step.admitted")[0]
	hashes := []string{admitted.Get("data.sent").Str, admitted.Get("data.marks.tips.0").Str, child.Events("session.created")[0].Get("data.marks.0").Str}
	require.NotContains(t, hashes, "")
	requireOnDisk(t, g, hashes...)

	remove(child.Session)
	awaitErasure(t, []*tn.Gateway{g}, append(hashes, child.Key)...)
}

func TestAKeyOnAutoDependsOnNoMessage(t *testing.T) {
	t.Parallel()
	g := tn.StartAlone(t, tn.Options{})
	var keys []string
	for _, answer := range []string{"yes", "no"} {
		c := onAuto(g, "X-Tenant", answer, "Idempotency-Key", "1")
		c.say(answer)
		keys = append(keys, c.Key)
	}
	assert.Equal(t, keys[0], keys[1])
}

func TestAnEnginesErrorGoesWithTheSessionThatItQuotes(t *testing.T) {
	t.Parallel()
	e := newRecorder()
	g := tn.StartAlone(t, tn.Options{Engines: []engine.Engine{e}, Flags: []string{"--engine=rec"}})
	s, doctor := g.Session("s"), func() string { return fetch(g, adminAPI+"doctor").OK().Body }
	e.on("assemble", func(context.Context, recorded, any) error { return errors.New("cannot read: doomed words") })
	s.Say("doomed words")
	assert.Contains(t, servedBy(s.Say("again")), "doomed words")
	assert.Contains(t, servedBy(g.Session("neighbour").Say("hi")), "quarantined")
	require.Contains(t, doctor(), "doomed words")

	remove(s)
	awaitErasure(t, []*tn.Gateway{g}, "doomed words")
	g.Eventually("the doctor has lost the error", func() bool { return !strings.Contains(doctor(), "doomed words") })
	assert.Contains(t, doctor(), "quarantined")
}

func TestAModelsErrorGoesWithTheSessionThatItQuotes(t *testing.T) {
	t.Parallel()
	e := newRecorder()
	g := serve(t, e)
	s, doctor := g.Session("s"), func() string { return fetch(g, adminAPI+"doctor").OK().Body }
	s.Say("hi")
	g.Model.SetRespond(func(*testmodel.Call) testmodel.Response {
		return testmodel.Response{Status: http.StatusBadRequest, Body: `{"error":{"message":"will not answer doomed words"}}`}
	})
	e.on("compact", func(ctx context.Context, call recorded, result any) error {
		for range 3 {
			_, _ = call.Runtime.Complete(ctx, engine.CompleteRequest{Messages: []engine.Message{engine.NewMessage(engine.RoleUser, "doomed words")}})
		}
		*result.(*engine.CompactResult) = engine.CompactResult{OK: true, Reason: "nothing to do"}
		return nil
	})
	s.Post("/compact", nil).OK()
	require.Contains(t, doctor(), "doomed words")

	remove(s)
	g.Eventually("the doctor has lost the error", func() bool { return !strings.Contains(doctor(), "doomed words") })
	assert.Contains(t, doctor(), "writes no summaries")
}

func TestAnEnginesErrorAboutAChildIsNotInItsParentsLog(t *testing.T) {
	t.Parallel()
	e := newRecorder()
	g := tn.StartAlone(t, tn.Options{Engines: []engine.Engine{e}, Flags: []string{"--engine=rec", "--idle-flush=10ms"}})
	e.on("onSubagentEnded", func(context.Context, recorded, any) error { return errors.New("cannot end doomed-key") })
	parent := g.Session("parent")
	parent.Say("hi")
	spawn(parent, "doomed-key", tn.Object{"start": true})
	remove(g.Session("doomed-key"))
	g.Eventually("the failure is logged", func() bool { return len(parent.Events("engine.failed")) > 0 })
	assert.Contains(t, servedBy(parent.Say("again")), "quarantined")
	assert.NotContains(t, exportOf(parent), "doomed")
	assert.Contains(t, g.Log(), "cannot end doomed-key")
}

func TestASubagentThatCameBeforeItsParentGoesWithIt(t *testing.T) {
	t.Parallel()
	g := startEchoing(t)
	parent := onAuto(g, "X-Claude-Code-Session-Id", "p")
	child := onAuto(g, "X-Claude-Code-Session-Id", "p", "X-Claude-Code-Agent-Id", "a")
	child.say("explore")
	parent.say("u1", "u2")
	assert.Equal(t, strings.Fields("u1 re:u1 u2 re:u2"), parent.Texts())
	assert.Equal(t, parent.Key, child.State().Get("parentKey").Str)

	remove(parent.Session)
	assert.Empty(t, sessionKeys(g))
}

func TestADeletedSubagentsLateRetryBringsNoSessionBack(t *testing.T) {
	t.Parallel()
	g := startEchoing(t)
	parent := onAuto(g, "X-Claude-Code-Session-Id", "p")
	child := onAuto(g, "X-Claude-Code-Session-Id", "p", "X-Claude-Code-Agent-Id", "a", "Idempotency-Key", "k")
	parent.say("u1")
	child.say("explore")

	remove(child.Session)
	child.request(tn.User("explore")).Refused(http.StatusGone)
	assert.Equal(t, []string{parent.Key}, sessionKeys(g))
	remove(parent.Session)
	child.request(tn.User("explore")).Refused(http.StatusGone)
	assert.Empty(t, sessionKeys(g))
}

func TestASubagentPastTheLimitOfUnfinishedOnesStillGoesWithItsParent(t *testing.T) {
	t.Parallel()
	g := startEchoing(t, "--sync=periodic")
	parent := onAuto(g, "X-Claude-Code-Session-Id", "p")
	parent.say("u1")
	child := func(i int) *resender {
		return onAuto(g, "X-Claude-Code-Session-Id", "p", "X-Claude-Code-Agent-Id", fmt.Sprint(i)).withTools("read")
	}
	oldest := child(0)
	call := callID(oldest.send(tn.User("call read a file")))
	for i := range 256 {
		child(i + 1).say("call read a file")
	}
	assert.Equal(t, []string{"swept"}, column(parent.Events("subagent.ended"), "data.reason"))
	oldest.add(tn.Result(call, "done"))
	assert.Len(t, oldest.Texts(), 4, "the one that was ended goes on")

	remove(parent.Session)
	assert.Empty(t, sessionKeys(g))
}
