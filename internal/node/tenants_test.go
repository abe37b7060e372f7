package node

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/internal/usage"
)

func TestATenantsLimitsAreLaidOverThoseOfAnyTenant(t *testing.T) {
	c, err := load(t, "tenants:\n  a: {tokensPerDay: 1_000, requests-per-minute: off}\n  '': \n  '*': {requests-per-minute: 5, tokens-per-minute: 7}", nil)
	require.NoError(t, err)
	general := usage.Limits{RequestsPerMinute: 5, TokensPerMinute: 7}
	assert.Equal(t, map[string]usage.Limits{"a": {TokensPerMinute: 7, TokensPerDay: 1000}, "": general, "*": general}, c.Tenants)
	for tenants, want := range map[string]string{
		`[a]`:                          "tenants must be a mapping",
		`{a: 5}`:                       `the tenant "a" must be a mapping`,
		`{a: {tokens: 5}}`:             `unknown key "tokens"`,
		`{a: {tokens-per-day: 0}}`:     "above 0, or off",
		`{'*': {tokens-per-day: 1e6}}`: "above 0, or off",
		`{'a ': {}}`:                   "tenant's name",
	} {
		_, err := load(t, "tenants: "+tenants, nil)
		assert.ErrorContains(t, err, want, tenants)
	}
}
