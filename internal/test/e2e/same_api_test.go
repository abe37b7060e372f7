package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

// startCanned starts a gateway whose backend speaks that API, and gives the replies in turn. The last repeats.
func startCanned(t *testing.T, api string, replies []string, flags ...string) (*tn.Gateway, *anyProvider) {
	var mu sync.Mutex
	provider := startProviderWithout(t, isDiscovery, func(w http.ResponseWriter, _ *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		w.Header().Set("Request-Id", "req_1")
		w.Header().Set("Anthropic-Organization-Id", "the operator's")
		_, _ = io.WriteString(w, replies[0])
		if len(replies) > 1 {
			replies = replies[1:]
		}
	})
	return tn.Start(t, tn.Options{Flags: append(flags, "--upstream", provider.url, "--upstream-api", api)}), provider
}

// typedStream names each event by its type, as both APIs do.
func typedStream(events ...string) string {
	var stream strings.Builder
	for _, e := range events {
		fmt.Fprintf(&stream, "event: %s\ndata: %s\n\n", gjson.Get(e, "type").Str, e)
	}
	return stream.String()
}

func eventsIn(body string) (events []gjson.Result) {
	for line := range strings.Lines(body) {
		if data, is := strings.CutPrefix(line, "data: "); is {
			events = append(events, gjson.Parse(data))
		}
	}
	return events
}

func list(elements ...string) string { return "[" + strings.Join(elements, ",") + "]" }

const (
	richBlocks = `{"type":"thinking","thinking":"Hm.","signature":"S1"},{"type":"redacted_thinking","data":"S2"},` +
		`{"type":"server_tool_use","id":"srvtoolu_1","name":"web_search","input":{"query":"x"}},` +
		`{"type":"web_search_tool_result","tool_use_id":"srvtoolu_1","content":[{"type":"web_search_result","encrypted_content":"E"}]},` +
		`{"type":"text","text":"It is","citations":[{"type":"web_search_result_location","url":"u"}]},{"type":"text","text":" "},` +
		`{"type":"yet_to_come","words":"ab"},{"type":"tool_use","id":"toolu_1","name":"f","input":{"n":1.0},"caller":{"type":"direct"}}`
	richMessage = `{"id":"msg_1","type":"message","role":"assistant","model":"m","content":[` + richBlocks +
		`],"stop_reason":"tool_use","stop_sequence":null,"novel":1,"usage":{"input_tokens":900,"output_tokens":9,"server_tool_use":{"web_search_requests":1}}}`
)

var richMessageEvents = []string{
	`{"type":"message_start","message":{"id":"msg_1","type":"message","role":"assistant","model":"m","content":[],"stop_reason":null,"usage":{"input_tokens":900}}}`,
	`{"type":"ping"}`,
	`{"type":"content_block_start","index":0,"content_block":{"type":"thinking","thinking":"","signature":""}}`,
	`{"type":"content_block_delta","index":0,"delta":{"type":"thinking_delta","thinking":"Hm."}}`,
	`{"type":"content_block_delta","index":0,"delta":{"type":"signature_delta","signature":"S1"}}`,
	`{"type":"content_block_start","index":1,"content_block":{"type":"redacted_thinking","data":"S2"}}`,
	`{"type":"content_block_start","index":2,"content_block":{"type":"server_tool_use","id":"srvtoolu_1","name":"web_search","input":{}}}`,
	`{"type":"content_block_delta","index":2,"delta":{"type":"input_json_delta","partial_json":"{\"query\": \"x\"}"}}`,
	`{"type":"content_block_start","index":3,"content_block":` + gjson.Get(richMessage, "content.3").Raw + `}`,
	`{"type":"content_block_start","index":4,"content_block":{"type":"text","text":""}}`,
	`{"type":"content_block_delta","index":4,"delta":{"type":"citations_delta","citation":{"type":"web_search_result_location","url":"u"}}}`,
	`{"type":"content_block_delta","index":4,"delta":{"type":"text_delta","text":"It is"}}`,
	`{"type":"content_block_start","index":5,"content_block":{"type":"text","text":" "}}`,
	`{"type":"an_event_to_come", "n":1.0}`,
	`{"type":"content_block_start","index":6,"content_block":{"type":"yet_to_come","words":"a"}}`,
	`{"type":"content_block_delta","index":6,"delta":{"type":"words_delta","words":"b"}}`,
	`{"type":"content_block_start","index":7,"content_block":{"type":"tool_use","id":"toolu_1","name":"f","input":{},"caller":{"type":"direct"}}}`,
	`{"type":"content_block_delta","index":7,"delta":{"type":"input_json_delta","partial_json":"{\"n\":1.0}"}}`,
	`{"type":"content_block_stop","index":7}`,
	`{"type":"message_delta","delta":{"stop_reason":"tool_use","stop_sequence":null},"novel":1,"usage":{"output_tokens":9,"server_tool_use":{"web_search_requests":1}}}`,
	`{"type":"message_stop"}`,
}

