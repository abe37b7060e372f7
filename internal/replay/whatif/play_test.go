package whatif

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/bus"
	"github.com/turnpipe/turnpipe/internal/replay/measure"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/legacy"
)

func round(id, tool, path, result string) []engine.Message {
	call := engine.Block{Type: engine.BlockToolCall, ID: id, Name: tool, Arguments: engine.ObjectOf("path", engine.JSONString(path))}
	return []engine.Message{
		{Role: engine.RoleAssistant, Content: []engine.Block{call}},
		{Role: engine.RoleToolResult, ToolCallID: id, ToolName: tool, Content: []engine.Block{engine.Text(result)}},
	}
}

// chores has eight turns of three steps. Each reads a file that only the first result has named.
func chores() (messages []engine.Message) {
	for i := range 8 {
		result := strings.Repeat("lorem ipsum ", 300)
		if i == 0 {
			result += "f1.go f2.go f3.go f4.go f5.go f6.go f7.go" + strings.Repeat(" lorem ipsum", 300)
		}
		messages = append(messages, engine.NewMessage(engine.RoleUser, fmt.Sprintf("Do chore %d.", i)))
		messages = append(messages, round(fmt.Sprint("a", i), "read", fmt.Sprintf("f%d.go", i), result)...)
		messages = append(messages, round(fmt.Sprint("b", i), "list", ".", "nothing")...)
		messages = append(messages, engine.NewMessage(engine.RoleAssistant, "Done."))
	}
	return messages
}

func playChores(t *testing.T, e engine.Engine, window int, oneTurn bool, mode turn.HistoryMode) (measure.Score, error) {
	script, err := NewScript(chores(), oneTurn)
	require.NoError(t, err)
	limits := turn.DefaultLimits
	limits.Window = window
	return script.play(t.Context(), bus.Direct(e), limits, mode)
}

func TestAWindowThatHoldsEverythingScoresAsSendingEverything(t *testing.T) {
	t.Parallel()
	for oneTurn, steps := range map[bool]int{false: 24, true: 17} {
		s, err := playChores(t, legacy.Engine{}, 100_000, oneTurn, turn.HistoryDelta)
		require.NoError(t, err)
		assert.Equal(t, steps, s.Steps)
		assert.InDelta(t, s.Cost.Whole, s.Cost.Part, 1e-6)
		assert.Equal(t, measure.Share{Part: 7, Whole: 7}, s.Names)
	}
}

func TestASmallWindowLosesTheSameHoweverTheHistoryIsSent(t *testing.T) {
	t.Parallel()
	for _, oneTurn := range []bool{false, true} {
		delta, err := playChores(t, legacy.Engine{}, 4000, oneTurn, turn.HistoryDelta)
		require.NoError(t, err)
		whole, err := playChores(t, legacy.Engine{}, 4000, oneTurn, turn.HistoryFull)
		require.NoError(t, err)
		assert.Equal(t, whole, delta)
		assert.Less(t, delta.Names.Part, delta.Names.Whole)
		assert.Equal(t, !oneTurn, delta.Asides > 0)
	}
}

// blanker empties every result that it is given.
type blanker struct {
	legacy.Engine
	shapes bool
	tools  []engine.Tool
	err    error
}

func (b blanker) Info() engine.Info {
	return engine.Info{ID: "blanker", Name: "Blanker", TranscriptSemantics: engine.DurableTurns(), ShapesOpenTurn: b.shapes, Tools: b.tools}
}

func (b blanker) Assemble(_ context.Context, p engine.AssembleParams) (engine.AssembleResult, error) {
	for i, e := range p.Messages {
		if e.Role == engine.RoleToolResult {
			p.Messages[i].Content = []engine.Block{engine.Text("gone")}
		}
	}
	return engine.AssembleResult{Messages: p.Messages}, b.err
}

func (blanker) CommitTurn(context.Context, engine.CommitTurnParams) (engine.CommitTurnResult, error) {
	return engine.CommitTurnResult{Status: engine.Committed}, nil
}

func (blanker) CallTool(context.Context, engine.CallToolParams) (engine.CallToolResult, error) {
	return engine.TextResult("found"), nil
}

func TestAnEngineIsMeasuredAsItWouldRun(t *testing.T) {
	t.Parallel()
	play := func(b blanker) measure.Score {
		s, err := playChores(t, b, 100_000, true, turn.HistoryDelta)
		require.NoError(t, err)
		return s
	}
	plain, shaping := play(blanker{}), play(blanker{shapes: true})
	assert.Equal(t, measure.Share{Part: 7, Whole: 7}, plain.Names)
	assert.Equal(t, measure.Share{Part: 0, Whole: 7}, shaping.Names)
	assert.Less(t, shaping.Tokens, plain.Tokens/4)

	offering := play(blanker{tools: []engine.Tool{{Name: "find", Description: strings.Repeat("word ", 500)}}})
	assert.InDelta(t, plain.Cost.Whole, offering.Cost.Whole, 1e-6)
	assert.Greater(t, offering.Cost.Part, plain.Cost.Part+500*(1.25+16*0.1))

	_, err := playChores(t, blanker{err: errors.New("out of cheese")}, 100_000, false, turn.HistoryDelta)
	require.ErrorContains(t, err, "out of cheese")
}

func TestAScriptHasNoRoundWithTheRecordedEnginesTools(t *testing.T) {
	t.Parallel()
	ask, alone, beside, own := chores()[:1], round("1", "find", "x", "y"), round("2", "find", "x", "y"), round("3", "read", "x", "y")
	for _, m := range []*engine.Message{&alone[0], &alone[1], &beside[1]} {
		m.Extra = engine.ObjectOf(engine.HiddenMember, "true")
	}
	beside[0].Content = append(beside[0].Content, own[0].Content...)
	got, err := NewScript(slices.Concat(ask, alone, beside, own[1:]), false)
	require.NoError(t, err)
	want, err := NewScript(slices.Concat(ask, own), false)
	require.NoError(t, err)
	assert.Equal(t, want, got)
}
