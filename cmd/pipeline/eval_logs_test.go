package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

const (
	claudeLog = "../../internal/archive/importer/testdata/claude-code.jsonl"
	codexLog  = "../../internal/archive/importer/testdata/codex.jsonl"
)

func TestEvalPutsEnginesSideBySideOnAgentsLogs(t *testing.T) {
	t.Parallel()
	const unused = `{"type":"mode","sessionId":"s"}`
	stdout, stderr, code := run(t, unused, "eval", "-", claudeLog, codexLog, "--json")
	require.Zero(t, code, stderr)
	assert.Contains(t, stderr, "no step to measure")
	assert.JSONEq(t, `[["legacy","recall","legacy","recall"],[4,4,4,4],[8,8],1]`,
		gjson.Get(stdout, "[logs.#.engine,logs.#.steps,totals.#.steps,totals.0.cost.share]").Raw)

	stdout, stderr, code = run(t, "", "eval", claudeLog, "--one-turn", "--engine=legacy")
	require.Zero(t, code, stderr)
	assert.Regexp(t, `claude-code.jsonl +legacy +2 +100.0%`, stdout)

	for input, want := range map[string]string{unused: "no step to measure", "name,age\n": "These can be read: .*Claude Code.*Codex"} {
		_, stderr, code = run(t, input, "eval", "-")
		assert.Regexp(t, want, stderr)
		assert.Equal(t, 1, code)
	}
}

func TestEvalScoresAnExportAsTheLogThatItCameFrom(t *testing.T) {
	t.Parallel()
	p := startServe(t)
	_, stderr, code := run(t, "", "import", codexLog, "--session=s", "--server", p.URL)
	require.Zero(t, code, stderr)
	export, stderr, code := run(t, "", "export", "s", "--server", p.URL)
	require.Zero(t, code, stderr)
	stdout, stderr, code := run(t, export, "eval", "-", codexLog, "--engine=legacy", "--json")
	require.Zero(t, code, stderr)
	const figures = ".[steps,promptTokens,cost,userMessages]"
	assert.JSONEq(t, gjson.Get(stdout, "logs.1"+figures).Raw, gjson.Get(stdout, "logs.0"+figures).Raw)
}

// The measure has been worked out apart from this code, as 37%, 89%, 90% and 50%.
func TestRealDataMeasureOfLegacy(t *testing.T) {
	dir := os.Getenv("TURNPIPE_DATA")
	if dir == "" {
		t.Skip("set TURNPIPE_DATA to the folder of public data")
	}
	stdout, stderr, code := run(t, "", "eval", filepath.Join(dir, "pi", "large-session.jsonl"), "--engine=legacy", "--json")
	require.Zero(t, code, stderr)
	for name, want := range map[string]float64{"cost": 0.37, "names": 0.89, "lines": 0.90, "userMessages": 0.50} {
		assert.InDelta(t, want, gjson.Get(stdout, "totals.0."+name+".share").Float(), 0.05, name)
	}
}

func TestRealDataRecallCostsLittleAndKeepsWhatTheNextStepNeeds(t *testing.T) {
	dir := os.Getenv("TURNPIPE_DATA")
	if dir == "" {
		t.Skip("set TURNPIPE_DATA to the folder of public data")
	}
	for _, mode := range []string{"--one-turn=false", "--one-turn"} {
		stdout, stderr, code := run(t, "", "eval", filepath.Join(dir, "pi", "large-session.jsonl"), "--engine=recall", "--json", mode)
		require.Zero(t, code, stderr)
		score := gjson.Get(stdout, "totals.0")
		assert.Equal(t, "[0,0]", score.Get("[refused,summaryCalls]").Raw, mode)
		assert.LessOrEqual(t, score.Get("cost.share").Float(), 0.45, mode)
		for name, least := range map[string]float64{"names": 0.98, "lines": 0.93, "userMessages": 0.99} {
			assert.GreaterOrEqual(t, score.Get(name+".share").Float(), least, "%s %s", name, mode)
		}
	}
}
