package e2e

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/replay"
	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
	"github.com/turnpipe/turnpipe/legacy"
)

const prunedMark = "[This is an excerpt of an old tool result.]"

// wholeContext is an engine whose estimate is that of the history before pruning.
type wholeContext struct {
	legacy.Engine
	authority engine.PromptAuthority
}

func (wholeContext) Info() engine.Info {
	info := legacy.Engine{}.Info()
	info.ID = "whole"
	return info
}

func (e wholeContext) Assemble(ctx context.Context, p engine.AssembleParams) (engine.AssembleResult, error) {
	result, err := e.Engine.Assemble(ctx, p)
	result.PromptAuthority = e.authority
	return result, err
}

func (wholeContext) CommitTurn(context.Context, engine.CommitTurnParams) (engine.CommitTurnResult, error) {
	return engine.CommitTurnResult{Status: engine.Committed}, nil
}

func prunedResults(c testmodel.Call) int { return strings.Count(sentText(c), prunedMark) }

func TestPruningKeepsTheCacheWarm(t *testing.T) {
	t.Parallel()
	g := startWindow(t, 100_000, "--prune-tool-results=100", "--prune-keep-tokens=3000")
	s := g.Session("a")
	for turn := range 30 {
		if turn == 20 {
			g.Restart()
		}
		toolLoop(g, s, "go", 1, 400)
	}

	calls, prompts, breaks := turnCalls(g), s.List(s.Path("/prompts")), 0
	require.Len(t, calls, 60)
	for i, call := range calls {
		assert.EqualValues(t, prunedResults(call), prompts[i].Get("resultsPruned").Int())
		assert.Equal(t, string(call.Body), fetch(g, s.Path("/prompts/"+prompts[i].Get("id").Str)).OK().Body)
		if i > 0 && !bytes.HasPrefix(call.Body, bytes.TrimSuffix(calls[i-1].Body, []byte("]}"))) {
			assert.Greater(t, prunedResults(call), prunedResults(calls[i-1]))
			breaks++
		}
	}
	assert.Equal(t, 3, breaks, "the history passes 6,000, 9,000 and 12,000 tokens")
	last := calls[59]
	assert.InDelta(t, 20, prunedResults(last), 1)
	assert.Contains(t, last.Messages[2].Text, prunedMark+"\n<c0> word")
	assert.NotContains(t, strings.Join(sentTexts(last)[len(last.Messages)-4*7:], ""), prunedMark, "seven turns are about 3,000 tokens")
	assert.Equal(t, padded("<c0>", 400), s.Texts()[2])
	assertNoneRejected(t, g)

	var timeline string
	_, err := replay.Walk(strings.NewReader(fetch(g, s.Path("/export")).OK().Body), "", func(m replay.Moment) error {
		timeline += replay.Describe(m.Event)
		return nil
	})
	require.NoError(t, err)
	assert.Contains(t, timeline, fmt.Sprint(prunedResults(last), " tool results pruned"))
}

func TestPruningSparesPinsSmallResultsAndTheTurn(t *testing.T) {
	t.Parallel()
	g := startWindow(t, 100_000, "--prune-tool-results=100", "--prune-keep-tokens=1")
	s := g.Session("a")
	for _, tokens := range []int{400, 50, 400} {
		toolLoop(g, s, "go", 1, tokens)
	}
	s.Do(http.MethodPut, s.Path("/pins/"+s.List(s.Path("/messages"))[2].Get("id").Str), nil).OK()
	toolLoop(g, s, "go", 3, 400)

	last := lastTurnCall(g)
	assert.Equal(t, 1, prunedResults(last))
	assert.Equal(t, 10, slices.IndexFunc(sentTexts(last), func(text string) bool { return strings.HasPrefix(text, prunedMark) }))
}

func TestPruningPostponesCompactionForAnyEngine(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		engine    string
		authority engine.PromptAuthority
		above     int
	}{
		"off": {engine: "legacy"}, "legacy": {engine: "legacy", above: 100}, "another": {engine: "whole", above: 100},
		"one that is judged before assembly": {"whole", engine.AuthorityPreassembly, 100},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := tn.Start(t, tn.Options{
				Model: testmodel.Config{Window: 8000}, Engines: []engine.Engine{wholeContext{authority: tc.authority}},
				Flags: []string{"--context-window=8000", "--engine", tc.engine, "--prune-keep-tokens=1000", fmt.Sprint("--prune-tool-results=", tc.above)},
			})
			s := g.Session("a")
			for range 10 {
				toolLoop(g, s, "go", 1, 1000)
			}
			assert.Equal(t, tc.above == 0, compactionCount(s) > 0)
			assert.Equal(t, tc.above > 0, prunedResults(lastTurnCall(g)) > 0)
			prompts := s.List(s.Path("/prompts"))
			assert.Equal(t, tc.engine, prompts[len(prompts)-1].Get("engine").Str)
			assert.Zero(t, prompts[len(prompts)-1].Get("tokens.additions").Int(), "an excerpt is still history")
			assertNoneRejected(t, g)
		})
	}
}
