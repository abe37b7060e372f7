package e2e

import (
	"context"
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/turnpipe/turnpipe/engine"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

// forgetful keeps only the last two messages.
func forgetful() *recorder {
	e := newRecorder()
	e.on("assemble", func(_ context.Context, call recorded, result any) error {
		all := call.Params.(engine.AssembleParams).Messages
		result.(*engine.AssembleResult).Messages = all[max(0, len(all)-2):]
		return nil
	})
	return e
}

func startShadowed(t *testing.T, e *recorder) *tn.Gateway {
	return tn.Start(t, tn.Options{Engines: []engine.Engine{e}, Flags: []string{"--shadow-engine=rec"}})
}

func awaitShadow(g *tn.Gateway, path, want string) tn.Response {
	var report tn.Response
	g.Eventually("the shadow's "+path+" to be "+want, func() bool {
		report = fetch(g, "/api/v1/admin/shadow").OK()
		return report.Get(path).Raw == want
	})
	return report
}

func talk(s tn.Session, turns int) (replies []string) {
	for i := range turns {
		reply := s.Say(padded(fmt.Sprint("question ", i), 200))
		replies = append(replies, servedBy(reply)+": "+reply.Text())
	}
	return replies
}

func TestX7_AShadowIsMeasuredBesideTheServingEngine(t *testing.T) {
	t.Parallel()
	e := forgetful()
	g := startShadowed(t, e)
	s := g.Session("s")
	talk(s, 3)
	awaitShadow(g, "shadow.steps", "3")
	talk(s, 3)
	talk(g.Session("theirs").WithHeader("X-Tenant", "other"), 1)
	awaitShadow(g, "[sessions,serving.steps,shadow.steps]", "[2,7,7]")
	assert.Len(t, e.seen("assemble"), 7, "each step is rerun once")
	assert.Len(t, g.Model.Calls(), 7)
	assert.Len(t, lastTurnCall(g).Messages, 1)

	own := fetch(g, "/api/v1/shadow").OK()
	assert.Equal(t, `[["s"],1,1]`, own.Get("[data.#.key,serving.cost.share,serving.userMessages.share]").Raw)
	assert.Less(t, own.Get("shadow.promptTokens").Int(), own.Get("serving.promptTokens").Int())
	assert.Less(t, own.Get("shadow.userMessages.share").Float(), 1.0)
	whatIf := s.Post("/what-if", tn.Object{"engine": "rec"}).OK()
	assert.JSONEq(t, own.Get("shadow").Raw, whatIf.Get("totals.scores.rerun").Raw)

	shadowID := e.seen("assemble")[0].SessionID
	assert.NotEqual(t, s.State().Get("sessionId").Str, shadowID)
	s.Do(http.MethodDelete, s.Path(""), nil)
	awaitShadow(g, "data.#.key", `["theirs"]`)
	deleted := e.seen("onSessionDeleted")
	assert.Equal(t, shadowID, deleted[len(deleted)-1].SessionID)

	g.Do(http.MethodPost, g.Session("theirs").Path("/what-if"), tn.Object{"engine": "rec"}, "X-Tenant", "other").OK()
	assert.Equal(t, "other", e.await(g, "onSessionDeleted", len(deleted)+1)[len(deleted)].Tenant, "an engine may keep a store for each")
}

func TestX7_AShadowThatHangsFailsOrWritesChangesNothing(t *testing.T) {
	t.Parallel()
	story := func(g *tn.Gateway) (all []string) {
		s := g.Session("s")
		all = talk(s, 4)
		for _, c := range g.Model.Calls() {
			all = append(all, string(c.Body))
		}
		for _, e := range s.Events() {
			if kind := e.Get("type").Str; kind != "engine.advanced" { // that note waits for a quiet moment
				all = append(all, kind)
			}
		}
		return append(all, s.Texts()...)
	}
	want := story(tn.Start(t, tn.Options{}))

	hanging, stuck := newRecorder(), newLatch()
	hanging.on("assemble", func(ctx context.Context, _ recorded, _ any) error {
		stuck.wait(ctx)
		return nil
	})
	g := startShadowed(t, hanging)
	talk(g.Session("first"), 1)
	stuck.await(g)
	assert.Equal(t, want[:4], talk(g.Session("s"), 4), "the turns are served while the shadow hangs")
	assert.Equal(t, want[len(want)-8:], g.Session("s").Texts())
	stuck.open()

	failed := newRecorder()
	failed.on("assemble", failing)
	g = startShadowed(t, failed)
	assert.Equal(t, want, story(g))
	assert.Contains(t, awaitShadow(g, "failed", "1").Get("data.0.failure").Str, "boom")
	assert.NotEqual(t, "quarantined", status(g, "rec").Get("state").Str)

	writer := newRecorder()
	writer.on("maintain", func(ctx context.Context, call recorded, _ any) error {
		rt := call.Params.(engine.MaintainParams).Runtime
		page, err := rt.ReadTranscript(ctx, engine.ReadRequest{})
		if err == nil && len(page.Entries) > 0 {
			_, err = rt.RewriteTranscriptEntries(ctx, engine.RewriteRequest{Replacements: []engine.Replacement{
				{EntryID: page.Entries[0].ID, Message: engine.NewMessage(engine.RoleUser, "rewritten")},
			}})
		}
		if err == nil {
			_, err = rt.Complete(ctx, engine.CompleteRequest{Messages: []engine.Message{engine.NewMessage(engine.RoleUser, "spend")}})
		}
		return err
	})
	g = startShadowed(t, writer)
	assert.Equal(t, want, story(g))
	assert.Positive(t, awaitShadow(g, "[failed,shadow.steps]", "[0,4]").Get("shadow.summaryCalls").Int())
	assert.Len(t, g.Model.Calls(), 4)
	assert.Equal(t, want[len(want)-8:], g.Session("s").Texts())
}

func TestWhatIfGivesAnyPromptOfARerunAndSearchesIt(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{Engines: []engine.Engine{forgetful()}})
	s := g.Session("s")
	talk(s, 6)
	assert.Equal(t, `["legacy",6,0]`, s.Post("/what-if", nil).OK().Get("[engine,totals.steps,totals.different]").Raw)
	assert.Positive(t, s.Post("/what-if", tn.Object{"compactThreshold": 700}).OK().Get("totals.scores.rerun.summaryCalls").Int())

	rerun := s.Post("/what-if", tn.Object{"engine": "rec", "step": "4", "find": "question 0"}).OK()
	assert.Equal(t, `["rerun",false,3,"engine"]`, rerun.Get("sources.[basis,seen,left.at.turn,left.fate]").Raw)
	assert.Contains(t, rerun.Get("body").Str, "question 2")
	assert.NotContains(t, rerun.Get("body").Str, "question 1")

	s.Post("/what-if", tn.Object{"engine": "absent"}).Refused(http.StatusConflict, "absent")
	s.Post("/what-if", tn.Object{"contextWindow": -1}).Refused(http.StatusBadRequest, "contextWindow")
	s.Post("/what-if", tn.Object{"step": "9"}).Refused(http.StatusNotFound, "9")
	assert.Len(t, g.Model.Calls(), 6)
}
