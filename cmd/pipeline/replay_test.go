package main

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/internal/test/testmodel"
)

func TestLookingBack(t *testing.T) {
	t.Parallel()
	model := testmodel.Start(t, testmodel.Config{})
	p := startServe(t, "--upstream", model.URL)
	s := p.Session("s")
	turn := s.Say("first \x1b[31m" + strings.Repeat(" word", 400)).Header.Get("X-Turn-Id")
	s.Say("second")
	first, second := string(model.Calls()[0].Body), string(model.Calls()[1].Body)
	p.ok("sessions", "compact", "s")

	stdout, stderr, _ := p.verb("prompt", "s")
	assert.Equal(t, second, stdout)
	assert.Regexp(t, `history \d+, current turn \d+`, stderr)
	assert.Equal(t, first, p.ok("prompt", "s", turn))
	assert.Regexp(t, `(?s)^ID .*turn +replied.*summary +replied`, p.ok("prompt", "s", "--list"))
	id := gjson.Get(p.ok("prompt", "s", "--json"), "id").Str
	assert.Contains(t, p.ok("sessions", "fork", "s", "other", "--at", id), "with 2 messages")
	assert.Contains(t, p.ok("sessions", "uncompact", "s"), "Undid")

	export := p.ok("export", "s")
	p.stop(syscall.SIGKILL)
	stdout, stderr, code := run(t, export, "replay", "-")
	require.Zero(t, code, stderr)
	assert.Regexp(t, `(?s)user "first \\x1b\[31m word.*compaction.recorded.*compaction.undone.*whole: \d+ events folded, and 3 prompts`, stdout)
	stdout, _, _ = run(t, export, "replay", "-", "--until", id, "--json")
	assert.Equal(t, `[true,2,2]`, gjson.Get(stdout, "[ok,prompts,messages]").Raw)
	stdout, _, _ = run(t, export, "replay", "-", "--prompt", id)
	assert.Equal(t, second, stdout)
	_, stderr, code = run(t, strings.Replace(export, "second", "secant", 1), "replay", "-")
	assert.Regexp(t, `line \d+: prompt `+id, stderr)
	assert.Equal(t, 1, code)
}

func TestFindOnTheCommandLine(t *testing.T) {
	t.Parallel()
	p := startServe(t)
	s := p.Session("s")
	s.Say(strings.Repeat("word ", 400) + "leave \x1b[31m db-3\nalone" + strings.Repeat(" word", 400))
	s.Say("second")
	p.ok("sessions", "compact", "s")
	s.Say("third")
	export := p.ok("export", "s")

	for _, c := range []struct {
		turn, want string
		code       int
	}{
		{"2", `^The model saw it in call 2, of turn 2.\n\nMessage 1 \(user\): sent as history.\n  ….*\\x1b\[31m db-3 alone`, 0},
		{"3", `^The model did not see it in call 4, of turn 3.\nIt left the prompt at call 4, of turn 3: replaced by a summary`, 1},
	} {
		stdout, stderr, code := p.verb("prompt", "s", c.turn, "--find", "DB-3 alone")
		assert.Regexp(t, c.want, stdout)
		assert.Equal(t, []any{"", c.code}, []any{stderr, code})
		replayed, _, code := run(t, export, "replay", "-", "--prompt", c.turn, "--find", "DB-3 alone")
		assert.Equal(t, []any{stdout, c.code}, []any{replayed, code})
	}
	assert.True(t, gjson.Get(p.ok("prompt", "s", "--find", "third", "--json"), "seen").Bool())
	_, stderr, code := p.verb("prompt", "s", "--find", " ")
	assert.Contains(t, stderr, "blank")
	assert.Equal(t, 2, code)
}

func TestTailOutlastsARestart(t *testing.T) {
	t.Parallel()
	data := t.TempDir()
	p := startServe(t, "--data", data)
	p.Session("s").Say("one")
	one, all := start(t, program(t, "tail", "s", "--server", p.URL)), start(t, program(t, "tail", "--json", "--server", p.URL))
	one.await(`turn.committed`, 1)
	p.Eventually("the tail of all sessions has begun", func() bool {
		p.Session("other").Say("hello")
		return strings.Contains(all.output.String(), `"session":"other"`)
	})

	p.stop(syscall.SIGTERM)
	p = startServe(t, "--data", data, "--listen", strings.TrimPrefix(p.URL, "http://"))
	p.Session("s").Say("two")
	one.await(`turn.committed`, 2)
	assert.Equal(t, 1, strings.Count(one.output.String(), `user "one"`))
	one.stop(os.Interrupt)
	assert.Zero(t, one.cmd.ProcessState.ExitCode())
}