const (
	richItems = `{"type":"reasoning","id":"rs_1","summary":[],"encrypted_content":"E1"},` +
		`{"type":"message","id":"msg_1","role":"assistant","status":"completed","phase":"commentary","content":[{"type":"output_text","text":"Looking.","annotations":[{"type":"url_citation"}]}]},` +
		`{"type":"web_search_call","id":"ws_1","status":"completed"},{"type":"yet_to_come","id":"y_1"},` +
		`{"type":"reasoning","id":"rs_2","summary":[{"type":"summary_text","text":"Hm."}],"encrypted_content":"E2"},` +
		`{"type":"message","id":"msg_2","role":"assistant","phase":"final_answer","content":[{"type":"output_text","text":"Now."},{"type":"refusal","refusal":"Not that."}]},` +
		`{"type":"function_call","id":"fc_1","call_id":"a","namespace":"clock","name":"f","arguments":"{\"n\": 1}"},` +
		`{"type":"custom_tool_call","id":"ctc_1","call_id":"b","name":"sh","input":"ls"},{"type":"apply_patch_call","id":"ap_1","call_id":"c","operation":{"path":"p"}}`
	richResponse = `{"id":"resp_1","object":"response","created_at":5,"model":"m","status":"completed","instructions":"Be brief.","tools":[{"type":"web_search","filled":1}],` +
		`"output":[` + richItems + `],"novel":1,"usage":{"input_tokens":900,"output_tokens":9}}`
)

// sameAPIs has, for each, a conversation of two steps with all that is particular to it.
var sameAPIs = []struct {
	api, route, fields, list string
	first, reply, results    string
	whole, streamed          string
}{
	{
		api: "anthropic", route: "/messages", list: "messages",
		fields: `"model":"m","max_tokens":64000,"novel":{"a":1.0},"system":[{"type":"text","text":"Be brief.","cache_control":{"type":"ephemeral","ttl":"1h","scope":"global"}}],` +
			`"tools":[{"type":"web_search_20250305","name":"web_search"},{"name":"f","input_schema":{"type":"object"},"defer_loading":true}]`,
		first: `{"role":"user","content":[{"type":"document","source":{"type":"file","file_id":"f"},"citations":{"enabled":true},"cache_control":{"type":"ephemeral"}},` +
			`{"type":"image","source":{"type":"base64","media_type":"image/png","data":"AAAA"}},{"type":"text","text":"Look."}]}`,
		reply: `{"role":"assistant","content":[` + richBlocks + `]}`,
		results: `{"role":"user","content":[{"type":"tool_result","tool_use_id":"toolu_1","is_error":false,"content":[{"type":"tool_reference","tool_name":"f"}]},` +
			`{"type":"text","text":"And?"}]},{"role":"system","content":"Plan only.","output_config":{"effort":"low"}}`,
		whole: richMessage, streamed: typedStream(richMessageEvents...),
	},
	{
		api: "responses", route: "/responses", list: "input",
		fields: `"model":"m","novel":{"a":1.0},"store":false,"include":["reasoning.encrypted_content"],"instructions":"Be brief.","tools":[{"type":"web_search"}]`,
		first:  `{"role":"user","content":[{"type":"input_file","file_id":"f"},{"type":"input_image","image_url":"data:image/png;base64,AAAA"},{"type":"input_text","text":"Look."}]}`,
		reply:  richItems,
		results: `{"type":"function_call_output","call_id":"a","output":"1"},{"type":"custom_tool_call_output","call_id":"b","output":[{"type":"input_text","text":"2"}]},` +
			`{"type":"apply_patch_call_output","call_id":"c","status":"completed"},{"role":"developer","content":"Plan only."}`,
		whole: richResponse,
		streamed: typedStream(`{"type":"response.created","response":{"id":"resp_1"}}`, `{"type":"response.output_text.delta","output_index":1,"delta":"Look"}`,
			`{"type":"response.yet_to_come", "n":1.0}`, `{"type":"response.completed","response":`+richResponse+`}`),
	},
}

