//go:build unix

package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/internal/node"
	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

// standIn prints the base URLs that it is given, for the test to call, and lasts until its input ends.
var standIn = []string{"--", "sh", "-c", `echo "bases $OPENAI_BASE_URL $ANTHROPIC_BASE_URL"; read line; true`}

// runs starts runs that share a data folder.
type runs struct {
	t    *testing.T
	data string
	// spare is the provider of a run that is given none, so that no test has a real one.
	spare *testmodel.Model
}

func newRuns(t *testing.T) runs {
	r := runs{t, t.TempDir(), testmodel.Start(t, testmodel.Config{})}
	t.Cleanup(r.awaitNoGateway)
	return r
}

func (r runs) awaitNoGateway() {
	require.Eventually(r.t, func() bool {
		_, taken, err := node.Locate(r.data)
		return err == nil && !taken
	}, gatewayWait, retryPause, "the gateway stops")
}

func (r runs) command(env []string, args ...string) *exec.Cmd {
	cmd := program(r.t, append([]string{"run", "--data", r.data}, args...)...)
	cmd.Env = append(cmd.Env, "OPENAI_BASE_URL="+r.spare.URL, "ANTHROPIC_BASE_URL="+r.spare.URL)
	cmd.Env = append(cmd.Env, env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // apart from the terminal of whoever runs the tests
	return cmd
}

// running is a run of [standIn]. Its own client reaches the gateway's API.
type running struct {
	*process
	openAI, anthropic tn.Client
	input             io.Closer
}

func (r runs) begin(env []string, flags ...string) *running {
	return r.beginCommand(r.command(env, append(flags, standIn...)...))
}

func (r runs) beginCommand(cmd *exec.Cmd) *running {
	input, err := cmd.StdinPipe()
	require.NoError(r.t, err)
	p := start(r.t, cmd)
	r.t.Cleanup(func() { input.Close() }) // or the command might outlive its run, and hold its output open
	return &running{process: p, input: input}
}

func (r runs) start(env []string, flags ...string) *running { return r.begin(env, flags...).ready() }

func (r *running) ready() *running {
	urls := r.await(`(?s)inspector is at (\S+)/,.*bases (\S+) (\S+)\n`, 1)
	r.URL, r.openAI, r.anthropic = urls[1], tn.Client{T: r.T, URL: urls[2]}, tn.Client{T: r.T, URL: urls[3]}
	return r
}

func (r *running) end() {
	r.input.Close()
	<-r.exited
}

func (r *running) ask(text, key string) tn.Response {
	body := tn.Object{"model": "test", "messages": []any{tn.User(text)}}
	return r.openAI.Do(http.MethodPost, "/chat/completions", body, "Authorization", "Bearer "+key)
}

func provider(t *testing.T, key string) (*testmodel.Model, []string) {
	model := testmodel.Start(t, testmodel.Config{Key: key})
	return model, []string{"OPENAI_BASE_URL=" + model.URL}
}

func TestARunReachesItsProvidersWithItsOwnKeysAndStoresNone(t *testing.T) {
	t.Parallel()
	const key = "sk-planted-by-the-client"
	all := newRuns(t)
	chat, env := provider(t, key)
	messages := testmodel.Start(t, testmodel.Config{API: "anthropic", Key: key})
	r := all.start(append(env, "ANTHROPIC_BASE_URL="+strings.TrimSuffix(messages.URL, "/v1"), "OPENAI_API_KEY="+key), "--log-level=debug")

	session := r.ask("Hello", key).OK().Header.Get("X-Session-Key")
	assert.Contains(t, session, "auto")
	r.ask("Hello", "sk-another").Refused(http.StatusUnauthorized)
	body := tn.Object{"model": "test", "max_tokens": 100, "messages": []any{tn.User("Good day")}}
	r.anthropic.Do(http.MethodPost, "/v1/messages", body, "X-Api-Key", key, "Anthropic-Version", "2023-06-01").OK()
	assert.Equal(t, "Hello", chat.Calls()[0].LastText())
	assert.Equal(t, "Good day", messages.Calls()[0].LastText())
	assert.GreaterOrEqual(t, len(r.List("/api/v1/sessions")), 2)

	r.end()
	assert.Contains(t, r.output.String(), "the gateway has stopped: `pipeline serve --data "+all.data)
	_, taken, err := node.Locate(all.data)
	require.NoError(t, err)
	assert.False(t, taken, "the folder is free once the last run has returned")
	assert.False(t, folderHolds(t, all.data, key))
}

func TestRunsShareAGatewayAndOutliveEachOther(t *testing.T) {
	t.Parallel()
	all := newRuns(t)
	own, env := provider(t, "sk-own")
	upstream := testmodel.Start(t, testmodel.Config{API: "anthropic", Key: "sk-upstream"})
	first := all.start([]string{"PIPELINE_UPSTREAM_KEY=sk-upstream"}, "--upstream", upstream.URL, "--upstream-api=anthropic", "--model=local")
	second, third := all.begin(env), all.begin(nil)
	assert.Equal(t, first.URL, second.ready().URL)
	assert.Equal(t, first.URL, third.ready().URL)

	first.ask("To the upstream", "sk-of-the-client").OK()
	assert.Equal(t, "local", upstream.Calls()[0].Model)
	assert.NotContains(t, fmt.Sprint(upstream.Calls()[0].Header), "sk-of-the-client")

	require.NoError(t, syscall.Kill(-first.cmd.Process.Pid, syscall.SIGINT)) // as its terminal would
	<-first.exited
	require.NoError(t, third.cmd.Process.Kill())
	third.end()
	for _, ended := range []*running{first, third} {
		second.Eventually("the base URL is withdrawn", func() bool { return ended.ask("Late", "").Status == http.StatusServiceUnavailable })
	}
	second.ask("To my own", "sk-own").OK()
	assert.Len(t, own.Calls(), 1)
	assert.Len(t, upstream.Calls(), 1)

	require.NoError(t, second.cmd.Process.Kill())
	second.end()
	all.awaitNoGateway()
}

func TestRunsThatStartAndEndAtOnceAllGetAGateway(t *testing.T) {
	t.Parallel()
	all := newRuns(t)
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			for range 3 {
				stdout, stderr, code := finish(all.command(nil, "echo", "ran"), "")
				assert.Equal(t, "ran\n", stdout, stderr)
				assert.Zero(t, code)
			}
		})
	}
	group.Wait()
}

