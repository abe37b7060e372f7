package node

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/internal/gateway"
)

func TestListedTokensAllowAnyAddress(t *testing.T) {
	c, err := load(t, "tokens:\n- {token: 007, scope: admin}\n- {tokenEnv: PIPELINE_A, scope: client, tenant: a}",
		map[string]string{"PIPELINE_A": "secret\n"}, "--listen=0.0.0.0:80")
	require.NoError(t, err)
	assert.Equal(t, []gateway.Token{{Secret: "007", Admin: true}, {Secret: "secret", Tenant: "a"}}, c.Tokens)
	_, err = load(t, "tokens: []", nil, "--listen=0.0.0.0:80")
	assert.ErrorContains(t, err, "a token is needed")
}

func TestABadTokenIsRefusedWithoutBeingQuoted(t *testing.T) {
	for list, want := range map[string]string{
		`sesame`:                                          "line 1: tokens must be a list",
		`[sesame]`:                                        "must be a mapping",
		`[{sesame: client}]`:                              "unknown key",
		`[{token: *sesame}]`:                              "in quotes",
		`[{token: [sesame]}]`:                             "single value",
		`[{token: sesame}]`:                               "client or admin",
		`[{token: x, scope: sesame}]`:                     "client or admin",
		`[{scope: admin}]`:                                "either token or token-env",
		`[{token: sesame, token-env: PIPELINE_A}]`:        "either token or token-env",
		`[{token-env: sesame}]`:                           "starts with PIPELINE_",
		`[{token-env: PIPELINE_UNSET}]`:                   "not set",
		`[{token: "sesame\nx"}]`:                          "line break",
		`[{token: x, scope: admin, tenant: "sesame "}]`:   "tenant's name",
		`[&a {token: sesame, scope: client}, *a]`:         "the same as",
		"[{token: sesame, scope: client}]\ntoken: sesame": "the same as",
	} {
		_, err := load(t, "tokens: "+list, nil)
		require.ErrorContains(t, err, want, list)
		assert.NotContains(t, err.Error(), "sesame")
	}
}

func TestBadTLSSettingsStopTheStart(t *testing.T) {
	for file, want := range map[string]string{
		"tls-cert: a.pem":                       "both tls-cert and tls-key",
		"bus-tls-ca: a.pem":                     "both bus-tls-cert and bus-tls-key",
		"{tls-cert: config, tls-key: config}":   "PEM", // so it was looked for beside the file
		"{bus-tls-key: a, nats-url: 127.0.0.1}": "for the embedded NATS",
	} {
		_, err := load(t, file, nil)
		assert.ErrorContains(t, err, want, file)
	}
}