func TestOneAPIOnBothSidesLosesNothingEitherWay(t *testing.T) {
	t.Parallel()
	for _, tc := range sameAPIs {
		for _, stream := range []bool{false, true} {
			t.Run(fmt.Sprint(tc.api, ", stream ", stream), func(t *testing.T) {
				t.Parallel()
				reply := map[bool]string{false: tc.whole, true: tc.streamed}[stream]
				g, provider := startCanned(t, tc.api, []string{reply})
				request := func(stream bool, messages ...string) string {
					return fmt.Sprintf(`{%s,"stream":%t,%q:%s}`, tc.fields, stream, tc.list, list(messages...))
				}
				first, second := request(stream, tc.first), request(stream, tc.first, tc.reply, tc.results)
				for _, step := range [][3]string{
					{"/v1", second, second}, {"/auto/v1", first, first}, {"/auto/v1", second, second},
					// A client that sends only what is new gets its reply back from the log.
					{"/s/new/v1", first, first}, {"/s/new/v1", request(stream, tc.results), second},
				} {
					got := g.Do(http.MethodPost, step[0]+tc.route+"?beta=true", step[1], "Anthropic-Beta", "a,b", "Cookie", "c", "Openai-Project", "p").OK()
					sent := provider.takeOne(t)
					assert.JSONEq(t, step[2], sent.body, step[0])
					assert.Equal(t, []string{"POST /v1" + tc.route + "?beta=true", "a,b", "", ""},
						[]string{sent.line, sent.header.Get("Anthropic-Beta"), sent.header.Get("Cookie"), sent.header.Get("Openai-Project")})
					if stream {
						assert.Equal(t, reply, got.Body)
					} else {
						assert.JSONEq(t, reply, got.Body)
					}
					assert.Equal(t, []string{"req_1", "", ""},
						[]string{got.Header.Get("Request-Id"), got.Header.Get("Anthropic-Organization-Id"), got.Header.Get("X-Session-Branched")})
				}
				require.Len(t, sessionKeys(g), 2)

				g.Do(http.MethodPost, "/s/keyed/v1"+tc.route, first, "Idempotency-Key", "k").OK()
				g.Restart()
				assert.JSONEq(t, tc.whole, g.Do(http.MethodPost, "/s/keyed/v1"+tc.route, request(false, tc.first), "Idempotency-Key", "k").OK().Body)
				again := eventsIn(g.Do(http.MethodPost, "/s/keyed/v1"+tc.route, request(true, tc.first), "Idempotency-Key", "k").OK().Body)
				assert.Contains(t, []string{"message_stop", "response.completed"}, again[len(again)-1].Get("type").Str)
				assert.Len(t, provider.take(), 1)
				for _, key := range sessionKeys(g) {
					assert.Equal(t, servedPrompts(g.Session(key)), replayed(t, fetch(g, g.Session(key).Path("/export")).Body))
				}
			})
		}
	}
}

func TestAPausedTurnGoesOnFromItsServerTools(t *testing.T) {
	t.Parallel()
	parts := []string{
		`[{"type":"text","text":"Looking."},{"type":"server_tool_use","id":"s1","name":"web_search","input":{}}]`,
		`[{"type":"web_search_tool_result","tool_use_id":"s1","content":[]}]`, `[{"type":"text","text":"Found."}]`,
	}
	var replies []string
	for i, reason := range []string{"pause_turn", "pause_turn", "end_turn"} {
		replies = append(replies, `{"content":`+parts[i]+`,"stop_reason":"`+reason+`"}`)
	}
	g, provider := startCanned(t, "anthropic", replies)
	history := []string{`{"role":"user","content":"Search."}`}
	post := func() tn.Response {
		request := `{"model":"m","max_tokens":9,"messages":` + list(history...) + "}"
		reply := g.Do(http.MethodPost, "/auto/v1/messages", request).OK()
		assert.JSONEq(t, request, provider.takeOne(t).body)
		return reply
	}
	for i, part := range parts {
		assert.JSONEq(t, replies[i], post().Body)
		history = append(history, `{"role":"assistant","content":`+part+`}`)
	}
	history = append(history, `{"role":"user","content":"Thanks."}`)
	assert.Empty(t, post().Header.Get("X-Session-Branched"))
	require.Len(t, sessionKeys(g), 1)
	assert.Equal(t, []string{"Search.", "Looking.Found.", "Thanks.", "Found."}, column(g.Session(sessionKeys(g)[0]).Messages(), "content"))
}

