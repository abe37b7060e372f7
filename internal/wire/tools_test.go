package wire_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/internal/wire"
)

func TestTheFormOfAnEnginesToolsNeverChanges(t *testing.T) {
	t.Parallel()
	const schema, empty = `{"properties":{"q":{"type":"string"}},"type":"object"}`, `{"type":"object","properties":{}}`
	frozen := map[string]engine.JSON{
		"openai": `{"type":"function","function":{"name":"recall","description":"Looks back.","parameters":` + schema + `}},` +
			`{"type":"function","function":{"name":"recall_all","parameters":` + empty + `}}`,
		"anthropic": `{"name":"recall","description":"Looks back.","input_schema":` + schema + `},{"name":"recall_all","input_schema":` + empty + `}`,
		"responses": `{"type":"function","name":"recall","description":"Looks back.","parameters":` + schema + `,"strict":false},` +
			`{"type":"function","name":"recall_all","parameters":` + empty + `,"strict":false}`,
	}
	for _, c := range clients {
		for _, none := range []engine.JSON{"", "null", "[]"} {
			assert.Equal(t, "["+frozen[c.api.Name()]+"]", c.api.WithTools(none, engineTools))
			assert.Equal(t, none, c.api.WithTools(none, nil))
		}
		assert.Equal(t, "[{},"+frozen[c.api.Name()]+"]", c.api.WithTools("[{}]", engineTools))
	}
}

func TestAnEnginesToolsAreRenderedAsAClientsAre(t *testing.T) {
	t.Parallel()
	for _, c := range clients {
		for _, own := range []engine.JSON{"", "null", "[]", c.request.Get("tools")} {
			req := c.parse(t, c.request.With("tools", own))
			req.Tools = c.api.WithTools(req.Tools, engineTools)
			asClients := c.parse(t, c.request.With("tools", req.Tools))
			for _, kind := range []string{"openai", "openai-strict", "mistral", "gemini", "deepseek", "qwen", "anthropic", "responses"} {
				limits := turn.Limits{Window: 100_000, Target: turn.Target{Renderer: wire.LatestRenderer(kind)}}
				got, _, err := turn.Translate(req, limits)
				require.NoError(t, err)
				want, _, err := turn.Translate(asClients, limits)
				require.NoError(t, err)
				assert.Equal(t, string(want), string(got))
				assert.Equal(t, 1, strings.Count(string(got), `"recall_all"`), "%s", got)
			}
		}
	}
}

func TestEveryToolOfAClientIsNamed(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		client client
		body   engine.JSON
	}{
		{chatClient, chatClient.request.With("tools", `[{"type":"function","function":{"name":"a"}},{"type":"custom","custom":{"name":"n__b"}},{"function":{"name":"c"}}]`)},
		{messagesClient, messagesClient.request.With("tools", `[{"name":"a"},{"type":"custom","name":"n__b"},{"type":"bash_20250124","name":"c"}]`)},
		{responsesClient, `{"model":"m","tools":[{"type":"custom","name":"a"}],"input":[{"role":"developer","content":"Be brief."},` +
			`{"type":"additional_tools","role":"developer","tools":[{"type":"namespace","name":"n","tools":[{"type":"function","name":"b"}]}]},` +
			`{"role":"user","content":"Hi."},{"type":"additional_tools","role":"developer","tools":[{"type":"function","name":"c"}]}]}`},
	} {
		assert.Equal(t, []string{"a", "n__b", "c"}, test.client.api.DeclaredTools(test.client.parse(t, test.body)))
	}
}
