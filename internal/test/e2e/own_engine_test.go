package e2e

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

func chooseEngine(s tn.Session, id string) tn.Response {
	return s.Do(http.MethodPut, s.Path("/engine"), tn.Object{"id": id})
}

func engineOf(s tn.Session) string { return s.State().Get("[engine,ownEngine]").Raw }

// withTwoEngines starts a gateway that has one engine in the slot, and another for sessions to choose.
func withTwoEngines(t *testing.T, flags ...string) (g *tn.Gateway, slot, own *recorder) {
	slot, own = named("slot"), named("own")
	return start(t, tn.Options{Engines: []engine.Engine{slot, own}, Flags: append(flags, "--engine=slot")}), slot, own
}

func committedTo(e *recorder) (questions []string) {
	for _, commit := range paramsOf[engine.CommitTurnParams](e) {
		questions = append(questions, commit.Messages[0].Text())
	}
	return questions
}

func TestX6_ASessionsOwnEngineTakesOverWithItsHistory(t *testing.T) {
	contract(t, func(t *testing.T) {
		g, slot, own := withTwoEngines(t)
		s, other := g.Session("s"), g.Session("other")
		s.Say("one")
		assert.Equal(t, `["slot",false]`, engineOf(s))
		chooseEngine(s, "own").OK()
		chooseEngine(s, "own").OK()
		assert.Len(t, s.Events("engine.chosen"), 1)

		assert.Equal(t, "own", servedBy(s.Say("two")))
		settle(s)
		assert.Equal(t, "bootstrap assemble commitTurn", own.order("bootstrap", "assemble", "commitTurn"))
		assert.Equal(t, []string{"one", "ok"}, textsOf(paramsOf[engine.AssembleParams](own)[0].Messages))
		assert.Equal(t, []string{"one"}, committedTo(slot))
		assert.Equal(t, "slot", servedBy(other.Say("elsewhere")))
		assert.Equal(t, `[["own",true],["slot",false]]`, fetch(g, "/api/v1/sessions").Get("data.#.[engine,ownEngine]").Raw)

		selectEngine(g, engine.LegacyID).OK()
		assert.Equal(t, "own", servedBy(s.Say("three")), "whatever the slot holds")
		selectEngine(g, "slot").OK()
		s.Do(http.MethodDelete, s.Path("/engine"), nil).OK()
		assert.Equal(t, "slot", servedBy(s.Say("four")))
		settle(s)
		assert.Equal(t, []string{"one", "elsewhere", "two", "three", "four"}, committedTo(slot), "it gets what it missed, in order")

		chooseEngine(s, engine.LegacyID).OK()
		assert.Equal(t, "legacy", servedBy(s.Say("five")))
	})
}

func TestX6_EveryOperationGoesToTheSessionsEngine(t *testing.T) {
	t.Parallel()
	g, slot, own := withTwoEngines(t)
	s := g.Session("s")
	assert.Zero(t, chooseEngine(s, "own").OK().Get("messages").Int(), "it is chosen before the first turn")
	assert.Equal(t, "own", servedBy(s.Chat(tn.User("one"), tn.Assistant("ok"), tn.User("two")).OK()))
	assert.Equal(t, []string{"one", "ok", "two", "ok"}, s.Texts())
	s.Commit("k", tn.User("by a host"), tn.Assistant("ok")).OK()
	assert.Equal(t, "own", servedBy(s.Post("/assemble", tn.Object{}).OK()))
	s.Post("/compact", nil).OK()
	assert.Equal(t, "own", servedBy(s.Say("/compact")))
	s.Say("/new")
	assert.Equal(t, "own", servedBy(s.Say("three")))
	settle(s)
	assert.Subset(t, committedTo(own), []string{"two", "by a host", "three"})
	assert.Len(t, own.seen("compact"), 2)
	assert.Empty(t, slot.order())

	s.Do(http.MethodDelete, s.Path(""), nil).OK()
	own.await(g, "onSessionDeleted", 1)
	assert.Equal(t, "slot", servedBy(s.Say("a new session under the key")))
}

func TestX6_AToolLoopEndsOnTheEngineThatItBeganOn(t *testing.T) {
	t.Parallel()
	g, _, _ := withTwoEngines(t)
	s := g.Session("s")
	s.Say("use a tool")
	chooseEngine(s, "own").OK()
	assert.Equal(t, "slot", servedBy(s.Chat(tn.Result("call_1", "done")).OK()))
	assert.Equal(t, "own", servedBy(s.Say("next")))
}

