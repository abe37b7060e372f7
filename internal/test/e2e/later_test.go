package e2e

import (
	"context"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

// laterOf commits a turn, and returns the runtime for later that its commitTurn was lent.
func laterOf(e *recorder, s tn.Session) engine.Runtime {
	var lent atomic.Value
	e.on("commitTurn", func(ctx context.Context, call recorded, _ any) error {
		later, err := call.Runtime.(engine.Deferrer).Later(ctx)
		if err == nil {
			lent.Store(later)
		}
		return err
	})
	s.Say("hello").OK()
	s.Eventually("the runtime is lent", func() bool { return lent.Load() != nil })
	settle(s)
	return lent.Load().(engine.Runtime)
}

func completion(model string) engine.CompleteRequest {
	return engine.CompleteRequest{Model: model, Messages: []engine.Message{engine.NewMessage(engine.RoleUser, "sum up")}}
}

func TestM6_ALaterRuntimeCompletesUnderALeaseAndChangesNothing(t *testing.T) {
	contract(t, func(t *testing.T) {
		e := newRecorder()
		s := serve(t, e).Session("a")
		later, ctx := laterOf(e, s), t.Context()
		assert.Empty(t, s.Events("lease.accepted"), "one that is not used costs the log nothing")
		_, err := e.seen("commitTurn")[0].Runtime.Complete(ctx, completion(""))
		assert.ErrorIs(t, err, engine.ErrLeaseEnded)

		answer, err := later.Complete(ctx, completion("openai/test"))
		require.NoError(t, err)
		assert.Equal(t, "test", answer.Model)
		assert.Equal(t, []string{"later"}, column(s.Events("lease.accepted"), "data.purpose"))
		assert.Empty(t, s.State().Get("leases").Array())
		_, err = later.Complete(ctx, completion("openai/dear"))
		assert.ErrorContains(t, err, `"openai/dear" is not the session's`)

		page, err := later.ReadTranscript(ctx, engine.ReadRequest{})
		require.NoError(t, err)
		assert.Equal(t, s.Texts(), textsOf(page.Entries))
		_, err = later.RewriteTranscriptEntries(ctx, replace(entryIDs(s)[0], engine.NewMessage(engine.RoleUser, "late")))
		assert.ErrorContains(t, err, "cannot change the session")
		_, err = later.DelegateCompaction(ctx, engine.CompactParams{Force: true})
		assert.ErrorContains(t, err, "cannot change the session")
		_, err = later.(engine.Deferrer).Later(ctx)
		assert.ErrorContains(t, err, "only a call's own runtime")
	})
}

func TestM6_ALaterRuntimeEndsWithItsSessionOrItsEngine(t *testing.T) {
	contract(t, func(t *testing.T) {
		e := newRecorder()
		g := serve(t, e)
		assertEnded := func(later engine.Runtime) {
			_, err := later.ReadTranscript(t.Context(), engine.ReadRequest{})
			assert.ErrorIs(t, err, engine.ErrLeaseEnded)
			_, err = later.Complete(t.Context(), completion(""))
			assert.ErrorIs(t, err, engine.ErrLeaseEnded)
		}
		s := g.Session("a")
		first := laterOf(e, s)
		g.Do(http.MethodDelete, s.Path(""), nil).OK()
		second := laterOf(e, s)
		assertEnded(first)
		manage(g, "plugins/rec/disable").OK()
		assertEnded(second)
		assert.Empty(t, s.Events("lease.accepted"))
	})
}

func TestDoctorReportsAnEngineWhoseCompletionsKeepFailing(t *testing.T) {
	t.Parallel()
	e := newRecorder()
	g := serve(t, e)
	later := laterOf(e, g.Session("a"))
	problemAfter := func(model string) string {
		_, _ = later.Complete(t.Context(), completion(model))
		return fetch(g, "/api/v1/admin/doctor").OK().Get(`findings.#(kind=="completion").problem`).Str
	}
	assert.Empty(t, problemAfter("dear")+problemAfter("dear"))
	assert.Regexp(t, `last 3 calls of the engine rec .* "dear" is not`, problemAfter("dear"))
	fetch(g, "/readyz").OK()
	assert.Empty(t, problemAfter("test"))
}

func TestEveryCallNamesItsTenant(t *testing.T) {
	t.Parallel()
	e := newRecorder()
	g := serve(t, e)
	s := g.Session("a").WithHeader("X-Tenant", "acme")
	s.Say("hello").OK()
	g.Do(http.MethodPost, s.Path("/subagents"), tn.Object{"childSessionKey": "kid", "start": true}, "X-Tenant", "acme").OK()
	g.Do(http.MethodDelete, s.Path(""), nil, "X-Tenant", "acme").OK()
	e.await(g, "onSubagentEnded", 1)
	e.await(g, "onSessionDeleted", 1)
	for _, call := range e.seen("bootstrap", "assemble", "commitTurn", "prepareSubagentSpawn", "onSubagentEnded", "onSessionDeleted") {
		assert.Equal(t, "acme", call.Tenant, call.Method)
	}
}
