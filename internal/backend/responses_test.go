package backend

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/internal/wire"
)

const fullResponse = `{"id":"resp_1","object":"response","created_at":5.0,"model":"m","status":"completed","error":null,"output":[` +
	`{"type":"reasoning","summary":[{"type":"summary_text","text":"First."},{"type":"summary_text","text":"Second."}]},` +
	`{"type":"message","content":[{"type":"output_text","text":"Hello"}]},` +
	`{"type":"function_call","call_id":"a","name":"f","arguments":"{\"x\":1}"},` +
	`{"type":"custom_tool_call","call_id":"b","name":"sql","input":"select"}],` +
	`"usage":{"input_tokens":9,"input_tokens_details":{"cached_tokens":4},"output_tokens":3,"output_tokens_details":{"reasoning_tokens":2},"total_tokens":12}}`

var fullResponseEvents = []string{
	`{"type":"response.created","response":{"id":"resp_1","model":"m","created_at":5,"error":null}}`,
	`{"type":"response.reasoning_summary_text.delta","output_index":0,"summary_index":0,"delta":"First."}`,
	`{"type":"response.reasoning_summary_text.delta","output_index":0,"summary_index":1,"delta":"Second."}`,
	`{"type":"response.output_text.delta","output_index":1,"delta":"Hel"}`,
	`{"type":"response.output_text.delta","output_index":1,"delta":"lo"}`,
	`{"type":"response.output_item.added","output_index":2,"item":{"type":"function_call","call_id":"a","name":"f","arguments":""}}`,
	`{"type":"response.function_call_arguments.delta","output_index":2,"delta":"{\"x\""}`,
	`{"type":"response.function_call_arguments.delta","output_index":2,"delta":":1}"}`,
	`{"type":"response.output_item.added","output_index":3,"item":{"type":"custom_tool_call","call_id":"b","name":"sql","input":""}}`,
	`{"type":"response.output_item.done","output_index":3,"item":{"type":"custom_tool_call","call_id":"b","name":"sql","input":"select"}}`,
}

const fullResponseEnd = `{"type":"response.completed","response":` + fullResponse + `}`

func playResponse(t *testing.T, body string) (tr transcript, err error) {
	t.Helper()
	return streamTo(t, APIResponses, strings.NewReader(body), false)
}

func TestAResponseIsTheSameHoweverMuchOfItIsStreamed(t *testing.T) {
	const want = `{"id":"resp_1","object":"chat.completion","created":5,"model":"m","choices":[{"index":0,"finish_reason":"tool_calls","message":` +
		`{"role":"assistant","reasoning_content":"First.\n\nSecond.","content":"Hello","tool_calls":[` +
		`{"id":"a","type":"function","function":{"name":"f","arguments":"{\"x\":1}"}},{"id":"b","type":"custom","custom":{"name":"sql","input":"select"}}]}}],` +
		`"usage":{"prompt_tokens":9,"completion_tokens":3,"total_tokens":12,` +
		`"prompt_tokens_details":{"cached_tokens":4},"completion_tokens_details":{"reasoning_tokens":2}}}`
	bodies := []string{fullResponse}
	for n := 1; n <= len(fullResponseEvents); n++ {
		bodies = append(bodies, sse(fullResponseEvents[:n]...)+sse(fullResponseEnd))
		_, err := playResponse(t, sse(fullResponseEvents[:n]...))
		assert.ErrorContains(t, err, "ended before the response was complete")
	}
	for _, body := range bodies {
		tr, err := playResponse(t, body)
		require.NoError(t, err)
		assert.JSONEq(t, want, string(tr.Completion))
		assert.Len(t, tr.held, 2, "the finish reason and the usage wait until the reply is durable")
		assert.JSONEq(t, want, string(mustPlay(t, sse(tr.all()...)).Completion), "a client folds the same")
	}
}

