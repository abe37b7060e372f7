package main

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

func TestUsageSurvivesAKillAndAClientSeesOnlyItsOwn(t *testing.T) {
	t.Parallel()
	config := filepath.Join(t.TempDir(), "pipeline.yaml")
	require.NoError(t, os.WriteFile(config, []byte(`
data: data
tenants: {a: {tokens-per-day: 1}}
tokens: [{token: for-a, scope: client, tenant: a}, {token: for-admin, scope: admin}]`), 0o600))
	p := startServe(t, "--config", config)
	for _, p.Token = range []string{"for-a", "for-admin"} {
		p.Session("s").Say("hi")
	}
	p.stop(syscall.SIGKILL)

	p = startServe(t, "--config", config)
	p.Token = "for-admin"
	assert.JSONEq(t, `[["",1],["a",1]]`, gjson.Get(p.ok("usage", "--json"), "data.#.[tenant,calls]").Raw)
	assert.JSONEq(t, `["a"]`, gjson.Get(p.ok("usage", "--json", "--tenant=a"), "data.#.tenant").Raw)
	p.Token = "for-a"
	assert.Regexp(t, `^TENANT +MODEL +CALLS.*\na +\S+ +1 .*\n\s*Counted on: `, p.ok("usage"))
}