func TestUnusualRequestsThatAreValidLoseNothing(t *testing.T) {
	t.Parallel()
	const hi, text = `{"role":"user","content":"Hi"}`, `{"content":[{"type":"text","text":"Fine."}],"output":[]}`
	use := func(id string) string {
		return `{"role":"assistant","content":[{"type":"tool_use","id":"` + id + `","name":"f","input":{}}]}`
	}
	call := func(id string) string {
		return `{"type":"function_call","call_id":"` + id + `","name":"f","arguments":"{}"}`
	}
	output := func(id string) string {
		return `{"type":"function_call_output","call_id":"` + id + `","output":"` + id + `"}`
	}
	for api, requests := range map[string][][2]string{
		"anthropic": {
			{`"max_tokens":0,"messages":` + list(hi)},
			{`"max_tokens":9,"messages":` + list(hi, use("a"), use("b"),
				`{"role":"user","content":[{"type":"tool_result","tool_use_id":"a"},{"type":"tool_result","tool_use_id":"b","content":""}]}`)},
		},
		"responses": {
			{`"prompt":{"id":"p"}`}, {`"prompt":{"id":"p"},"input":[]`}, {`"input":[{"role":"developer","content":"Greet."}]`},
			{`"input":` + list(hi, call("a"), hi, output("a")), `"input":` + list(hi, call("a"), output("a"), hi)},
			{
				`"input":` + list(hi, call("a"), call("b"), output("a"), call("c"), output("b"), output("c")),
				`"input":` + list(hi, call("a"), call("b"), output("a"), output("b"), call("c"), output("c")),
			},
		},
	} {
		g, provider := startCanned(t, api, []string{text})
		for _, request := range requests {
			g.Do(http.MethodPost, "/auto/v1/"+strings.Replace(api, "anthropic", "messages", 1), `{"model":"m",`+request[0]+"}").OK()
			assert.JSONEq(t, `{"model":"m",`+cmp.Or(request[1], request[0])+"}", provider.takeOne(t).body)
		}
	}
}

// llama.cpp ends all its blocks at the last.
func TestAStreamsBlocksMayOverlap(t *testing.T) {
	t.Parallel()
	stream := typedStream(`{"type":"message_start","message":{"id":"m"}}`,
		`{"type":"content_block_start","index":0,"content_block":{"type":"thinking","thinking":""}}`,
		`{"type":"content_block_start","index":1,"content_block":{"type":"text","text":""}}`,
		`{"type":"content_block_delta","index":1,"delta":{"type":"text_delta","text":"Fine."}}`,
		`{"type":"content_block_delta","index":0,"delta":{"type":"signature_delta","signature":"S"}}`,
		`{"type":"content_block_stop","index":0}`, `{"type":"content_block_stop","index":1}`,
		`{"type":"message_delta","delta":{"stop_reason":"end_turn"}}`, `{"type":"message_stop"}`)
	g, _ := startCanned(t, "anthropic", []string{stream})
	assert.Equal(t, stream, g.Do(http.MethodPost, "/s/a/v1/messages", requestTo("messages", true, "Hi")).OK().Body)
	s := g.Session("a")
	assert.Equal(t, `["S","Fine."]`, s.List(s.Path("/messages"))[1].Get("message.content.[0.thinkingSignature,1.text]").Raw)
}

func TestAnEditLeavesNothingThatPointsAtWhatItTook(t *testing.T) {
	t.Parallel()
	g, provider := startCanned(t, "anthropic", []string{`{"content":[{"type":"text","text":"Fine."}],"stop_reason":"end_turn"}`},
		"--context-window=2000", "--keep-recent-tokens=600")
	reply := func(blocks string) json.RawMessage {
		return json.RawMessage(`{"role":"assistant","content":[` + blocks + `]}`)
	}
	g.Do(http.MethodPost, "/s/a/v1/messages", tn.Object{"model": "m", "max_tokens": 100, "messages": []any{
		tn.User(padded("A document", 800)), reply(`{"type":"text","text":"` + padded("Long", 800) + `"},{"type":"server_tool_use","id":"s1","name":"web_search","input":{}}`),
		tn.User("Well?"), reply(`{"type":"web_search_tool_result","tool_use_id":"s1","content":[]},` +
			`{"type":"text","text":"It says so.","citations":[{"type":"char_location","document_index":0},{"type":"web_search_result_location","url":"u"}]}`),
		tn.User("Thanks."),
	}}).OK()
	requests := provider.take()
	assert.JSONEq(t, `[{"type":"text","text":"It says so.","citations":[{"type":"web_search_result_location","url":"u"}]}]`,
		gjson.Get(requests[len(requests)-1].body, "messages.1.content").Raw)
}