func TestX6_ForksAndChildrenBeginWithTheirParentsEngine(t *testing.T) {
	t.Parallel()
	g, _, own := withTwoEngines(t)
	s := g.Session("s")
	s.Say("one")
	before := s.List(s.Path("/messages"))[1].Get("id").Str
	chooseEngine(s, "own").OK()
	s.Post("/fork", tn.Object{"sessionKey": "fork"}).OK()
	s.Post("/fork", tn.Object{"sessionKey": "early", "at": before}).OK()
	for _, mode := range []string{"isolated", "fork"} {
		id := s.Post("/subagents", tn.Object{"childSessionKey": mode + " child", "contextMode": mode}).OK().Get("id").Str
		s.Post("/subagents/"+id+"/start", nil).OK()
	}
	assert.Len(t, own.seen("prepareSubagentSpawn"), 2)

	s.Do(http.MethodDelete, s.Path("/engine"), nil).OK()
	for key, want := range map[string]string{"s": "slot", "early": "slot", "fork": "own", "isolated child": "own", "fork child": "own"} {
		assert.Equal(t, want, servedBy(g.Session(key).Say("hi")), key)
	}
}

func TestX6_AnEngineThatIsAwayIsOwedItsTurnsAndAnUninstallResetsTheSession(t *testing.T) {
	t.Parallel()
	g, e := serve(t, named("slot")), named("own")
	s, idle := g.Session("s"), g.Session("idle")
	stop := connect(g, e, g.Node.BusURL())
	chooseEngine(s, "own").OK()
	chooseEngine(idle, "own").OK()
	s.Say("one")
	settle(s)
	require.NoError(t, stop())
	assert.Regexp(t, "^legacy the engine own is quarantined", servedBy(s.Say("missed")))
	stop = connect(g, e, g.Node.BusURL())
	e.await(g, "commitTurn", 2)
	assert.Equal(t, []string{"one", "missed"}, committedTo(e), "with no further turn")

	manage(g, "plugins/own/disable").OK()
	assert.Equal(t, "legacy the engine own is disabled", servedBy(s.Say("disabled")))
	assert.Equal(t, `["own",true]`, engineOf(s))

	_ = stop()
	g.Do(http.MethodDelete, "/api/v1/plugins/own", nil).OK()
	assert.Equal(t, `["slot",false]`, engineOf(s))
	assert.Equal(t, "slot", servedBy(s.Say("uninstalled")))
	s.Say("again")
	assert.Len(t, s.Events("engine.revoked"), 1)

	connect(g, named("own"), g.Node.BusURL())
	chooseEngine(s, "own").OK()
	assert.Equal(t, "own", servedBy(s.Say("chosen again")))
	assert.Equal(t, "slot", servedBy(idle.Say("hi")), "a new plugin with that id gets no session of the old one")
}

func TestX6_TheChoiceOutlastsARestartAndAnExportButNotAnotherDeployment(t *testing.T) {
	t.Parallel()
	g, _, _ := withTwoEngines(t)
	chooseEngine(g.Session("s"), "own").OK()
	g.Session("s").Say("one")
	g.Restart()
	assert.Equal(t, "own", servedBy(g.Session("s").Say("two")))

	export := fetch(g, g.Session("s").Path("/export")).OK().Body
	elsewhere, _, _ := withTwoEngines(t)
	for to, want := range map[*tn.Gateway]string{g: "own", elsewhere: "slot"} {
		copied := to.Session("copy")
		copied.Post("/import", export).OK()
		assert.Equal(t, want, servedBy(copied.Say("three")))
	}
}

func TestX6_ATenantChoosesOnlyForItsOwnSessions(t *testing.T) {
	t.Parallel()
	g, _, _ := withTwoEngines(t, withConfigFile(t, threeTokens))
	a, b := bearing(g, "for-a").Session("s"), bearing(g, "for-b").Session("s")
	b.Say("hi")
	a.Do(http.MethodDelete, a.Path("/engine"), nil).Refused(http.StatusNotFound, "no session")
	a.Do(http.MethodPut, a.Path("/engine"), tn.Object{"id": "own"}, "X-Tenant", "b").Refused(http.StatusForbidden)
	chooseEngine(a, "own").OK()
	assert.Equal(t, "own", servedBy(a.Say("hi")))
	assert.Equal(t, "slot", servedBy(b.Say("hi")))
}

func TestX6_OnlyAKnownContextEngineCanBeChosen(t *testing.T) {
	t.Parallel()
	s := startRecall(t).Session("s")
	chooseEngine(s, "nonsense").Refused(http.StatusNotFound, `no plugin has the id "nonsense"`)
	chooseEngine(s, "").Refused(http.StatusNotFound, "no plugin has the id")
	chooseEngine(s, "notes").Refused(http.StatusBadRequest, "fills the memory slot")
	s.Do(http.MethodPut, s.Path("/engine"), tn.Object{}).Refused(http.StatusBadRequest, "id must be a string")
	s.Do(http.MethodGet, s.Path(""), nil).Refused(http.StatusNotFound)
}
