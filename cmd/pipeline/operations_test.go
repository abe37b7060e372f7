package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/internal/test/testnode"
)

func TestOperatorsVerbs(t *testing.T) {
	t.Parallel()
	from, to := testnode.Start(t, testnode.Options{}), testnode.Start(t, testnode.Options{Flags: []string{"--sync=periodic"}})
	file := filepath.Join(t.TempDir(), "backup")
	verb := func(g *testnode.Gateway, wantCode int, args ...string) string {
		t.Helper()
		stdout, stderr, code := run(t, "", append(args, "--server", g.URL)...)
		require.Equal(t, wantCode, code, stdout+stderr)
		return stdout + stderr
	}
	from.Session("a").Say("hello")
	assert.Len(t, gjson.Get(verb(from, 0, "backup", file, "--json"), "hash").Str, 64)
	assert.Contains(t, verb(from, 1, "restore", file), "has sessions")
	assert.Contains(t, verb(to, 0, "restore", file), "Restored")
	assert.Contains(t, verb(to, 0, "rebuild"), "Rebuilt")
	assert.Contains(t, verb(to, 0, "verify"), "of 1 session(s).\nNothing is wrong.")
	assert.Regexp(t, `(?s)Quorum: yes.*PIPELINE_LOG +1/1`, verb(to, 0, "status"))
	assert.Contains(t, verb(from, 0, "doctor"), "Nothing is wrong.")
	assert.Contains(t, verb(to, 1, "doctor"), "sync: ")
	require.NoError(t, os.Truncate(file, 100))
	assert.Contains(t, verb(to, 1, "restore", file), "cut short")
}
