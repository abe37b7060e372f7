package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// codeIn returns the lines of a page's code blocks in that language.
func codeIn(t *testing.T, page, language string) (code string) {
	text, err := os.ReadFile(filepath.Join("../../docs/guides", page))
	require.NoError(t, err)
	for _, block := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(string(text), -1) {
		code += block[1]
	}
	require.NotEmpty(t, code, "%s has no %s", page, language)
	return code
}

// guideShell makes the word pipeline run this program, against the test's gateway.
const guideShell = `pipeline() {
  if [ "$1" = replay ] || [ "$1" = eval ]; then "$PROGRAM" "$@"; else "$PROGRAM" "$@" --server "$SERVER"; fi
}
`

// followGuide runs each of a page's commands that begins with pipeline in a shell, and
// returns all that they print. The gateway stands in for the page's pipeline serve.
func (p *process) followGuide(t *testing.T, page, dir string, placeholders *strings.Replacer) (printed string) {
	shell, err := exec.LookPath("sh")
	require.NoError(t, err)
	self, err := os.Executable()
	require.NoError(t, err)
	for line := range strings.Lines(codeIn(t, page, "sh")) {
		if !strings.HasPrefix(line, "pipeline ") || strings.HasPrefix(line, "pipeline serve") {
			continue
		}
		cmd := program(t)
		cmd.Path, cmd.Args, cmd.Dir = shell, []string{"sh", "-c", guideShell + placeholders.Replace(line)}, dir
		cmd.Env = append(cmd.Env, "PROGRAM="+self, "SERVER="+p.URL)
		stdout, stderr, code := finish(cmd, "Hello\n")
		require.Zero(t, code, "%s: %s%s%s", page, line, stdout, stderr)
		printed += stdout
	}
	return printed
}

func TestTheCommandsOfTheGuidesRun(t *testing.T) {
	t.Parallel()
	p, dir := startServe(t, "--shadow-engine=recall"), t.TempDir()
	for _, id := range []string{"window", "clip"} {
		startWorker(t, id, p.bus)
		p.awaitOneWorker(id)
	}
	transcript, err := os.ReadFile("../../internal/archive/importer/testdata/tree.jsonl")
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "transcript.jsonl"), transcript, 0o600))

	assert.Contains(t, p.followGuide(t, "engine-go.md", dir, strings.NewReplacer("check pywindow", "list")), `you last said "Hello"`)
	p.followGuide(t, "plugins.md", dir, strings.NewReplacer())
	logs, err := filepath.Abs("../../internal/archive/importer/testdata")
	require.NoError(t, err)
	p.followGuide(t, "import.md", dir, strings.NewReplacer(
		"~/.claude/projects/PROJECT/ID", logs+"/claude-code", "~/.codex/sessions/2026/03/01/rollout-TIME-ID", logs+"/codex"))
	reply := p.Session("demo").Say("Again")
	assertServedBy(t, "window", reply)

	placeholders := strings.NewReplacer("leave db-3 alone", "Again", "demo 12", "demo 2",
		" ID", " "+reply.Header.Get("X-Turn-Id"), "go run ./plugins/window", example(t, "window"),
		"~/.claude/projects/*/*", logs+"/claude-code")
	assert.Contains(t, p.followGuide(t, "inspect.md", dir, placeholders), `"content":"Again"`)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "questions.jsonl"), []byte(codeIn(t, "compare.md", "json")), 0o600))
	assert.Regexp(t, `(?s)SUMMARY CALLS.*legacy.*0 of 2 steps differ.*window.*0 of 2 steps differ.*recall \(shadow\).*POOLED.*100`,
		p.followGuide(t, "compare.md", dir, placeholders))
	p.followGuide(t, "recall.md", dir, strings.NewReplacer("pipeline run", ": pipeline run"))
	p.followGuide(t, "tenants.md", dir, strings.NewReplacer())
}

func TestTheConfigOfThePluginsGuideRunsItsCommand(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	config := filepath.Join(dir, "turnpipe.yaml")
	require.NoError(t, os.WriteFile(config, []byte(codeIn(t, "plugins.md", "yaml")), 0o600))
	require.NoError(t, os.Mkdir(filepath.Join(dir, "engines"), 0o700))
	require.NoError(t, os.Symlink(example(t, "ledger"), filepath.Join(dir, "engines/ledger")))
	p := startServe(t, "--config", config)
	p.awaitOneWorker("ledger")
	assertServedBy(t, "ledger", p.Session("demo").Say("Hello"))
	p.stop(os.Interrupt) // so that it stops the command
}
