package backend

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/internal/wire/chat"
	"github.com/turnpipe/turnpipe/projections"
)

// storedReply returns the message that a session would keep of body, as it reads back from the log.
func storedReply(t *testing.T, api API, body string) (stored engine.Message) {
	t.Helper()
	router := NewRouter(Routes{}, prometheus.NewRegistry(), slog.Default())
	router.Upstream = serve(t, Config{API: api}, answer(200, body))
	reply, err := router.Complete(t.Context(), turn.Target{Renderer: string(api) + "/1"}, wire.Call{Body: []byte("{}"), Client: &wire.Request{API: chat.API}})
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
		api                     API
		body, content, thinking string
		blocks                  []string
	}{
		"Anthropic, whole": {
			api: APIAnthropic,
			body: `{"stop_reason":"tool_use","content":[{"type":"text","text":"Één"},{"type":"text","text":"."},` +
				`{"type":"tool_use","id":"a","name":"f","input":{}},{"type":"thinking","thinking":"Hm.","signature":"s"},` +
				`{"type":"novel","n":1.0},{"type":"text","text":" Two."}]}`,
			blocks:  []string{"text Één", "text .", "toolCall a", "thinking Hm.", "anthropic:novel ", "text  Two."},
			content: "Één. Two.",
		},
		"Anthropic, streamed": {
			api:     APIAnthropic,
			body:    strings.Replace(sse(anthropicEvents...), `"partial_json":"{}"`, `"partial_json":"{\"q\": 1}"`, 1),
			blocks:  []string{"text Hé", "thinking Hm.", "anthropic:server_tool_use ", "toolCall a", "toolCall b"},
			content: "Hé",
		},
		"Responses": {
			api: APIResponses,
			body: `{"output":[` + reasoned("A") + `,` + said("One.") + `,{"type":"web_search_call"},` + reasoned("B") +
				`,{"type":"function_call","call_id":"a","name":"f","arguments":"{}"},` + said("Two.") + `]}`,
			blocks:  []string{"thinking A", "text One.", "responses:web_search_call ", "thinking \n\nB", "toolCall a", "text \n\nTwo."},
			content: "One.\n\nTwo.", thinking: "A\n\nB",
		},
		"what was streamed stands": {
			api: APIResponses,
			body: sse(`{"type":"response.output_text.delta","delta":"éé"}`,
				`{"type":"response.completed","response":{"output":[`+said("x")+`,`+reasoned("A")+`]}}`),
			blocks: []string{"text éé", "thinking A"}, content: "éé", thinking: "A",
		},
		"a large unknown block": {
			api:    APIResponses,
			body:   `{"output":[{"type":"image","data":"` + strings.Repeat("x", 1<<20) + `"},` + said("Hi") + `]}`,
			blocks: []string{"responses:image ", "text Hi"}, content: "Hi",
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := storedReply(t, tc.api, tc.body)
			assert.Equal(t, tc.blocks, outline(m))

			asChat := chat.FormatMessage(m)
			thinking, _ := asChat.Get("reasoning_content").Text()
			assert.Equal(t, engine.JSONString(tc.content), asChat.Get("content"))
			assert.Equal(t, tc.thinking, thinking)
			echo, problem := chat.ParseMessage(asChat)
			require.Nil(t, problem)
			assert.Equal(t, projections.IdentityOf(m), projections.IdentityOf(echo), "a client's copy matches")

			for _, name := range []string{"openai/1", "anthropic/1", "responses/1", "text/1"} {
				r, err := wire.RendererNamed(name)
				require.NoError(t, err)
				body := func(m engine.Message) string {
					rendered, _ := r.Render(wire.Prompt{Messages: []*engine.Entry{{Message: m}}})
					return string(rendered)
				}
				assert.Equal(t, body(echo), body(m), name)
			}
		})
	}
}
