package e2e

import (
	"context"
	"net/http"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

// crowded returns a session with about that many tokens of history, on a model whose
// window of 4,000 leaves it 3,000.
func crowded(t *testing.T, e *recorder, tokens int, flags ...string) (*tn.Gateway, tn.Session) {
	g := start(t, tn.Options{
		Engines: []engine.Engine{e}, Model: testmodel.Config{Window: 4000}, Flags: append(flags, "--engine=rec", "--context-window=4000"),
	})
	s := g.Session("a")
	s.Commit("k", exchanges("e", tokens/400, 195)...).OK()
	return g, s
}

func owning() *recorder {
	e := newRecorder()
	e.info.OwnsCompaction = true
	return e
}

// lastTwo is an assemble hook that hides all but the latest turn.
func lastTwo(change func(*engine.AssembleResult)) hook {
	return func(_ context.Context, _ recorded, result any) error {
		r := result.(*engine.AssembleResult)
		r.Messages = r.Messages[max(0, len(r.Messages)-2):]
		r.EstimatedTokens = engine.TotalTokens(r.Messages)
		change(r)
		return nil
	}
}

func TestC1_AnOwningEngineIsLeftAloneUntilTheProviderRefuses(t *testing.T) {
	contract(t, func(t *testing.T) {
		e := owning()
		g, s := crowded(t, e, 3600, "--compact-threshold=1000")
		s.Say("over the threshold and the budget")
		assert.Greater(t, lastTurnCall(g).Tokens, 3500)
		assert.Empty(t, e.seen("compact"))
		assert.Empty(t, summaryCalls(g))

		assert.Equal(t, "rec", servedBy(s.Say(padded("over the window", 600))))
		assert.Len(t, g.Model.Rejected(), 1)
		assert.Len(t, e.seen("compact"), 1)
	})
}

func TestC2_TheHostCompactsAtTheThresholdAndTheEngineForTheRest(t *testing.T) {
	contract(t, func(t *testing.T) {
		e := newRecorder()
		g, s := crowded(t, e, 2400, "--compact-threshold=2000")
		s.Say("over the threshold")
		assert.Equal(t, 1, compactionCount(s))
		assert.Empty(t, e.seen("compact"))

		e.on("compact", answering(engine.CompactResult{OK: true, Reason: "not today"}))
		summaries := len(summaryCalls(g))
		assert.Equal(t, "not today", s.Post("/compact", nil).OK().Get("reason").Str)
		assert.Len(t, summaryCalls(g), summaries, "legacy does not step in")

		e.on("compact", nil)
		s.Commit("more", exchanges("f", 6, 195)...).OK()
		s.Say("over the budget")
		assert.Len(t, e.seen("compact"), 2)
		assert.Equal(t, 2, compactionCount(s))
		assertNoneRejected(t, g)
	})
}

func TestC3_ACompactThatDoesNothingEndsTheTurn(t *testing.T) {
	contract(t, func(t *testing.T) {
		for _, claims := range []bool{false, true} {
			for _, e := range []*recorder{newRecorder(), owning()} {
				e.on("compact", answering(engine.CompactResult{OK: true, Compacted: claims}))
				g, s := crowded(t, e, 6000)
				refusal := s.Chat(tn.User("hi")).Refused(http.StatusBadRequest, `"rec" did not compact`, "intact")
				assert.Equal(t, "context_length_exceeded", refusal.Get("error.code").Str)
				assert.Len(t, e.seen("compact"), 1)
				assert.LessOrEqual(t, len(g.Model.Calls()), 1)
				assert.Len(t, s.Messages(), 30)
				assert.Equal(t, "ready", status(g, "rec").Get("state").Str)
			}
		}
	})
}

func TestC4_PromptAuthorityChoosesTheEstimate(t *testing.T) {
	contract(t, func(t *testing.T) {
		for name, c := range map[string]struct {
			e           *recorder
			change      func(*engine.AssembleResult)
			compactions int
		}{
			"assembled":       {newRecorder(), func(*engine.AssembleResult) {}, 0},
			"a high estimate": {newRecorder(), func(r *engine.AssembleResult) { r.EstimatedTokens = 5000 }, 1},
			"preassembly":     {newRecorder(), func(r *engine.AssembleResult) { r.PromptAuthority = engine.AuthorityPreassembly }, 1},
			"owning":          {owning(), func(r *engine.AssembleResult) { r.EstimatedTokens = 5000 }, 0},
			"owning, pre":     {owning(), func(r *engine.AssembleResult) { r.PromptAuthority = engine.AuthorityPreassembly }, 1},
		} {
			c.e.on("assemble", lastTwo(c.change))
			g, s := crowded(t, c.e, 6000)
			s.Say("hi")
			assert.Len(t, c.e.seen("compact"), c.compactions, name)
			assert.Len(t, lastTurnCall(g).Messages, 3, name)
		}
	})
}

func TestC5_AResultThatIsTooLargeOrBrokenIsMendedWithoutBlame(t *testing.T) {
	contract(t, func(t *testing.T) {
		e := newRecorder()
		e.on("assemble", func(_ context.Context, _ recorded, result any) error {
			r := result.(*engine.AssembleResult)
			r.Messages, r.EstimatedTokens = slices.DeleteFunc(r.Messages, func(e engine.Entry) bool { return e.Role == engine.RoleToolResult }), 1
			return nil
		})
		g, s := crowded(t, e, 6000)
		s.Commit("tools", tn.User("read it"), tn.Calls("c"), tn.Result("c", "text"), tn.Assistant("done")).OK()
		assert.Equal(t, "rec", servedBy(s.Say("hi")))
		prompts := s.List(s.Path("/prompts"))
		assert.EqualValues(t, 1, prompts[len(prompts)-1].Get("repaired").Int())
		assert.Equal(t, 1, compactionCount(s))
		assertNoneRejected(t, g)
	})
}
