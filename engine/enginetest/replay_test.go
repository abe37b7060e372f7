package enginetest

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
	"github.com/turnpipe/turnpipe/legacy"
)

// latest shows the last few entries, whatever the budget.
type latest struct {
	legacy.Engine
	entries int
}

func (latest) Info() engine.Info {
	return engine.Info{ID: "latest", Name: "Latest", OwnsCompaction: true, TranscriptSemantics: engine.DurableTurns()}
}

func (latest) CommitTurn(context.Context, engine.CommitTurnParams) (engine.CommitTurnResult, error) {
	return engine.CommitTurnResult{Status: engine.Committed}, nil
}

func (l latest) Assemble(_ context.Context, p engine.AssembleParams) (engine.AssembleResult, error) {
	return engine.AssembleResult{Messages: p.Messages[max(0, len(p.Messages)-l.entries):]}, nil
}

func exported(t *testing.T, s tn.Session) string {
	path := filepath.Join(t.TempDir(), "log.jsonl")
	require.NoError(t, os.WriteFile(path, []byte(s.Do(http.MethodGet, s.Path("/export"), nil).OK().Body), 0o600))
	return path
}

func TestReplay(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{Engines: []engine.Engine{latest{entries: 4}}, Flags: []string{"--engine=latest"}})
	s := g.Session("s")
	for _, word := range []string{"one ", "two ", "three ", "four "} {
		s.Say(strings.Repeat(word, 300))
	}
	path, ctx := exported(t, s), t.Context()

	Replay(t, path, func(*testing.T) engine.Engine { return latest{entries: 4} }, ReplayConfig{})
	assert.Regexp(t, `^2 of 4 prompts differ from the log:\nturn 3 step 1: .*\n  missing +\w{26} user "one one`,
		ReplayConfig{}.check(ctx, path, latest{entries: 2}))
	assert.Regexp(t, `\n  extra +\w{26} user "one one`, ReplayConfig{}.check(ctx, path, latest{entries: 6}))

	golden := ReplayConfig{ContextWindow: 1000, Golden: filepath.Join(t.TempDir(), "new", "golden.txt")}
	assert.ErrorContains(t, golden.check(ctx, path, latest{entries: 6}), "over their budget")
	assert.ErrorContains(t, golden.check(ctx, path, latest{entries: 2}), "has been written")
	assert.NoError(t, golden.check(ctx, path, latest{entries: 2}))
	assert.ErrorContains(t, golden.check(ctx, path, latest{entries: 0}), "and the engine now gives\nturn 2 step 1: differs")

	hosted := g.Session("hosted")
	hosted.Commit("k", tn.User("hello"), tn.Assistant("hi")).OK()
	assert.ErrorContains(t, ReplayConfig{}.check(ctx, exported(t, hosted), latest{}), "no recorded prompt to compare with")
}