func TestARunUsesTheOperatorsGatewayAndNoneOfItsKeys(t *testing.T) {
	t.Parallel()
	all := newRuns(t)
	operators := testmodel.Start(t, testmodel.Config{Key: "sk-operator"})
	secrets := []string{"PIPELINE_TOKEN=admin-token", "PIPELINE_UPSTREAM_KEY=sk-operator"}
	p := startServeWith(t, secrets, "--data", all.data, "--upstream", operators.URL, "--context-window=1000")
	_, stderr, code := finish(all.command(nil, "true"), "")
	assert.Contains(t, stderr, "set PIPELINE_TOKEN")
	assert.Equal(t, 1, code)

	r := all.start(secrets[:1], "--tenant=acme")
	assert.Equal(t, p.URL, r.URL)
	long := strings.Repeat("A window of another model does not apply. ", 300)
	r.ask(long, "sk-own").OK()
	assert.Equal(t, long, all.spare.Calls()[0].LastText())
	assert.Equal(t, "Bearer sk-own", all.spare.Calls()[0].Header.Get("Authorization"))
	assert.Empty(t, operators.Calls())
	r.Token = "admin-token"
	assert.Len(t, r.Do(http.MethodGet, "/api/v1/sessions", nil, "X-Tenant", "acme").Get("data").Array(), 1)

	asked := all.start(secrets[:1], "--upstream", p.URL+"/v1")
	asked.ask("To the gateway's own", "").OK()
	assert.Len(t, operators.Calls(), 1)
	for _, path := range []string{"/api/v1/sessions", "/%2e%2e/%2e%2e/api/v1/sessions"} {
		assert.Contains(t, []int{http.StatusNotFound, http.StatusUnauthorized}, asked.openAI.Do(http.MethodGet, path, nil).Status, path)
	}
	asked.end()

	p.stop(syscall.SIGTERM)
	r.await("fail until it is back", 1)
	p = startServeWith(t, secrets, "--data", all.data, "--listen", strings.TrimPrefix(p.URL, "http://"))
	r.Eventually("the run is open again", func() bool { return r.ask("Again", "sk-own").Status == http.StatusOK })
	r.end()
	p.Do(http.MethodGet, "/readyz", nil).OK()
}