// The test server binds thinking to its prompt, counts markers, and keeps a cache by them.
func TestAMessagesPromptThatTheGatewayEditsStaysValidAndCached(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		flags    []string
		thinking tn.Object
		resends  bool
		// cached is the least share of all input that is read from the cache.
		cached float64
	}{
		"legacy":            {nil, tn.Object{"type": "adaptive"}, true, 0.7},
		"a thinking budget": {nil, tn.Object{"type": "enabled", "budget_tokens": 1024}, true, 0.7},
		"only new messages": {nil, tn.Object{"type": "adaptive"}, false, 0.7},
		"excerpts":          {[]string{"--prune-tool-results=100", "--prune-keep-tokens=700"}, tn.Object{"type": "adaptive"}, true, 0.5},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := tn.Start(t, tn.Options{
				Model: testmodel.Config{API: "anthropic", Window: 9000, Respond: readThenAnswer},
				Flags: append(tc.flags, "--upstream-api=anthropic", "--context-window=8000", "--keep-recent-tokens=1500"),
			})
			marker := tn.Object{"type": "ephemeral"}
			request := tn.Object{
				"model": "test", "max_tokens": 1500, "thinking": tc.thinking, "tools": []any{tn.Object{"name": "read", "input_schema": tn.Object{"type": "object"}}},
				"system": []any{tn.Object{"type": "text", "text": padded("Be brief.", 200), "cache_control": marker}},
			}
			var history []any
			var read, all int64
			ask := func(block tn.Object) gjson.Result {
				block["cache_control"] = marker
				request["messages"] = append(slices.Clip(history), tn.Object{"role": "user", "content": []any{block}})
				reply := g.Do(http.MethodPost, "/s/a/v1/messages", request).OK()
				if delete(block, "cache_control"); tc.resends {
					history = append(request["messages"].([]any), tn.Object{"role": "assistant", "content": reply.Get("content").Value()})
				}
				usage := reply.Get("usage")
				read += usage.Get("cache_read_input_tokens").Int()
				all += usage.Get("cache_read_input_tokens").Int() + usage.Get("cache_creation_input_tokens").Int() + usage.Get("input_tokens").Int()
				return reply.Get("content")
			}
			for turn := range 24 {
				call := ask(tn.Object{"type": "text", "text": padded(fmt.Sprint("Question ", turn), 250)}).Get(`#(type=="tool_use").id`).Str
				ask(tn.Object{"type": "tool_result", "tool_use_id": call, "content": padded("Result", 250)})
			}
			assertNoneRejected(t, g)
			s := g.Session("a")
			assert.Positive(t, compactionCount(s))
			assert.Len(t, s.Messages(), 24*4)
			assert.Greater(t, float64(read)/float64(all), tc.cached)
			assert.Contains(t, string(lastTurnCall(g).Body), `"signature"`, "thinking since the latest edit goes back")
			assert.Equal(t, servedPrompts(s), replayed(t, fetch(g, s.Path("/export")).Body))
		})
	}
}

func readThenAnswer(c *testmodel.Call) testmodel.Response {
	if !c.Summary && c.Messages[len(c.Messages)-1].Role == "user" {
		return testmodel.Response{ToolCalls: []testmodel.ToolCall{{Name: "read"}}}
	}
	return testmodel.Default(c)
}

func TestSystemMessagesThatASummaryDisplacesStillComeBeforeAReply(t *testing.T) {
	t.Parallel()
	g, provider := startCanned(t, "anthropic", []string{`{"content":[{"type":"text","text":"Fine."}],"stop_reason":"end_turn"}`},
		"--context-window=2000", "--keep-recent-tokens=500")
	var history []any
	for turn := range 10 {
		history = append(history, tn.User(padded(fmt.Sprint("Question ", turn), 300)), tn.System(fmt.Sprint("Rule ", turn)))
		g.Do(http.MethodPost, "/s/a/v1/messages", tn.Object{"model": "m", "max_tokens": 100, "messages": history}).OK()
		history = append(history, tn.Assistant("Fine."))
	}
	require.Positive(t, compactionCount(g.Session("a")))
	requests := provider.take()
	last := gjson.Get(requests[len(requests)-1].body, "messages")
	assert.Regexp(t, `^(user system assistant )+user system$`, strings.Join(column(last.Array(), "role"), " "))
	assert.Contains(t, last.Get("1").Raw, "Rule 0")
}
