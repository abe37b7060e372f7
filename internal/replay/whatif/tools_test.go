package whatif_test

import (
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/replay"
	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
	"github.com/turnpipe/turnpipe/legacy"
)

// finder has a tool, and keeps only the latest of a turn's steps.
type finder struct{ legacy.Engine }

func (finder) Info() engine.Info {
	return engine.Info{ID: "finder", Name: "Finder", TranscriptSemantics: engine.DurableTurns(), ShapesOpenTurn: true, Tools: []engine.Tool{{Name: "find"}}}
}

func (finder) Assemble(_ context.Context, p engine.AssembleParams) (engine.AssembleResult, error) {
	return engine.AssembleResult{Messages: p.Messages[:len(p.Messages)-p.OpenTurnMessageCount]}, nil
}

func (finder) CommitTurn(context.Context, engine.CommitTurnParams) (engine.CommitTurnResult, error) {
	return engine.CommitTurnResult{Status: engine.Committed}, nil
}

func (finder) CallTool(context.Context, engine.CallToolParams) (engine.CallToolResult, error) {
	return engine.TextResult("a needle"), nil
}

func TestX2_HiddenRoundsAreToldAndRerun(t *testing.T) {
	t.Parallel()
	g, s := start(t, 8000, tn.Options{Engines: []engine.Engine{finder{}}, Flags: []string{"--engine=finder"}})
	calling := func(names ...string) (r testmodel.Response) {
		for _, name := range names {
			r.ToolCalls = append(r.ToolCalls, testmodel.ToolCall{Name: name})
		}
		return r
	}
	script := []testmodel.Response{calling("find"), {Status: 400}, calling("find"), calling("find", "read"), calling("find"), {Text: "done"}, {Text: "ok"}}
	g.Model.SetRespond(func(*testmodel.Call) testmodel.Response { return script[len(g.Model.Calls())-1] })
	s.Chat(tn.User("go")).Refused(400)
	call := s.Say("go").Get("choices.0.message.tool_calls.0.id").Str
	s.Chat(tn.Result(call, "mine")).OK()
	s.Say("thanks")

	log := export(s)
	requireSame(t, s, rerun(t, log, finder{}, 0))
	assert.Equal(t, 7, rerun(t, log, legacy.Engine{}, 0).Steps)

	var story strings.Builder
	_, err := replay.Walk(strings.NewReader(string(log)), "", func(m replay.Moment) error {
		story.WriteString(replay.Describe(m.Event))
		return nil
	})
	assert.NoError(t, err)
	assert.Equal(t, 3, strings.Count(story.String(), `hidden from the client, the engine's find gave "a needle"`))
}

// toolCounter counts the steps at which the client has a tool.
type toolCounter struct {
	finder
	steps *atomic.Int32
}

func (c toolCounter) Assemble(_ context.Context, p engine.AssembleParams) (engine.AssembleResult, error) {
	if len(p.AvailableTools) > 0 {
		c.steps.Add(1)
	}
	return engine.AssembleResult{Messages: p.Messages}, nil
}

func TestAnImportedAgentIsRerunWithItsTools(t *testing.T) {
	t.Parallel()
	_, s := start(t, 8000, tn.Options{})
	s.Do(http.MethodPost, s.Path("/import"), `[{"role":"user","content":"go"},
{"role":"assistant","tool_calls":[{"id":"c","type":"function","function":{"name":"read","arguments":"{}"}}]},
{"role":"tool","tool_call_id":"c","content":"a file"},{"role":"assistant","content":"done"}]`).OK()
	log, counter := export(s), toolCounter{steps: new(atomic.Int32)}
	assert.Equal(t, 2, rerun(t, log, counter, 0).Steps)
	assert.EqualValues(t, 2, counter.steps.Load())
	assert.Zero(t, rerun(t, log, legacy.Engine{}, 0).Different)
}
