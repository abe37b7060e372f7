package e2e

import (
	"context"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
	"github.com/turnpipe/turnpipe/plugins/recall"
)

// failingOnPoison fails the calls about a session with the key "poison".
func failingOnPoison(ctx context.Context, call recorded, result any) error {
	if call.SessionKey == "poison" {
		return failing(ctx, call, result)
	}
	return nil
}

func sessionOf(g *tn.Gateway, tenant, key string) tn.Session {
	return g.Session(key).WithHeader("X-Tenant", tenant)
}

func TestQ1_AFailedCallQuarantinesOnlyForItsTenant(t *testing.T) {
	t.Parallel()
	e := newRecorder()
	e.on("assemble", failingOnPoison)
	g := tn.Start(t, tn.Options{Engines: []engine.Engine{e}, Flags: []string{"--engine=rec", withConfigFile(t, threeTokens)}})
	a, b, admin := bearing(g, "for-a"), bearing(g, "for-b"), bearing(g, "for-admin")
	listed := func(c *tn.Client) string {
		return c.Do(http.MethodGet, "/api/v1/engines", nil).OK().Get(`data.#(id=="rec")`).Raw
	}
	before := listed(b)
	const quarantined = "legacy the engine rec is quarantined: it failed in assemble: "
	const standIn = quarantined + "the error is another session's, and `pipeline engines list` has it"
	assert.Equal(t, quarantined+"boom", servedBy(a.Session("poison").Say("hi")))
	assert.Equal(t, standIn, servedBy(a.Session("s").Say("missed")))
	assert.Equal(t, "rec", servedBy(b.Session("s").Say("hi")))
	assert.Equal(t, "rec", servedBy(admin.Session("s").Say("hi")))

	assert.Equal(t, before, listed(b), "another tenant learns nothing")
	assert.Contains(t, listed(a), `"state":"quarantined"`)
	assert.Regexp(t, `"state":"ready".*"quarantinedForOthers":\[{"engine":"rec","tenant":"a","operation":"assemble"`, listed(admin))
	assert.Equal(t, `["a"]`, admin.Do(http.MethodGet, "/api/v1/admin/status", nil).OK().Get("nodes.0.quarantines.#.tenant").Raw)
	assert.Contains(t, admin.Do(http.MethodGet, "/api/v1/admin/doctor", nil).OK().Body, `quarantined for the tenant \"a\"`)
	assert.Contains(t, g.Log(), `msg="a plugin is quarantined" tenant=a`)

	b.Session("poison").Say("hi")
	admin.Do(http.MethodPost, "/api/v1/engines/rec/release", nil, "X-Tenant", "a").OK()
	assert.Equal(t, "rec", servedBy(a.Session("s").Say("hi")))
	assert.Equal(t, standIn, servedBy(b.Session("s").Say("hi")))
	told := false
	for _, commit := range paramsOf[engine.CommitTurnParams](e) {
		told = told || commit.Messages[0].Text() == "missed"
	}
	assert.True(t, told, "the engine was not told of the turn that it missed")
	admin.Do(http.MethodPost, "/api/v1/engines/rec/release", nil).OK()
	assert.Equal(t, "rec", servedBy(b.Session("s").Say("hi")))
}

func TestQ1_AFailedCallAboutADeletedSessionIsStillItsTenants(t *testing.T) {
	t.Parallel()
	e := newRecorder()
	e.on("onSessionDeleted", failing)
	g := serve(t, e)
	sessionOf(g, "a", "s").Say("hi")
	g.Do(http.MethodDelete, "/api/v1/sessions/s", nil, "X-Tenant", "a").OK()
	g.Eventually("it is quarantined", func() bool { return logHas(g, "a plugin is quarantined") })
	assert.Equal(t, `["ready",["a"]]`, status(g, "rec").Get("[state,quarantinedForOthers.#.tenant]").Raw)
}

func TestQ1_AWorkerThatIsGoneIsGoneForEveryTenant(t *testing.T) {
	t.Parallel()
	g, e, assembling := start(t, tn.Options{}), newRecorder(), newLatch()
	e.on("assemble", holding(assembling))
	stop := connect(g, e, g.Node.BusURL())
	selectEngine(g, "rec").OK()
	reply := inBackground(func() tn.Response { return sessionOf(g, "a", "s").Chat(tn.User("hi")) })
	assembling.await(g)
	_ = stop() // it gives up the call
	assert.Regexp(t, "^legacy .*assemble.*no worker", servedBy((<-reply).OK()))
	assert.Regexp(t, "^legacy .*assemble.*no worker", servedBy(sessionOf(g, "b", "s").Say("hi")))
	assert.Equal(t, `["quarantined"]`, status(g, "rec").Get("[state,quarantine.tenant]").Raw)
}

func TestABuiltInEngineServesAgainWhenTheWorkerWithItsIDLeaves(t *testing.T) {
	t.Parallel()
	g := startRecall(t)
	s := g.Session("s")
	s.Say(vaultFact)
	for _, fails := range []bool{false, true} {
		e := named(recall.ID)
		if fails {
			e.on("assemble", failing)
		}
		stop := connect(g, e, g.Node.BusURL())
		assert.Equal(t, fails, servedBy(s.Say("To the worker.")) != recall.ID)
		require.NotEmpty(t, e.seen("assemble"))
		_ = stop()
		g.Eventually("the worker has left", func() bool { return status(g, recall.ID).Get("[source,state]").Raw == `["builtin","ready"]` })
		assert.Contains(t, asked(t, g, s), vaultFact)
	}
}
