package node

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheUpstreamsHeadersComeFromTheFileOrAVariable(t *testing.T) {
	const file = "upstream: http://127.0.0.1:1/v1\nupstream-headers: {authorization: 'Bearer ${PIPELINE_A}', x-version: 1.10}"
	env := map[string]string{"PIPELINE_A": "secret\n"}
	c, err := load(t, file, env)
	require.NoError(t, err)
	assert.Equal(t, http.Header{"Authorization": {"Bearer secret"}, "X-Version": {"1.10"}}, c.Upstream.Headers)

	env["PIPELINE_UPSTREAM_HEADERS"], env["PIPELINE_UPSTREAM"] = "api-key: ${PIPELINE_A}\r\n\nX-Url: a:b", "http://127.0.0.1:2/v1"
	c, err = load(t, file, env)
	require.NoError(t, err)
	assert.Equal(t, http.Header{"Api-Key": {"secret"}, "X-Url": {"a:b"}}, c.Upstream.Headers)

	run := c.RunRequest(Flags(), func(name string) string { return env[name] })
	assert.Equal(t, "Api-Key: secret\r\nX-Url: a:b\r\n", run.Settings[upstreamHeaders])
}

func TestBadHeadersAreRefusedWithoutQuotingThem(t *testing.T) {
	for headers, want := range map[string]string{
		"{api-key:sk-secret}":        "a name and one line",
		"{a: [sk-secret]}":           "a name and one line",
		`{a: "sk-secret\nb: c"}`:     "a name and one line",
		`{a: "sk-secret\0"}`:         "control character",
		"{'api-key sk-secret': b}":   "HTTP does not allow",
		"{host: sk-secret}":          "sets the header Host itself",
		"{a: '${HOME}'}":             "must start with PIPELINE_",
		"{a: '${PIPELINE_MISSING}'}": "PIPELINE_MISSING is not set",
	} {
		for _, file := range []string{"upstream: http://127.0.0.1:1\nupstream-headers: ", "backends:\n  b:\n    url: http://127.0.0.1:1\n    headers: "} {
			_, err := load(t, file+headers, nil)
			if assert.ErrorContains(t, err, want, headers) {
				assert.NotContains(t, err.Error(), "sk-secret")
			}
		}
	}
	_, err := load(t, "upstream-headers: {a: b}", nil)
	assert.ErrorContains(t, err, "upstream, which is not set")
}
