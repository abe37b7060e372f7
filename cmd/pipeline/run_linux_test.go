package main

import (
	"fmt"
	"net/http"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func openTerminal(t *testing.T) (keyboard, terminal *os.File) {
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR, 0)
	require.NoError(t, err)
	t.Cleanup(func() { keyboard.Close() })
	require.NoError(t, unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(keyboard.Fd()), unix.TIOCGPTN)
	require.NoError(t, err)
	terminal, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|syscall.O_NOCTTY, 0)
	require.NoError(t, err)
	t.Cleanup(func() { terminal.Close() })
	return keyboard, terminal
}

func TestCtrlCReachesTheCommandOnceAndTheGatewayNever(t *testing.T) {
	t.Parallel()
	const script = `n=0; trap 'n=$((n+1)); echo caught' INT; test -t 0 && echo ready; until read line; do :; done; exit $n`
	keyboard, terminal := openTerminal(t)
	cmd := newRuns(t).command(nil, "sh", "-c", script)
	cmd.Stdin, cmd.SysProcAttr.Setctty = terminal, true
	p := start(t, cmd)
	p.URL = p.await(`(?s)inspector is at (\S+)/,.*ready\n`, 1)[1]
	for n := 1; n <= 2; n++ {
		fmt.Fprint(keyboard, "\x03")
		p.await("caught\n", n)
		time.Sleep(100 * time.Millisecond) // for a copy of the signal, if one were on its way
	}
	p.Do(http.MethodGet, "/readyz", nil).OK()
	fmt.Fprintln(keyboard, "done")
	<-p.exited
	assert.Equal(t, 2, p.cmd.ProcessState.ExitCode())
}

// gatewayOf returns the gateway that a run has started.
func gatewayOf(t *testing.T, r *running) procfs.Proc {
	processes, err := procfs.AllProcs()
	require.NoError(t, err)
	for _, process := range processes {
		stat, _ := process.Stat() // others come and go
		if stat.PPID == r.cmd.Process.Pid && stat.Session == stat.PID {
			return process
		}
	}
	require.FailNow(t, "the run has started no gateway")
	return procfs.Proc{}
}

func TestARunReplacesAGatewayThatWasKilled(t *testing.T) {
	t.Parallel()
	all := newRuns(t)
	upstream, _ := provider(t, "sk-upstream")
	first := all.start([]string{"PIPELINE_UPSTREAM_KEY=sk-upstream"}, "--upstream", upstream.URL)
	second := all.start(nil)
	gateway := gatewayOf(t, first)
	args, _ := gateway.CmdLine()
	env, _ := gateway.Environ()
	assert.Contains(t, args, serveRunsVerb)
	assert.NotContains(t, fmt.Sprint(args, env), "sk-upstream")

	require.NoError(t, syscall.Kill(gateway.PID, syscall.SIGKILL))
	for _, r := range []*running{first, second} {
		r.Eventually("the run is open again", func() bool { return r.ask("Again", "").Status == http.StatusOK })
	}
	assert.NotEmpty(t, upstream.Calls())
}
