package backend

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
	history "github.com/turnpipe/turnpipe/engine/transcript"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/internal/wire/chat"
)

// storedReply returns the message that a session would keep of body, as it reads back from the log.
func storedReply(t *testing.T, api API, body string) (stored engine.Message) {
	t.Helper()
	router := NewRouter(Routes{}, prometheus.NewRegistry(), slog.Default())
	router.Upstream = serve(t, Config{API: api}, answer(200, body))
	reply, err := router.Complete(t.Context(), turn.Target{Renderer: string(api) + "/1"}, wire.Call{Body: []byte("{}")})
	require.NoError(t, err)
	logged, err := reply.Message.MarshalJSON()
	require.NoError(t, err)
	require.NoError(t, stored.UnmarshalJSON(logged))
	return stored
}

func outline(m engine.Message) (blocks []string) {
	for _, b := range m.Content {
		blocks = append(blocks, string(b.Type)+" "+b.Text+b.Thinking+b.ID)
	}
	return blocks
}

func TestRepliesKeepTheOrderOfTheirBlocks(t *testing.T) {
	t.Parallel()
	said := func(text string) string {
		return `{"type":"message","content":[{"type":"output_text","text":"` + text + `"}]}`
	}
	reasoned := func(text string) string { return `{"type":"reasoning","summary":[{"text":"` + text + `"}]}` }
	for name, tc := range map[string]struct {
		api                              API
		body, content, thinking, unknown string
		blocks                           []string
	}{
		"Anthropic, whole": {
			api: APIAnthropic,
			body: `{"stop_reason":"tool_use","content":[{"type":"text","text":"Één"},{"type":"text","text":"."},` +
				`{"type":"tool_use","id":"a","name":"f","input":{}},{"type":"thinking","thinking":"Hm.","signature":"s"},` +
				`{"type":"novel","n":1.0},{"type":"text","text":" Two."}]}`,
			blocks:  []string{"text Één.", "toolCall a", "thinking Hm.", "text  Two."},
			content: "Één. Two.", unknown: `[{"before":3,"block":{"type":"novel","n":1.0}}]`,
		},
		"Anthropic, streamed": {
			api:     APIAnthropic,
			body:    strings.Replace(sse(anthropicEvents...), `"partial_json":"{}"`, `"partial_json":"{\"q\": 1}"`, 1),
			blocks:  []string{"text Hé", "thinking Hm.", "toolCall a", "toolCall b"},
			content: "Hé", unknown: `[{"before":2,"block":{"type":"server_tool_use","id":"x","input":{"q":1}}}]`,
		},
		"Responses": {
			api: APIResponses,
			body: `{"output":[` + reasoned("A") + `,` + said("One.") + `,{"type":"web_search_call"},` + reasoned("B") +
				`,{"type":"function_call","call_id":"a","name":"f","arguments":"{}"},` + said("Two.") + `]}`,
			blocks:  []string{"thinking A", "text One.", "thinking \n\nB", "toolCall a", "text \n\nTwo."},
			content: "One.\n\nTwo.", thinking: "A\n\nB", unknown: `[{"before":2,"block":{"type":"web_search_call"}}]`,
		},
		"what was streamed stands": {
			api: APIResponses,
			body: sse(`{"type":"response.output_text.delta","delta":"éé"}`,
				`{"type":"response.completed","response":{"output":[`+said("x")+`,`+reasoned("A")+`]}}`),
			blocks: []string{"text éé", "thinking A"}, content: "éé", thinking: "A",
		},
		"unknown blocks too large or deep to keep": {
			api: APIResponses,
			body: `{"output":[{"type":"image","data":"` + strings.Repeat("x", 1<<20) + `"},` +
				`{"type":"deep","data":` + strings.Repeat("[", 2000) + strings.Repeat("]", 2000) + `},` + said("Hi") + `]}`,
			blocks: []string{"text Hi"}, content: "Hi",
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := storedReply(t, tc.api, tc.body)
			assert.Equal(t, tc.blocks, outline(m))
			assert.EqualValues(t, tc.unknown, m.Extra.Get("unknownBlocks"))

			asChat := chat.FormatMessage(m)
			thinking, _ := asChat.Get("reasoning_content").Text()
			assert.Equal(t, engine.JSONString(tc.content), asChat.Get("content"))
			assert.Equal(t, tc.thinking, thinking)
			echo, problem := chat.ParseMessage(asChat)
			require.Nil(t, problem)
			assert.Equal(t, history.FingerprintOf(m), history.FingerprintOf(echo), "a client's copy matches")

			for _, name := range []string{"openai/1", "anthropic/1", "responses/1", "text/1"} {
				r, err := wire.RendererNamed(name)
				require.NoError(t, err)
				body := func(m engine.Message) string {
					return string(r.Body(wire.Prompt{Messages: []*engine.Entry{{Message: m}}}))
				}
				assert.Equal(t, body(echo), body(m), name)
			}
		})
	}
}
