package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestX6_TheVerbsShowAndSetASessionsEngine(t *testing.T) {
	t.Parallel()
	p := startServe(t)
	s := p.Session("s")
	assert.Equal(t, "s uses its own engine, recall. It has no messages yet.\n", p.ok("sessions", "engine", "s", "recall"))
	assertServedBy(t, "recall", s.Say("one"))
	assert.Equal(t, "s uses its own engine, recall.\n", p.ok("sessions", "engine", "s"))
	assert.Contains(t, p.ok("sessions", "list"), "recall (its own)")
	assert.Regexp(t, `engine +recall \(its own\)`, p.ok("sessions", "show", "s"))

	_, stderr, code := p.verb("sessions", "engine", "s", "legacy", "--reset")
	assert.NotZero(t, code)
	assert.Contains(t, stderr, "not both")
	assert.Equal(t, "s uses the slot's engine, legacy.\n", p.ok("sessions", "engine", "s", "--reset"))

	p.ok("sessions", "engine", "s", "recall")
	p.ok("plugins", "uninstall", "recall")
	assertServedBy(t, "legacy", s.Say("two"))
	assert.Equal(t, `["recall"]`, s.Do("GET", s.Path("/timeline"), nil).OK().Get(`data.#(type=="engine.revoked")#.data.engine.id`).Raw)

	export := filepath.Join(t.TempDir(), "s.jsonl")
	require.NoError(t, os.WriteFile(export, []byte(p.ok("export", "s")), 0o600))
	story, stderr, code := run(t, "", "replay", export)
	require.Zero(t, code, stderr)
	assert.Regexp(t, `(?s)recall, in place of the slot's engine.*turn by recall.*the slot's engine again.*recall was uninstalled.*turn by legacy`, story)
}
