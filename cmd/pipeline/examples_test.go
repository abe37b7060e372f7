package main

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/openai/openai-go/v3/option"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"

	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

// examplesDir lasts for the whole test run.
var examplesDir string

// tutorialFiles returns the code blocks of the tutorial that begin with a file's name, with the
// one change that it asks its reader to make.
func tutorialFiles() (map[string]string, error) {
	page, err := os.ReadFile("../../docs/guides/engine-go.md")
	files := map[string]string{}
	for _, block := range regexp.MustCompile("(?s)```go\n// (\\w+\\.go)\n(.*?)```").FindAllStringSubmatch(string(page), -1) {
		files["clip/"+block[1]] = strings.Replace(block[2], "&window{}", "&clip{}", 1)
	}
	return files, err
}

// buildExamples builds window and the tutorial's clip in a module of their own, where the
// compiler keeps them from the internal packages, and ledger as it is.
var buildExamples = sync.OnceValue(func() error {
	repository, err := filepath.Abs("../..")
	if err != nil {
		return err
	}
	source, err := os.ReadFile(filepath.Join(repository, "plugins/window/main.go"))
	if err != nil {
		return err
	}
	files, err := tutorialFiles()
	if err != nil {
		return err
	}
	files["main.go"], files["go.mod"] = string(source), "module example.com/window\n\ngo 1.26.0\n"
	files["go.work"] = fmt.Sprintf("go 1.26.0\n\nuse .\nuse %q\n", repository)
	for name, text := range files {
		path := filepath.Join(examplesDir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
			return err
		}
	}
	build := exec.Command("go", "build", "-mod=readonly", "-buildvcs=false", "-o", "bin/", ".", "./clip", "github.com/turnpipe/turnpipe/plugins/ledger")
	build.Dir, build.Env = examplesDir, append(os.Environ(), "GOWORK="+filepath.Join(examplesDir, "go.work"))
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, output)
	}
	return nil
})

func example(t *testing.T, name string) string {
	require.NoError(t, buildExamples())
	return filepath.Join(examplesDir, "bin", name)
}

func startExample(t *testing.T, name, busURL string) *process {
	cmd := exec.Command(example(t, name))
	cmd.Dir, cmd.Env = t.TempDir(), []string{"PIPELINE_BUS_URL=" + busURL}
	return start(t, cmd)
}

// startWorker returns once an example is taking calls.
func startWorker(t *testing.T, name, busURL string) *process {
	t.Helper()
	worker := startExample(t, name, busURL)
	worker.await("serving", 1)
	return worker
}

// plugin returns a plugin's line of the list.
func (p *process) plugin(id string) gjson.Result {
	return p.Do(http.MethodGet, "/api/v1/plugins", nil).OK().Get(fmt.Sprintf("data.#(id==%q)", id))
}

func (p *process) awaitOneWorker(id string) {
	p.T.Helper()
	p.Eventually(id+" has one worker", func() bool { return p.plugin(id).Get("workers").Int() == 1 })
}

func assertServedBy(t *testing.T, id string, reply tn.Response) {
	t.Helper()
	assert.Equal(t, id, reply.Header.Get("X-Context-Engine"))
	assert.Empty(t, reply.Header.Get("X-Context-Degraded"))
}

func assertDegraded(t *testing.T, why string, reply tn.Response) {
	t.Helper()
	assert.Equal(t, "legacy", reply.Header.Get("X-Context-Engine"))
	assert.Regexp(t, why, reply.Header.Get("X-Context-Degraded"))
}

func TestRealDataTauBenchOnAnEngineFromAnotherModule(t *testing.T) {
	runs := tauRuns(t)
	var script sync.Map
	model := tauModel(t, &script)
	data := t.TempDir()
	p := startServe(t, "--data", data, "--upstream", model.URL, fmt.Sprint("--context-window=", tauWindow), "--engine=window")
	startWorker(t, "window", p.bus)
	startWorker(t, "window", p.bus)

	var replies atomic.Int64
	byWindow := option.WithMiddleware(func(r *http.Request, next option.MiddlewareNext) (*http.Response, error) {
		resp, err := next(r)
		if err == nil {
			replies.Add(1)
			assertServedBy(t, "window", tn.Response{Header: resp.Header})
		}
		return resp, err
	})
	var drivers errgroup.Group
	drivers.SetLimit(8)
	for i, run := range runs {
		drivers.Go(func() error { return driveTau(t, p.URL, fmt.Sprint("run-", i), run, &script, true, false, byWindow) })
	}
	require.NoError(t, drivers.Wait())
	assert.Empty(t, model.Rejected())
	var compactions int64
	for i, run := range runs {
		s := p.Session(fmt.Sprint("run-", i))
		requireTranscript(t, s, run)
		compactions += s.State().Get("compactions").Int()
	}
	assert.NotContains(t, p.output.String(), "quarantined")
	t.Logf("%d requests, %d compactions", replies.Load(), compactions)
	requireEveryPromptAfterARestart(t, p, data, model)
}
