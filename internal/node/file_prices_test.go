package node

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/internal/usage"
)

func TestPricesAreReadAndChecked(t *testing.T) {
	c, err := load(t, "prices: {a: {input: 3, cached-input: 0, output: 15}, 'b-*': {input: '0.5', cacheWrite: 1, output: 2}}", nil)
	require.NoError(t, err)
	assert.Equal(t, usage.Prices{
		"a": {Input: 3, CacheWrite: 3, Output: 15}, "b-*": {Input: 0.5, CachedInput: 0.5, CacheWrite: 1, Output: 2},
	}, c.Prices)
	for prices, want := range map[string]string{
		`[a]`:                            "prices must be a mapping",
		`{a: 5}`:                         `the price of "a" must be a mapping`,
		`{a: {input: 1}}`:                "needs both input and output",
		`{a: {inputs: 1}}`:               `unknown key "inputs"`,
		`{a: {input: $3, output: 1}}`:    "plain number",
		`{a: {input: -1, output: 1}}`:    "plain number",
		`{a: {input: NaN, output: 1}}`:   "plain number",
		`{a: {input: [1], output: 1}}`:   "plain number",
		`{'*-a': {input: 1, output: 1}}`: "one *, at its end",
	} {
		_, err := load(t, "prices: "+prices, nil)
		assert.ErrorContains(t, err, want, prices)
	}
}
