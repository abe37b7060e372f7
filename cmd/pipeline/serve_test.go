package main

import (
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

func TestTheGreetingsCurlLineWorks(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("curl"); err != nil {
		t.Skip("curl is not installed")
	}
	p := startServe(t)
	reply, err := exec.Command("sh", "-c", regexp.MustCompile(`curl .*`).FindString(p.output.String())+" --noproxy '*'").Output()
	require.NoError(t, err)
	assert.Contains(t, string(reply), "offline model")
	assert.Len(t, p.Session("demo").Messages(), 2)
}

func TestAStartThatFailsSaysWhyInOneLine(t *testing.T) {
	t.Parallel()
	data := t.TempDir()
	taken := strings.TrimPrefix(startServe(t, "--data", data).URL, "http://")
	config := filepath.Join(t.TempDir(), "pipeline.yaml")
	require.NoError(t, os.WriteFile(config, []byte("sync: always\ncontext-widow: 9000\n"), 0o600))

	for flag, want := range map[string]string{
		"--listen=" + taken:       "address already in use.*--listen",
		"--bus-listen=" + taken:   "address already in use.*--bus-listen",
		"--data=" + data:          "is locked by another pipeline",
		"--data=" + config:        "cannot be written",
		"--config=" + config:      `line 2: unknown key "context-widow"`,
		"--config=missing.yaml":   "missing.yaml: no such file",
		"--listen=0.0.0.0:0":      "a token is needed",
		"--bus-listen=:0":         "a token is needed",
		"--upstream=localhost":    "must be a valid http",
		"--context-window=plenty": "context-window.*whole number",
	} {
		stdout, stderr, code := run(t, "", "serve", flag)
		assert.Regexp(t, "^pipeline: .*"+want+".*\n$", stdout+stderr, flag)
		assert.Equal(t, 1, code, flag)
	}
}

func TestAnUnreachableUpstreamIsReportedAndSurvived(t *testing.T) {
	t.Parallel()
	closed, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer closed.Close()
	// The local end of a connection is a port that nothing can start to listen on.
	conn, err := net.Dial("tcp", closed.Addr().String())
	require.NoError(t, err)
	defer conn.Close()

	p := startServe(t, "--upstream", "http://"+conn.LocalAddr().String()+"/v1")
	p.Eventually("it warns", func() bool { return strings.Contains(p.output.String(), "cannot reach the upstream") })
	p.Session("a").Chat(tn.User("hi")).Refused(http.StatusBadGateway, conn.LocalAddr().String())
	assert.Empty(t, p.Session("a").Messages())
}

func TestAStopLetsTheRunningTurnFinish(t *testing.T) {
	t.Parallel()
	asked, release := make(chan struct{}), make(chan struct{})
	model := testmodel.Start(t, testmodel.Config{Respond: func(c *testmodel.Call) testmodel.Response {
		close(asked)
		select {
		case <-release:
		case <-c.Context.Done():
		}
		return testmodel.Response{Text: "done"}
	}})
	data := t.TempDir()
	p := startServe(t, "--data", data, "--upstream", model.URL)
	reply := make(chan tn.Response)
	go func() { reply <- p.Session("a").Chat(tn.User("hi")) }()
	<-asked
	require.NoError(t, p.cmd.Process.Signal(syscall.SIGTERM))
	p.Eventually("it stops listening", func() bool { return p.Do(http.MethodGet, "/healthz", nil).Err != nil })
	close(release)
	assert.Equal(t, "done", (<-reply).OK().Text())
	<-p.exited
	assert.Zero(t, p.cmd.ProcessState.ExitCode())
	assert.Equal(t, []string{"hi", "done"}, startServe(t, "--data", data).Session("a").Texts())
}
