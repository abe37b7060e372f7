package main

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/internal/test/testmodel"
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

func TestCommandsShowCostAndWhatIsUnknown(t *testing.T) {
	t.Parallel()
	config := filepath.Join(t.TempDir(), "pipeline.yaml")
	require.NoError(t, os.WriteFile(config, []byte("data: data\nprices: {priced: {input: 1000, output: 1000}}"), 0o600))
	p := startServe(t, "--config", config, "--upstream", testmodel.Start(t, testmodel.Config{}).URL)
	for _, model := range []string{"priced", "priced", "other"} {
		p.Session("s").With("model", model).Say("hi")
	}
	assert.Regexp(t, `\? +0\.0\d+ +- +kept\n.*\? +\? +- +the client changed the model\n`, p.ok("prompt", "s", "--list"))
	assert.Regexp(t, `cache +unknown\nsent +\d+ tokens for the client's \d+ \(100%\)\ncost +0\.\d+, in 2 of 3 calls\n`, p.ok("sessions", "show", "s"))
	assert.Regexp(t, `priced +2 .* 100% +0\.\d+\n- +\(all\) +3 .* 100% +\?\n`, p.ok("usage"))
}
