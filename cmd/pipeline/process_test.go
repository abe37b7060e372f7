package main

import (
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	tn "github.com/turnpipe/turnpipe/internal/testnode"
)

// asProgram makes the test binary run main, so the tests drive the real program in
// real processes, under the race detector too.
const asProgram = "RUN_AS_PIPELINE"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

func program(t *testing.T, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "PIPELINE_") })
	cmd.Env = append(cmd.Env, asProgram+"=1", "PIPELINE_LISTEN=127.0.0.1:0", "PIPELINE_BUS_LISTEN=127.0.0.1:0",
		"XDG_STATE_HOME="+t.TempDir(), "GORACE=halt_on_error=1 atexit_sleep_ms=0")
	return cmd
}

// process is a running pipeline serve.
type process struct {
	tn.Client
	cmd    *exec.Cmd
	output tn.Buffer
	exited chan struct{}
}

var listening = regexp.MustCompile(`listening on (\S+)\n`)

func startServe(t *testing.T, flags ...string) *process {
	t.Helper()
	p := &process{Client: tn.Client{T: t}, cmd: program(t, append([]string{"serve"}, flags...)...), exited: make(chan struct{})}
	p.cmd.Stdout, p.cmd.Stderr = &p.output, &p.output
	require.NoError(t, p.cmd.Start())
	go func() {
		_ = p.cmd.Wait()
		close(p.exited)
	}()
	t.Cleanup(func() {
		if p.stop(syscall.SIGKILL); t.Failed() {
			t.Logf("the gateway's output:\n%s", p.output.String())
		}
	})
	p.Eventually("the gateway listens", func() bool {
		select {
		case <-p.exited:
			require.FailNow(t, "the gateway exited")
		default:
		}
		return listening.MatchString(p.output.String())
	})
	p.URL = listening.FindStringSubmatch(p.output.String())[1]
	return p
}

func (p *process) stop(signal os.Signal) {
	_ = p.cmd.Process.Signal(signal) // it may have exited
	<-p.exited
}

// run runs a verb to its end.
func run(t *testing.T, stdin string, args ...string) (stdout, stderr string, code int) {
	t.Helper()
	var out, errOut strings.Builder
	cmd := program(t, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &out, &errOut
	_ = cmd.Run()
	return out.String(), errOut.String(), cmd.ProcessState.ExitCode()
}
