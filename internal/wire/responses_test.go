package wire_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/internal/wire/responses"
)

// Logs name these renderers, so the files never change. Line breaks in them are only for reading.
func TestResponsesIsFrozen(t *testing.T) {
	request, err := os.ReadFile("testdata/responses/request.json")
	require.NoError(t, err)
	whole := chatPrompt(t, string(request), engine.NewMessage(engine.RoleCompactionSummary, "They met."))
	continued := whole
	continued.MaxOutput, continued.Thread = 5, wire.Thread{Keep: true, Previous: "resp_1", Held: len(whole.Messages) - 2}
	for name, prompt := range map[string]wire.Prompt{"whole": whole, "continued": continued} {
		for _, version := range []string{"1", "2"} {
			want, err := os.ReadFile("testdata/responses/responses-" + version + "-" + name + ".json")
			require.NoError(t, err)
			assert.Equal(t, strings.NewReplacer("\n", "", "\r", "").Replace(string(want)), string(renderer(t, "responses/"+version).Body(prompt)), name)
		}
	}
}

func TestResponsesTranslatesOrDropsEachField(t *testing.T) {
	for fields, want := range map[string]string{
		`"tool_choice":"none","response_format":{"type":"json_object"}`:       `{"text":{"format":{"type":"json_object"}},"tool_choice":"none"}`,
		`"max_tokens":-1,"tools":[],"tool_choice":null,"stop":["x"],"seed":1`: `{}`,
		`"previous_response_id":"theirs","conversation":"c","store":true`:     `{}`,
		`"tool_choice":{"type":"allowed_tools","allowed_tools":{"mode":"auto","tools":[{"type":"function","function":{"name":"f"}}]}}`: `{"tool_choice":` +
			`{"type":"allowed_tools","mode":"auto","tools":[{"type":"function","name":"f"}]}}`,
	} {
		body := responses.Renderer.Body(chatPrompt(t, `{"model":"m",`+fields+`,"messages":[{"role":"user","content":"hi"}]}`))
		assert.Equal(t, "false", gjson.GetBytes(body, "store").Raw)
		rest := engine.JSON(body).Without("model", "instructions", "store", "include", "input")
		assert.Equal(t, strings.TrimSuffix(strings.TrimPrefix(want, "{"), "}"), strings.TrimSuffix(strings.TrimPrefix(string(rest), "{"), "}"), fields)
	}
}
