package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/tidwall/gjson"
)

func TestImportVerb(t *testing.T) {
	t.Parallel()
	p := startServe(t)
	const file, hi = "../../internal/archive/importer/testdata/linear.jsonl", `{"role":"user","content":"hi"}` + "\n"

	stdout, stderr, code := run(t, "", "import", file, "--session", "a", "--server", p.URL)
	assert.Regexp(t, `^openclaw-linear .*\nadded +4 +1 +2\nalready there +0 +0 +0\n$`, stdout)
	assert.Zero(t, code, stderr)

	stdout, stderr, code = run(t, hi+`{"ro`, "import", "-", "--session", "b", "--json", "--server", p.URL)
	assert.EqualValues(t, 1, gjson.Get(stdout, "added.messages").Int())
	assert.Contains(t, stderr, "warning: Line 2")
	assert.Zero(t, code)

	_, stderr, code = run(t, hi+"oops\n"+strings.Repeat(hi, 300_000), "import", "-", "--session", "c", "--server", p.URL)
	assert.Contains(t, stderr, "line 2: this is not valid JSON", "a refusal arrives while much is still to be sent")
	assert.Equal(t, 1, code)
}
