package servers

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

// window is Ollama's default on a machine with no graphics card. llama.cpp is given the same.
const window = 4096

// server is a real one, which serves the model "tiny".
type server struct {
	tn.Client
	log *tn.Buffer
}

// program returns the path in a variable, and skips the test without one.
func program(t *testing.T, variable string) string {
	path := os.Getenv(variable)
	if path == "" {
		t.Skip("scripts/servers-e2e runs this")
	}
	interfaces, err := net.Interfaces()
	require.NoError(t, err)
	for _, i := range interfaces {
		require.True(t, i.Flags&net.FlagLoopback != 0 || i.Flags&net.FlagUp == 0, "the servers run only where there is no network but loopback")
	}
	return path
}

func freeAddress(t *testing.T) string {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	return listener.Addr().String()
}

// serve runs a server until the test ends, and returns once it lists its models.
func serve(t *testing.T, address string, env []string, path string, args ...string) *server {
	s := &server{Client: tn.Client{T: t, URL: "http://" + address}, log: &tn.Buffer{}}
	cmd := exec.CommandContext(t.Context(), path, args...)
	cmd.Env, cmd.Stdout, cmd.Stderr = env, s.log, s.log
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) } // so that Ollama stops its runner
	cmd.WaitDelay = 10 * time.Second
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Wait() // it ends by the signal
		if log := s.log.String(); t.Failed() {
			t.Logf("the end of the server's log:\n%s", log[max(0, len(log)-4000):])
		}
	})
	s.Eventually("the server is ready", func() bool { return s.Do(http.MethodGet, "/v1/models", nil).Status == http.StatusOK })
	return s
}

const modelfile = `FROM %s
PARAMETER num_thread 1
TEMPLATE """{{ range .Messages }}<|im_start|>{{ .Role }}
{{ .Content }}<|im_end|>
{{ end }}<|im_start|>assistant
"""
`

// startOllama leaves the model unloaded.
func startOllama(t *testing.T) *server {
	path, home, address := program(t, "TURNPIPE_OLLAMA"), t.TempDir(), freeAddress(t)
	env := []string{"HOME=" + home, "OLLAMA_HOST=" + address, "OLLAMA_NO_CLOUD=1", "DO_NOT_TRACK=1"}
	s := serve(t, address, env, path, "serve")
	file := filepath.Join(home, "Modelfile")
	require.NoError(t, os.WriteFile(file, fmt.Appendf(nil, modelfile, writeModel(t)), 0o600))
	create := exec.CommandContext(t.Context(), path, "create", "tiny", "-f", file)
	create.Env = env
	output, err := create.CombinedOutput()
	require.NoError(t, err, "%s", output)
	t.Log("Ollama", s.Do(http.MethodGet, "/api/version", nil).OK().Get("version"))
	return s
}

// startLlamaCpp leaves the slots at their default, which is four that share one cache.
func startLlamaCpp(t *testing.T) *server {
	path, address := program(t, "TURNPIPE_LLAMA_SERVER"), freeAddress(t)
	host, port, err := net.SplitHostPort(address)
	require.NoError(t, err)
	s := serve(t, address, []string{"HOME=" + t.TempDir()}, path,
		"--model", writeModel(t), "--host", host, "--port", port, "--ctx-size", fmt.Sprint(window), "--threads", "1", "--offline", "--no-ui")
	t.Log("llama.cpp", s.Do(http.MethodGet, "/props", nil).OK().Get("build_info"))
	return s
}
