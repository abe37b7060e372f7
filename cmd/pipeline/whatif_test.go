package main

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"

	"github.com/turnpipe/turnpipe/internal/bus"
	"github.com/turnpipe/turnpipe/internal/replay/whatif"
	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
	"github.com/turnpipe/turnpipe/legacy"
)

func TestWhatIf(t *testing.T) {
	t.Parallel()
	model := testmodel.Start(t, testmodel.Config{Key: "secret"})
	p := startServeWith(t, []string{"PIPELINE_UPSTREAM_KEY=secret"}, "--upstream", model.URL)
	for i := range 6 {
		p.Session("s").Say(fmt.Sprint("page ", i, strings.Repeat(" word", 400)))
	}
	path := filepath.Join(t.TempDir(), "log.jsonl")
	require.NoError(t, os.WriteFile(path, []byte(p.ok("export", "s")), 0o600))
	p.stop(os.Interrupt)

	// whatIf offers a model in the variables, and requires that nothing is left on disk.
	whatIf := func(t *testing.T, args ...string) (stdout, stderr string, code int) {
		cmd, temp := program(t, append([]string{"replay", path}, args...)...), t.TempDir()
		cmd.Env = append(cmd.Env, "TMPDIR="+temp, "XDG_STATE_HOME="+temp, "PIPELINE_UPSTREAM="+model.URL, "PIPELINE_UPSTREAM_KEY=secret")
		stdout, stderr, code = finish(cmd, "")
		left, err := os.ReadDir(temp)
		require.NoError(t, err)
		require.Empty(t, left)
		return stdout, stderr, code
	}

	t.Run("calls a model only when asked", func(t *testing.T) {
		t.Parallel()
		stdout, stderr, code := whatIf(t, "--context-window=2000")
		require.Zero(t, code, stderr)
		assert.Contains(t, stdout, "no recorded summary fits")
		assert.Len(t, model.Calls(), 6)

		stdout, stderr, code = whatIf(t, "--context-window=2000", "--json", "--upstream", model.URL)
		require.Zero(t, code, stderr)
		calls := int(gjson.Get(stdout, "totals.modelCalls").Int())
		assert.Positive(t, calls)
		assert.Len(t, model.Calls(), 6+calls)
		assert.Empty(t, model.Rejected())
	})

	t.Run("runs an author's command", func(t *testing.T) {
		t.Parallel()
		stdout, stderr, code := whatIf(t, "--engine=window", "--context-window=2000", "--", example(t, "window"))
		require.Zero(t, code, stderr)
		assert.Regexp(t, `turn 4 step 1: differs.*\n  missing +\w{26} user "page 0 word`, stdout)
		assert.Contains(t, stdout, "3 of 6 steps differ")
	})

	t.Run("gives a summary first, and any prompt whole", func(t *testing.T) {
		t.Parallel()
		stdout, stderr, _ := whatIf(t, "--context-window=2000", "--from=6")
		assert.Regexp(t, `(?s)^Rerun.*\n\n3 of 6 steps differ.*\nCost 100.0% -> .*\nturn 6 step 1: differs.*--prompt 6.1`, stdout, stderr)
		assert.NotContains(t, stdout, "turn 5")
		stdout, stderr, _ = whatIf(t, "--context-window=2000", "--prompt=6.1")
		assert.Contains(t, gjson.Get(stdout, "messages.0.content").Str, "Placeholder", stderr)
		stdout, _, code := whatIf(t, "--context-window=2000", "--find=page 1 word")
		assert.Regexp(t, `^The model would not have seen it .*\nIt left the prompt at .*replaced by a summary`, stdout)
		assert.Equal(t, 1, code)
	})

	t.Run("puts any limit in the recorded one's place", func(t *testing.T) {
		t.Parallel()
		stdout, stderr, _ := whatIf(t, "--max-input-tokens=1500")
		assert.Regexp(t, `[1-6] of 6 steps differ`, stdout, stderr)
	})

	t.Run("waits for an author's worker", func(t *testing.T) {
		t.Parallel()
		replay := start(t, program(t, "replay", path, "--engine=window"))
		startExample(t, "window", replay.await(`PIPELINE_BUS_URL=(\S+)\n`, 1)[1])
		replay.await("0 of 6 steps differ", 1)
		<-replay.exited
		assert.Zero(t, replay.cmd.ProcessState.ExitCode())
	})

	t.Run("says what is wrong", func(t *testing.T) {
		t.Parallel()
		for problem, args := range map[string][]string{
			"its command ended: exec:": {"--engine=window", "--", "no-such-program; true"},
			"legacy is built in":       {"--", "true"},
			"--engine: ":               {"--engine=a.b"},
			"context-window":           {"--context-window=1"},
			"no event with the id":     {"--engine=legacy", "--until=x"},
			"would have been refused":  {"--max-prompt-bytes=64"},
		} {
			_, stderr, code := whatIf(t, args...)
			assert.Equal(t, 1, code)
			assert.Contains(t, stderr, problem)
		}
	})
}

func TestWhatIfAfterAnImportListsTheRecordedTurns(t *testing.T) {
	t.Parallel()
	p := startServe(t, "--shadow-engine=legacy")
	s := p.Session("s")
	for i := range 40 {
		s.Commit(fmt.Sprint(i), tn.User(strings.Repeat("word ", 100)), tn.Assistant("Noted")).OK()
	}
	for range 12 {
		s.Say("next")
	}
	stdout, stderr, _ := run(t, p.ok("export", "s"), "replay", "-", "--context-window=2000")
	assert.Regexp(t, `(?s)The turns before 41 .*\nturn 41 step 1.*2 more steps differ: --from 51.1`, stdout, stderr)
	assert.Less(t, strings.Count(stdout, "\n"), 100)
	p.Eventually("the shadow to catch up", func() bool {
		return regexp.MustCompile(`serving +12 .*\nlegacy \(shadow\) +12 `).MatchString(p.ok("engines", "shadow"))
	})
}

func TestRealDataTauBenchRerunsWithNoDifference(t *testing.T) {
	runs := tauRuns(t)
	var script sync.Map
	p := startServe(t, "--upstream", tauModel(t, &script).URL, fmt.Sprint("--context-window=", tauWindow))
	var drivers errgroup.Group
	drivers.SetLimit(8)
	for i, run := range runs {
		drivers.Go(func() error { return driveTau(t, p.URL, fmt.Sprint("run-", i), run, &script, true, false) })
	}
	require.NoError(t, drivers.Wait())
	steps, compactions := 0, int64(0)
	for i := range runs {
		s := p.Session(fmt.Sprint("run-", i))
		recording, err := whatif.Load(strings.NewReader(s.Do(http.MethodGet, s.Path("/export"), nil).OK().Body), "")
		require.NoError(t, err)
		hashes := map[string]string{}
		for _, e := range s.Events("prompt.planned") {
			hashes[e.Get("id").Str] = e.Get("data.hash").Str
		}
		options := whatif.Options{Engine: bus.Direct(legacy.Engine{})}
		totals, err := recording.Rerun(t.Context(), options, func(row whatif.Row) error {
			require.Equal(t, hashes[row.Prompt], row.Hash, "%s: %s", s.Key, row)
			return nil
		})
		require.NoError(t, err)
		steps, compactions = steps+totals.Steps, compactions+s.State().Get("compactions").Int()
	}
	assert.Positive(t, compactions)
	t.Logf("%d runs, %d steps, %d compactions", len(runs), steps, compactions)
}