func TestARunsSizesAreItsOwn(t *testing.T) {
	t.Parallel()
	all := newRuns(t)
	long := strings.Repeat("This does not fit a small window. ", 400)
	small, usual := all.start(nil, "--context-window=1000"), all.start(nil)
	small.ask(long, "").Refused(http.StatusBadRequest, "window of 1000 tokens")
	usual.ask(long, "").OK()
	assert.Equal(t, long, all.spare.Calls()[0].LastText())
}

func TestARunTakesTheBackendsOfItsConfigFile(t *testing.T) {
	t.Parallel()
	all, model := newRuns(t), testmodel.Start(t, testmodel.Config{})
	config := filepath.Join(t.TempDir(), "turnpipe.yaml")
	require.NoError(t, os.WriteFile(config, fmt.Appendf(nil, "backends: {b: {url: %q}}\nmodels: {short: {backend: b, name: long}}", model.URL), 0o600))
	all.start(nil, "--config", config, "--model=short").ask("Hello", "").OK()
	assert.Equal(t, "long", model.Calls()[0].Model)
}

func TestWhatCannotApplyToARunIsRefused(t *testing.T) {
	t.Parallel()
	all := newRuns(t)
	_, stderr, _ := finish(all.command(nil, "--model=m", "true"), "")
	assert.Contains(t, stderr, "--model names a model of --upstream")
	all.awaitNoGateway()
	taken := strings.TrimSuffix(strings.TrimPrefix(all.spare.URL, "http://"), "/v1")
	_, stderr, _ = finish(all.command(nil, "--listen", taken, "true"), "")
	assert.Contains(t, stderr, "the gateway did not start: cannot listen on "+taken)

	all.start(nil, "--engine=recall", "--sync=periodic")
	for flag, want := range map[string]string{
		"--engine=legacy":          "--engine legacy cannot apply, since the gateway that has the data folder has recall",
		"--sync=always":            "--sync always cannot apply",
		"--upstream=ftp://nowhere": "upstream must be a valid http",
		"--agent=emacs":            `there is no agent "emacs"`,
	} {
		stdout, stderr, code := finish(all.command(nil, flag, "echo", "ran"), "")
		assert.Contains(t, stderr, want)
		assert.Empty(t, stdout)
		assert.Equal(t, 1, code)
	}
	_, stderr, _ = finish(all.command([]string{"PIPELINE_RETENTION=1h"}, "true"), "")
	assert.Contains(t, stderr, "--retention 1h0m0s cannot apply")
	_, stderr, code := finish(all.command(nil, "--engine=recall", "true"), "")
	assert.Zero(t, code, stderr)
}

func TestARunInsideARunGoesToTheOuterProviderOnce(t *testing.T) {
	t.Parallel()
	all, upstream := newRuns(t), testmodel.Start(t, testmodel.Config{})
	within := func(outer *running) []string {
		return []string{"OPENAI_BASE_URL=" + outer.openAI.URL, "ANTHROPIC_BASE_URL=" + outer.anthropic.URL}
	}
	for model, flags := range map[*testmodel.Model][]string{all.spare: nil, upstream: {"--upstream", upstream.URL}} {
		outer := all.start(nil, flags...)
		middle := all.start(within(outer))
		outer.end()
		inner := all.start(within(middle))
		middle.end()
		before := len(inner.List("/api/v1/sessions"))
		inner.ask("Hello", "sk-own").OK()
		assert.Len(t, model.Calls(), 1)
		assert.Len(t, inner.List("/api/v1/sessions"), before+1)

		_, stderr, _ := finish(all.command(within(outer), "true"), "")
		assert.Contains(t, stderr, "a run which has ended")
	}
}

