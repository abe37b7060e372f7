package e2e

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

func shaper() *recorder {
	e := withLookup()
	e.info.ShapesOpenTurn = true
	return e
}

func TestX5_AnEngineShapesTheFinishedSteps(t *testing.T) {
	contract(t, func(t *testing.T) {
		e := shaper()
		e.on("assemble", func(_ context.Context, call recorded, result any) error {
			if p := call.Params.(engine.AssembleParams); p.OpenTurnMessageCount > 1 {
				history := p.Messages[:len(p.Messages)-p.OpenTurnMessageCount]
				result.(*engine.AssembleResult).Messages = slices.Concat(history, []engine.Entry{{Message: engine.NewMessage(engine.RoleUser, "folded")}})
			}
			return nil
		})
		g := serve(t, e, "--compact-threshold=5000")
		s := g.Session("a")
		s.Say("earlier")
		scriptTurns(g, callingTools("c1"), callingTools("c2"), callingTools("c3"))
		s.Say("task")
		s.Chat(tn.Result("c1", "one"), tn.User("reminder")).OK()
		assert.Equal(t, []string{"earlier", "ok", "task", "", "one", "reminder"}, sentTexts(lastTurnCall(g)))
		reply := s.Chat(tn.Result("c2", "two")).OK()

		calls := paramsOf[engine.AssembleParams](e)
		assert.Equal(t, []int{0, 1, 4}, []int{calls[1].OpenTurnMessageCount, calls[2].OpenTurnMessageCount, calls[3].OpenTurnMessageCount})
		assert.Equal(t, []string{"earlier", "ok", "task", "", "one", "reminder"}, textsOf(calls[3].Messages))
		assert.InDelta(t, 5000, calls[3].WorkingTokens, 500)
		assert.Equal(t, []string{"earlier", "ok", "folded", "task", "reminder", "", "two"}, sentTexts(lastTurnCall(g)))
		assert.Equal(t, "2", reply.Header.Get("X-Context-Excerpted"))
		assert.Equal(t, servedPrompts(s), replayed(t, fetch(g, s.Path("/export")).Body))
		assertNoneRejected(t, g)
	})
}

func TestX5_TheHostShrinksATurnThatTheEngineLeavesTooLarge(t *testing.T) {
	contract(t, func(t *testing.T) {
		for _, breaks := range []bool{false, true} {
			e := shaper()
			e.on("assemble", func(ctx context.Context, call recorded, result any) error {
				if breaks && call.Params.(engine.AssembleParams).OpenTurnMessageCount > 4 {
					return failing(ctx, call, result)
				}
				return nil
			})
			g := start(t, tn.Options{Engines: []engine.Engine{e}, Model: testmodel.Config{Window: 4000}, Flags: []string{"--engine=rec", "--context-window=4000"}})
			toolLoop(g, g.Session("a"), "task", 12, 600)
			for i, c := range turnCalls(g)[1:] {
				assert.Equal(t, "task", c.Messages[0].Text)
				assert.Equal(t, fmt.Sprint("c", i), c.Messages[len(c.Messages)-1].ToolCallID)
			}
			assert.Len(t, turnCalls(g), 13)
			assertNoneRejected(t, g)
		}
	})
}

func TestX5_AWorkerNeverHasATurnThatWasDiscarded(t *testing.T) {
	contract(t, func(t *testing.T) {
		e, g := shaper(), start(t, tn.Options{})
		connect(g, e, g.Node.BusURL())
		selectEngine(g, "rec").OK()
		s := offering(g.Session("a"), "read")
		scriptTurns(g, lookingUp("", "h1"), testmodel.Response{Status: 500}, lookingUp("", "h2"))
		s.Chat(tn.User("lost")).Refused(500)
		s.Say("kept")

		calls := paramsOf[engine.CallToolParams](e)
		assert.Equal(t, []string{"lost"}, textsOf(calls[0].Messages))
		assert.Equal(t, []string{"kept"}, textsOf(calls[1].Messages))
		assert.Equal(t, 1, calls[1].OpenTurnMessageCount)
		assert.Equal(t, []string{"kept", "", `found {"q":"h2"}`}, sentTexts(lastTurnCall(g)))
	})
}
