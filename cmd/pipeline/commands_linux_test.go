package main

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

func configFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "pipeline.yaml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// windowCommand is the part of a config file that runs the example, as $0 of a script.
func windowCommand(t *testing.T, script string) string {
	return fmt.Sprintf("plugins:\n  window:\n    command: [sh, -c, %q, %q]\n    env: {COLOUR: blue}\n", script, example(t, "window"))
}

const announced = `echo pid=$$; exec "$0"`

// awaitCommand returns the pid that the command printed at its nth start, once it serves.
func (p *process) awaitCommand(n int) int {
	p.T.Helper()
	pid, err := strconv.Atoi(p.await(`pid=(\d+)`, n)[1])
	require.NoError(p.T, err)
	p.await("INFO serving", n)
	return pid
}

// ended counts a zombie in, since nothing may be there to reap an orphan.
func ended(pid int) func() bool {
	return func() bool {
		stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		return err != nil || strings.Contains(string(stat), ") Z ")
	}
}

func TestACommandRunsAsLongAsItIsWanted(t *testing.T) {
	t.Parallel()
	config := configFile(t, "engine: window\n"+windowCommand(t, `echo "has" $(env | grep -o '^PIPELINE_[A-Z_]*') $COLOUR in $PWD.; `+announced))
	p := startServeWith(t, []string{"PIPELINE_TOKEN=sesame", "PIPELINE_UPSTREAM_KEY=sk-secret"}, "--config", config)
	p.Token = "sesame"
	s, pid := p.Session("a"), p.awaitCommand(1)
	assert.Contains(t, p.output.String(), "has PIPELINE_BUS_URL blue in "+filepath.Dir(config)+".")
	assertServedBy(t, "window", s.Say("one"))
	assert.Equal(t, "command", p.plugin("window").Get("source").Str)

	p.ok("plugins", "disable", "window")
	p.Eventually("disabling stops it", ended(pid))
	p.ok("plugins", "enable", "window")
	require.NoError(t, syscall.Kill(p.awaitCommand(2), syscall.SIGKILL))
	pid = p.awaitCommand(3)
	assertServedBy(t, "window", s.Say("two"))

	p.stop(syscall.SIGTERM)
	assert.Zero(t, p.cmd.ProcessState.ExitCode())
	assert.True(t, ended(pid)(), "the gateway waits for it")
	assert.Equal(t, 1, strings.Count(p.output.String(), "started again"))
}

func TestACommandEndsWithAGatewayThatIsKilled(t *testing.T) {
	t.Parallel()
	p := startServe(t, "--config", configFile(t, windowCommand(t, announced)))
	pid := p.awaitCommand(1)
	p.stop(syscall.SIGKILL)
	p.Eventually("the command ends", ended(pid))
}

func TestWhatACommandLeavesBehindDoesNotDelayItsRestart(t *testing.T) {
	t.Parallel()
	p := startServe(t, "--config", configFile(t, windowCommand(t, `sleep 20 & echo child=$!; `+announced)))
	defer p.stop(syscall.SIGTERM)
	require.NoError(t, syscall.Kill(p.awaitCommand(1), syscall.SIGKILL))
	killed := time.Now()
	p.awaitCommand(2)
	assert.Less(t, time.Since(killed), 15*time.Second)
	child, err := strconv.Atoi(p.await(`child=(\d+)`, 1)[1])
	require.NoError(t, err)
	p.Eventually("its child ends", ended(child))
}

func TestAStopWaitsForAWrappersChildAndKillsWhatIgnoresIt(t *testing.T) {
	t.Parallel()
	p := startServe(t, "--shutdown-timeout=1s", "--config", configFile(t, `
plugins:
  wrapped:
    command: [sh, -c, '(trap "sleep 0.1; echo drained; exit" TERM; sleep 20 & echo ready; wait) & wait']
  deaf:
    command: [sh, -c, 'trap "" TERM; echo pid=$$; exec sleep 20']
`))
	p.await("line=ready", 1)
	pid, err := strconv.Atoi(p.await(`pid=(\d+)`, 1)[1])
	require.NoError(t, err)
	require.NoError(t, p.cmd.Process.Signal(syscall.SIGTERM))
	p.Eventually("the gateway exits", p.hasExited)
	assert.Contains(t, p.output.String(), "line=drained")
	assert.True(t, ended(pid)())
}

func TestQ1_ACommandThatCannotStartIsLoggedAndLegacyAnswers(t *testing.T) {
	t.Parallel()
	p := startServe(t, "--config", configFile(t, `
engine: absent
plugins:
  absent: {command: ./absent}
  astray: {command: sh, dir: nowhere}
  failing: {command: [sh, -c, 'printf "no licence" >&2; exit 3']}
`))
	p.await(`ERROR .*plugin=absent .*absent: no such file`, 2)
	p.await(`ERROR .*plugin=astray .*nowhere: no such file`, 1)
	p.await(`(?s)plugin=failing line="no licence".*plugin=failing error="exit status 3"`, 1)
	assertDegraded(t, "absent is quarantined", p.Session("a").Say("hi"))
}

func TestS5_SIGHUPAppliesAReplacedFileAndNeverWritesIt(t *testing.T) {
	t.Parallel()
	config := configFile(t, "")
	p := startServe(t, "--config", config)
	written, err := os.Stat(config)
	require.NoError(t, err)
	assertUntouched := func() {
		now, err := os.Stat(config)
		require.NoError(t, err)
		assert.True(t, os.SameFile(written, now) && written.ModTime().Equal(now.ModTime()) && written.Size() == now.Size())
	}
	reloads := 0
	reload := func(text string) {
		assertUntouched()
		require.NoError(t, os.Rename(configFile(t, text), config))
		written, err = os.Stat(config)
		require.NoError(t, err)
		require.NoError(t, p.cmd.Process.Signal(syscall.SIGHUP))
		reloads++
		p.await("reloaded", reloads)
	}
	s, two := p.Session("a"), []any{tn.User("one"), tn.User("two")}
	small := p.Session("b").With("model", "small")
	small.Chat(tn.System(longText), tn.User("hi")).OK()
	squatter := startWorker(t, "window", p.bus)

	release := "engine: window\nmax-messages: 2\nmodels: {small: {context-window: 512}}\n" + windowCommand(t, announced)
	assertApplied := func() {
		assertServedBy(t, "window", s.Say("hi"))
		s.Chat(append(two, tn.User("three"))...).Refused(http.StatusBadRequest, "max-messages")
		small.Chat(tn.System(longText), tn.User("again")).Refused(http.StatusBadRequest, "512")
	}
	reload(release)
	pid := p.awaitCommand(1)
	assertRefused(t, noCredentials, squatter)
	assertApplied()

	reload("engine: legacy\nmax-messages: 9\nplugins: [window]\n")
	p.await("ERROR .*not reloaded.*line 3: plugins must be a mapping", 1)
	assertApplied()
	assert.NotContains(t, p.output.String(), "only at a restart")

	p.ok("engines", "select", "legacy")
	reload(release + "sync: periodic\n")
	p.await("only at a restart.* settings=sync\n", 1)
	assertServedBy(t, "legacy", s.Say("an unchanged slot does not undo a selection"))
	assert.False(t, ended(pid)(), "an unchanged command runs on")

	reload(strings.Replace(release, "blue", "green", 1))
	changed := p.awaitCommand(2)
	assert.True(t, ended(pid)())
	reload("")
	p.Eventually("the command that left the file ends", ended(changed))
	s.Chat(append(two, tn.User("three"))...).OK()
	p.stop(syscall.SIGTERM)
	assertUntouched()
}
