package node

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/internal/wire"
)

// Loading a configuration makes no connection.
func TestAProvidersURLChoosesWhatIsNotSet(t *testing.T) {
	type choice struct {
		renderer      string
		alsoResponses bool
	}
	for _, tc := range []struct {
		url, api, profile string
		want              choice
	}{
		{url: "https://api.anthropic.com/v1", want: choice{wire.LatestRenderer("anthropic"), false}},
		{url: "https://api.anthropic.com/v1", api: "openai"},
		{url: "https://api.anthropic.com/v1", profile: "compatible"},
		{url: "https://API.openai.com:443/v1/", want: choice{"openai-strict/1", true}},
		{url: "https://api.openai.com/v1", api: "openai", want: choice{"openai-strict/1", false}},
		{url: "https://api.openai.com/v1", api: "responses", want: choice{wire.LatestRenderer("responses"), false}},
		{url: "https://api.deepseek.com", want: choice{wire.LatestRenderer("deepseek"), false}},
		{url: "https://api.deepseek.com/anthropic/v1", want: choice{wire.LatestRenderer("anthropic"), false}},
		{url: "https://openrouter.ai/api/v1"},
		{url: "https://api.openai.com.example.test/v1"},
	} {
		c, err := load(t, "upstream: "+tc.url+"\nupstream-api: "+tc.api+"\nupstream-profile: "+tc.profile+
			"\nbackends:\n  b:\n    url: "+tc.url+"\n    api: "+tc.api+"\n    profile: "+tc.profile+"\nmodels: {named: {backend: b}, listed: {}}", nil)
		require.NoError(t, err, tc)
		assert.Equal(t, tc.want, choice{c.Routes.Limits.Target.Renderer, c.Upstream.AlsoResponses}, tc)
		assert.Equal(t, tc.want, choice{c.Routes.Models["named"].Target.Renderer, c.Backends["b"].HTTP.AlsoResponses}, tc)
		assert.Equal(t, tc.want.renderer, c.Routes.Models["listed"].Target.Renderer, tc)
	}
}
