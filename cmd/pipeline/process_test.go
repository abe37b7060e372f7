package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

// asProgram makes the test binary run main, so the tests drive the real program in
// real processes, under the race detector too.
const asProgram = "RUN_AS_PIPELINE"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
		return
	}
	var err error
	if examplesDir, err = os.MkdirTemp("", "examples"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(examplesDir)
	m.Run()
}

func program(t testing.TB, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "PIPELINE_") })
	cmd.Env = append(cmd.Env, asProgram+"=1", "PIPELINE_LISTEN=127.0.0.1:0", "PIPELINE_BUS_LISTEN=127.0.0.1:0",
		"XDG_STATE_HOME="+t.TempDir(), "GORACE=halt_on_error=1 atexit_sleep_ms=0")
	return cmd
}

// process is a running pipeline serve, or a worker, which has no URLs.
type process struct {
	tn.Client
	bus    string
	cmd    *exec.Cmd
	output tn.Buffer
	exited chan struct{}
}

func start(t *testing.T, cmd *exec.Cmd) *process {
	t.Helper()
	p := &process{Client: tn.Client{T: t}, cmd: cmd, exited: make(chan struct{})}
	p.cmd.Stdout, p.cmd.Stderr = &p.output, &p.output
	require.NoError(t, p.cmd.Start())
	go func() {
		_ = p.cmd.Wait()
		close(p.exited)
	}()
	t.Cleanup(func() {
		if p.stop(syscall.SIGKILL); t.Failed() {
			t.Logf("the output of %s:\n%s", filepath.Base(cmd.Path), p.output.String())
		}
	})
	return p
}

func startServe(t *testing.T, flags ...string) *process {
	t.Helper()
	return startServeWith(t, nil, flags...)
}

func startServeWith(t *testing.T, env []string, flags ...string) *process {
	t.Helper()
	cmd := program(t, append([]string{"serve"}, flags...)...)
	cmd.Env = append(cmd.Env, env...)
	p := start(t, cmd)
	urls := p.await(`(?s)listening on (\S+)\n.*?bus +(\S+)\n`, 1)
	p.URL, p.bus = urls[1], urls[2]
	return p
}

// await returns the submatches of the nth match in the output, once it is there.
func (p *process) await(pattern string, n int) []string {
	p.T.Helper()
	var matches [][]string
	re := regexp.MustCompile(pattern)
	p.Eventually("it prints "+pattern, func() bool {
		exited := p.hasExited()
		matches = re.FindAllStringSubmatch(p.output.String(), n)
		require.False(p.T, exited && len(matches) < n, "it exited, and did not print %s", pattern)
		return len(matches) == n
	})
	return matches[n-1]
}

func (p *process) hasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

func (p *process) stop(signal os.Signal) {
	_ = p.cmd.Process.Signal(signal) // it may have exited
	<-p.exited
}

// run runs a verb to its end.
func run(t *testing.T, stdin string, args ...string) (stdout, stderr string, code int) {
	t.Helper()
	return finish(program(t, args...), stdin)
}

func finish(cmd *exec.Cmd, stdin string) (stdout, stderr string, code int) {
	var out, errOut strings.Builder
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &out, &errOut
	_ = cmd.Run()
	return out.String(), errOut.String(), cmd.ProcessState.ExitCode()
}

// verb runs a verb against the gateway.
func (p *process) verb(args ...string) (stdout, stderr string, code int) {
	cmd := program(p.T, append(args, "--server", p.URL)...)
	cmd.Env = append(cmd.Env, "PIPELINE_TOKEN="+p.Token)
	return finish(cmd, "")
}

// ok returns the output of a verb that has to succeed.
func (p *process) ok(args ...string) string {
	p.T.Helper()
	stdout, stderr, code := p.verb(args...)
	require.Zero(p.T, code, stdout+stderr)
	return stdout
}
