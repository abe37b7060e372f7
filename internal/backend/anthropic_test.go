package backend

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/internal/wire"
)

var anthropicEvents = []string{
	`{"type":"message_start","message":{"id":"m","model":"c","content":[],` +
		`"usage":{"input_tokens":3,"cache_read_input_tokens":100,"cache_creation_input_tokens":20,"output_tokens":1}}}`,
	`{"type":"ping"}`,
	`{"type":"content_block_start","index":0,"content_block":{"type":"text","text":""}}`,
	`{"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":"Hé"}}`,
	`{"type":"content_block_delta","index":0,"delta":{"type":"citations_delta","citation":{}}}`,
	`{"type":"content_block_stop","index":0}`,
	`{"type":"content_block_start","index":1,"content_block":{"type":"thinking","thinking":""}}`,
	`{"type":"content_block_delta","index":1,"delta":{"type":"thinking_delta","thinking":"Hm."}}`,
	`{"type":"content_block_delta","index":1,"delta":{"type":"signature_delta","signature":"s"}}`,
	`{"type":"content_block_stop","index":1}`,
	`{"type":"yet_to_be_invented","message":"Hello"}`,
	`{"type":"content_block_start","index":2,"content_block":{"type":"server_tool_use","id":"x","input":{}}}`,
	`{"type":"content_block_delta","index":2,"delta":{"type":"input_json_delta","partial_json":"{}"}}`,
	`{"type":"content_block_stop","index":2}`,
	`{"type":"content_block_start","index":3,"content_block":{"type":"tool_use","id":"a","name":"f","input":{}}}`,
	`{"type":"content_block_delta","index":3,"delta":{"type":"input_json_delta","partial_json":""}}`,
	`{"type":"content_block_stop","index":3}`,
	`{"type":"content_block_start","index":4,"content_block":{"type":"tool_use","id":"b","name":"f","input":{}}}`,
	`{"type":"content_block_delta","index":4,"delta":{"type":"input_json_delta","partial_json":"{\"n\":"}}`,
	`{"type":"content_block_delta","index":4,"delta":{"type":"input_json_delta","partial_json":"1}"}}`,
	`{"type":"content_block_stop","index":4}`,
	`{"type":"message_delta","delta":{"stop_reason":"tool_use"},"usage":{"input_tokens":null,"output_tokens":9}}`,
	`{"type":"message_stop"}`,
}

const anthropicWhole = `{"id":"m","model":"c","stop_reason":"tool_use","content":[{"type":"text","text":"Hé"},` +
	`{"type":"thinking","thinking":"Hm.","signature":"s"},{"type":"server_tool_use","id":"x"},` +
	`{"type":"tool_use","id":"a","name":"f","input":{}},{"type":"tool_use","id":"b","name":"f","input":{"n": 1}}],` +
	`"usage":{"input_tokens":3,"cache_read_input_tokens":100,"cache_creation_input_tokens":20,"output_tokens":9}}`

func playAnthropic(t *testing.T, body string) (tr transcript, err error) {
	return streamTo(t, APIAnthropic, strings.NewReader(body), false)
}

func TestAnthropicReplyBecomesACompletion(t *testing.T) {
	t.Parallel()
	for _, body := range []string{anthropicWhole, sse(anthropicEvents...), sse(anthropicEvents[:len(anthropicEvents)-1]...)} {
		tr, err := playAnthropic(t, body)
		require.NoError(t, err)
		assert.JSONEq(t, `{"role":"assistant","content":"Hé","reasoning_content":"Hm.",
			"thinking_blocks":[{"type":"thinking","thinking":"Hm.","signature":"s","text_offset":3}],
			"tool_calls":[{"id":"a","type":"function","function":{"name":"f","arguments":"{}"}},
			{"id":"b","type":"function","function":{"name":"f","arguments":"{\"n\":1}"}}]}`, tr.message().Raw)
		assert.Equal(t, "[123,9,132,100]", tr.get("usage.[prompt_tokens,completion_tokens,total_tokens,prompt_tokens_details.cached_tokens]").Raw)
		assert.Len(t, tr.held, 3, "the signed thinking, the finish reason and the usage wait for the commit")
	}
}

func TestAnthropicStopReasons(t *testing.T) {
	t.Parallel()
	for reason, want := range map[string]string{
		"end_turn": "stop", "stop_sequence": "stop", "pause_turn": "length", "unheard_of": "stop",
		"max_tokens": "length", "model_context_window_exceeded": "length", "refusal": "content_filter",
	} {
		tr, err := playAnthropic(t, `{"content":[],"stop_reason":"`+reason+`"}`)
		require.NoError(t, err)
		assert.Equal(t, want, tr.FinishReason)
		assert.Equal(t, reason, tr.get("choices.0.native_finish_reason").Str)
	}
}

func TestAnthropicStreamsThatFail(t *testing.T) {
	t.Parallel()
	failure := func(events ...string) (e *wire.Failure) {
		_, err := playAnthropic(t, sse(events...))
		require.ErrorAs(t, err, &e)
		return e
	}
	for n := range len(anthropicEvents) - 1 {
		assert.Equal(t, wire.KindCut, failure(anthropicEvents[:n]...).Kind, "after %d events", n)
	}
	assert.Contains(t, failure(anthropicEvents[0], anthropicEvents[3]).Message, "out of its order")
	overloaded := failure(anthropicEvents[0], `{"type":"error","error":{"type":"overloaded_error","message":"Overloaded"}}`)
	assert.Equal(t, 529, overloaded.Status)
	overflow := failure(`{"type":"error","error":{"type":"invalid_request_error","message":"prompt is too long: 9 tokens > 8 maximum"}}`)
	assert.Equal(t, wire.KindOverflow, overflow.Kind)
}

// Whatever comes, the result is an error or a completion that its own chunks fold into.
func FuzzAnthropicStream(f *testing.F) {
	f.Add(sse(anthropicEvents...))
	f.Add(anthropicWhole)
	f.Add("event: error\ndata: {}\n\n")
	f.Fuzz(func(t *testing.T, body string) {
		tr, err := playAnthropic(t, body)
		if err != nil {
			require.ErrorAs(t, err, new(*wire.Failure))
			return
		}
		require.True(t, json.Valid(tr.Completion))
		for _, chunk := range tr.all() {
			require.True(t, json.Valid([]byte(chunk)) && !strings.ContainsAny(chunk, "\r\n"), chunk)
		}
		require.JSONEq(t, tr.message().Raw, mustPlay(t, sse(append(tr.all(), wire.DoneMarker)...)).message().Raw)
	})
}
