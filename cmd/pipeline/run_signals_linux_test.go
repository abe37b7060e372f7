package main

import (
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestASignalForTheRunOrItsGroupReachesTheCommandOnce(t *testing.T) {
	t.Parallel()
	const script = `trap 'echo caught' INT QUIT TERM HUP CONT; echo ready; until read line; do :; done`
	keyboard, terminal := openTerminal(t)
	cmd := newRuns(t).command(nil, "sh", "-c", script)
	cmd.Stdin, cmd.SysProcAttr.Setctty = terminal, true
	p := start(t, cmd)
	p.await("ready\n", 1)
	sent := 0
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGCONT} {
		for _, target := range []int{-cmd.Process.Pid, cmd.Process.Pid} {
			require.NoError(t, syscall.Kill(target, signal))
			sent++
			p.await("caught\n", sent)
			time.Sleep(100 * time.Millisecond) // for a copy of the signal, if one were on its way
			require.Equal(t, sent, strings.Count(p.output.String(), "caught\n"), "%v to %d", signal, target)
		}
	}
	fmt.Fprintln(keyboard, "done")
	<-p.exited
}

func TestARunStopsAndContinuesWithItsCommand(t *testing.T) {
	t.Parallel()
	for name, stop := range map[string]string{"TSTP": "kill -TSTP $$", "STOP": "kill -STOP $$", "as Ctrl-Z does": "kill -TSTP 0"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			_, terminal := openTerminal(t)
			cmd := newRuns(t).command(nil, "sh", "-c", stop+"; echo continued; sleep 0.2; exit 7")
			var err error
			cmd.Path, err = exec.LookPath("sh")
			require.NoError(t, err)
			cmd.Args = append([]string{"sh", "-mc", `"$@"; echo "stopped $?"; fg >/dev/null; echo "ended $?"`, "sh"}, cmd.Args...)
			cmd.Stdin, cmd.SysProcAttr.Setctty = terminal, true
			start(t, cmd).await(fmt.Sprintf(`(?s)stopped %d\n.*continued\n.*ended 7\n`, 128+int(syscall.SIGTSTP)), 1)
		})
	}
}

func TestARunWithoutATerminalOutlastsAPauseOfItsCommand(t *testing.T) {
	t.Parallel()
	cmd := newRuns(t).command(nil, "sh", "-c", `echo "pid $$"; kill -STOP $$; exit 7`)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // SIGTSTP would not stop a session's leader
	p := start(t, cmd)
	pid, _ := strconv.Atoi(p.await(`pid (\d+)\n`, 1)[1])
	command, err := procfs.NewProc(pid)
	require.NoError(t, err)
	p.Eventually("the command has stopped", func() bool {
		stat, _ := command.Stat()
		return stat.State == "T"
	})
	time.Sleep(4 * stopGrace)
	require.NoError(t, syscall.Kill(pid, syscall.SIGCONT))
	p.Eventually("the run ends", p.hasExited)
	assert.Equal(t, 7, cmd.ProcessState.ExitCode())
}