func TestAnOuterRunCountsTheCallsOfAnInnerOne(t *testing.T) {
	t.Parallel()
	all := newRuns(t)
	all.data = filepath.Join(all.data, "Jo's data")
	t.Cleanup(all.awaitNoGateway)
	outer := all.start(nil)
	inner := all.start([]string{"OPENAI_BASE_URL=" + outer.openAI.URL})
	inner.ask("Hello", "").OK()
	inner.end()
	outer.end()
	assert.NotContains(t, outer.output.String(), "nothing was recorded")
	word := outer.await("`pipeline serve --data (.*)`", 1)[1]
	folder, _, _ := finish(exec.Command("sh", "-c", "printf %s "+word), "")
	assert.Equal(t, all.data, folder, "the hint can be pasted into a shell")
}

func TestARunsCommandInheritsItsDescriptorsAndItsGatewayDoesNot(t *testing.T) {
	t.Parallel()
	all := newRuns(t)
	reader, writer, err := os.Pipe()
	require.NoError(t, err)
	defer reader.Close()
	cmd := all.command(nil, "sh", "-c", "echo inherited >&5; "+standIn[3])
	cmd.ExtraFiles = []*os.File{nil, nil, writer}
	first := all.beginCommand(cmd).ready()
	writer.Close()
	all.start(nil) // which keeps the gateway
	first.end()
	require.NoError(t, reader.SetReadDeadline(time.Now().Add(10*time.Second)))
	written, err := io.ReadAll(reader)
	require.NoError(t, err)
	assert.Equal(t, "inherited\n", string(written))
}

func TestARunPassesOtherRoutesToItsProviderAsTheyCame(t *testing.T) {
	t.Parallel()
	echo := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Method, " ", r.RequestURI, " ", r.Header.Get("Authorization"))
	}))
	defer echo.Close()
	r := newRuns(t).start([]string{"OPENAI_BASE_URL=" + echo.URL + "/api/v4", "ANTHROPIC_BASE_URL=" + echo.URL + "/v1"})
	assert.Equal(t, "DELETE /api/v4/files/a%2Fb?x=1 Bearer k", r.openAI.Do(http.MethodDelete, "/files/a%2Fb?x=1", nil, "Authorization", "Bearer k").Body)
	assert.Equal(t, "GET /v1/models ", r.anthropic.Do(http.MethodGet, "/v1/models", nil).Body)
	assert.Equal(t, "GET /v1/models ", r.anthropic.Do(http.MethodGet, "/models", nil).Body)
	assert.Empty(t, r.List("/api/v1/sessions"))
	r.end()
	assert.Contains(t, r.output.String(), "nothing was recorded")
}

func TestARunEndsAsItsCommandDoes(t *testing.T) {
	t.Parallel()
	all := newRuns(t)
	all.start(nil) // which spares each case a gateway's start
	stdout, _, code := finish(all.command(nil, "sh", "-c", "cat; exit 7"), "typed")
	assert.Equal(t, "typed", stdout)
	assert.Equal(t, 7, code)
	_, stderr, code := finish(all.command(nil, "no-such-program"), "")
	assert.Contains(t, stderr, "no-such-program")
	assert.Equal(t, 127, code)
	_, _, code = finish(all.command(nil, "sh", "-c", "kill -USR1 $$"), "")
	assert.Equal(t, 128+int(syscall.SIGUSR1), code)

	for name, signal := range map[string]syscall.Signal{"INT": syscall.SIGINT, "TERM": syscall.SIGTERM, "HUP": syscall.SIGHUP} {
		p := start(t, all.command(nil, "sh", "-c", "trap 'exit 9' "+name+"; echo ready; while sleep 0.05; do :; done"))
		p.await("ready\n", 1)
		p.stop(signal)
		assert.Equal(t, 9, p.cmd.ProcessState.ExitCode(), name)
	}
	p := start(t, all.command(nil, "sh", "-c", "echo ready; exec sleep 60"))
	p.await("ready\n", 1)
	p.stop(syscall.SIGTERM)
	assert.Equal(t, syscall.SIGTERM, p.cmd.ProcessState.Sys().(syscall.WaitStatus).Signal())
}