func TestResponseEndings(t *testing.T) {
	for body, want := range map[string]string{
		`{"status":"incomplete","incomplete_details":{"reason":"max_output_tokens"},"output":[]}`:             `length {"role":"assistant","content":""}`,
		`{"status":"incomplete","incomplete_details":{"reason":"content_filter"},"output":[]}`:                `content_filter {"role":"assistant","content":""}`,
		`{"status":"completed","output":[{"type":"message","content":[{"type":"refusal","refusal":"No."}]}]}`: `stop {"role":"assistant","content":"","refusal":"No."}`,
	} {
		for _, body := range []string{body, sse(`{"type":"response.` + gjson.Get(body, "status").Str + `","response":` + body + `}`)} {
			tr, err := playResponse(t, body)
			require.NoError(t, err, body)
			assert.Equal(t, want, tr.FinishReason+" "+tr.message().Raw)
		}
	}
}

func TestResponseFailuresRelayNothing(t *testing.T) {
	const tooLong = `{"status":"failed","output":[],"error":{"code":"context_length_exceeded","message":"Too much."}}`
	created := fullResponseEvents[0]
	for body, want := range map[string]wire.Kind{
		tooLong: wire.KindOverflow,
		sse(created, `{"type":"response.failed","response":`+tooLong+`}`):                              wire.KindOverflow,
		sse(created, `{"type":"response.failed","response":{}}`):                                       wire.KindRefused,
		sse(created, `{"type":"error","code":"server_error","message":"Oops."}`):                       wire.KindRefused,
		sse(created, `{"type":"error","error":{"code":"previous_response_not_found","message":"No"}}`): wire.KindForgotten,
		sse(created, `{"type":"response.completed"}`):                                                  wire.KindCut,
		sse(created, wire.DoneMarker):                                                                  wire.KindCut,
		`{"status":"in_progress","output":[]}`:                                                         wire.KindCut,
		okBody:                                                                                         wire.KindCut,
	} {
		tr, err := playResponse(t, body)
		var e *wire.Failure
		require.ErrorAs(t, err, &e, body)
		assert.Equal(t, want, e.Kind, body)
		assert.Empty(t, tr.relayed, body)
	}
}

func TestAForgottenThreadIsToldByMeaning(t *testing.T) {
	for detail, want := range map[string]wire.Kind{
		`"message":"Previous response with id 'resp_1' not found."`:                 wire.KindForgotten,
		`"message":"Not with Zero Data Retention.","param":"previous_response_id"`:  wire.KindForgotten,
		`"message":"Prediction history node with id 'x' not found."`:                wire.KindForgotten,
		`"message":"Response resp_1 has expired."`:                                  wire.KindForgotten,
		`"message":"No tool output found for function call call_1."`:                wire.KindForgotten,
		`"message":"The model 'x' does not exist.","code":"model_not_found"`:        wire.KindRefused,
		`"message":"Rate limit reached: retry with the same previous_response_id."`: wire.KindRefused,
	} {
		c := serve(t, Config{API: APIResponses}, answer(http.StatusBadRequest, `{"error":{`+detail+`}}`))
		assert.Equal(t, want, failure(t, c).Kind, detail)
	}
}

func FuzzResponse(f *testing.F) {
	f.Add(fullResponse)
	f.Add(sse(fullResponseEvents...) + sse(fullResponseEnd))
	f.Add("event: error\ndata: {\"message\":\"x\"}\n\n")
	f.Fuzz(func(t *testing.T, body string) {
		tr, err := playResponse(t, body)
		if err != nil {
			var e *wire.Failure
			require.ErrorAs(t, err, &e)
			return
		}
		require.True(t, json.Valid(tr.Completion) && utf8.Valid(tr.Completion), "%s", tr.Completion)
		require.True(t, tr.message().IsObject(), "%s", tr.Completion)
		require.NotEmpty(t, tr.held)
		for _, chunk := range tr.all() {
			require.True(t, json.Valid([]byte(chunk)) && !strings.ContainsAny(chunk, "\r\n"), chunk)
		}
	})
}
