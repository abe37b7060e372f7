package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

func chatStream(deltas ...string) string {
	var stream strings.Builder
	for _, delta := range deltas {
		stream.WriteString(`data: {"choices":[{"index":0,"delta":` + delta + "}]}\n\n")
	}
	return stream.String() + `data: {"choices":[{"index":0,"delta":{},"finish_reason":"stop"}],"usage":{"prompt_tokens":900,"completion_tokens":9,` +
		`"prompt_tokens_details":{"cached_tokens":800}}}` + "\n\ndata: [DONE]\n\n"
}

// tangledCalls has two calls whose pieces alternate, with text among them.
func tangledCalls(first, second string) string {
	return chatStream(`{"reasoning_content":"Hm."}`, `{"content":"On it."}`,
		`{"tool_calls":[{"index":0,"id":"a","function":{"name":"`+first+`","arguments":"{\"input\":"}}]}`,
		`{"tool_calls":[{"index":1,"id":"b","function":{"name":"`+second+`","arguments":"{\"n\":"}}]}`, `{"content":" Soon."}`,
		`{"tool_calls":[{"index":0,"function":{"arguments":"\"ls\"}"}}]}`, `{"tool_calls":[{"index":1,"function":{"arguments":"1}"}}]}`)
}

func TestAMessagesClientRunsOnAChatBackend(t *testing.T) {
	t.Parallel()
	g, provider := startCanned(t, "openai", []string{tangledCalls("sh", "sleep")})
	const fields = `"model":"m","max_tokens":99,"stream":true,"thinking":{"type":"adaptive"},"top_k":3,"stop_sequences":["END"],"tool_choice":{"type":"any"},` +
		`"system":[{"type":"text","text":"One."},{"type":"text","text":"Two.","cache_control":{"type":"ephemeral"}}],` +
		`"tools":[{"name":"sh","input_schema":{"type":"object"}},{"type":"web_search_20250305","name":"web_search"}]`
	const first = `{"role":"user","content":[{"type":"document","source":{"type":"base64","media_type":"application/pdf","data":"AAAA"}},` +
		`{"type":"document","title":"Notes","source":{"type":"text","data":"Words."}},{"type":"yet_to_come"}]},{"role":"system","content":"Plan only."}`
	reply := g.Do(http.MethodPost, "/auto/v1/messages?beta=true", `{`+fields+`,"messages":[`+first+`]}`, "Anthropic-Beta", "a").OK()
	sent := provider.takeOne(t)
	assert.Equal(t, "POST /v1/chat/completions", sent.line+sent.header.Get("Anthropic-Beta"))
	assert.JSONEq(t, `{"model":"m","max_tokens":99,"stop":["END"],"tool_choice":"required","stream":true,"stream_options":{"include_usage":true},
		"tools":[{"type":"function","function":{"name":"sh","parameters":{"type":"object"}}}],"messages":[{"role":"system","content":"One.\n\nTwo."},
		{"role":"user","content":[{"type":"file","file":{"filename":"document.pdf","file_data":"data:application/pdf;base64,AAAA"}},{"type":"text","text":"Notes\nWords."},
		{"type":"text","text":"[Something was left out here that this model cannot read.]"}]},{"role":"user","content":"[System message]\nPlan only."}]}`, sent.body)
	assert.Equal(t, "tools.web_search, top_k, thinking, content.yet_to_come", reply.Header.Get("X-Context-Not-Carried"))

	var story []string
	for _, e := range eventsIn(reply.Body) {
		story = append(story, strings.TrimPrefix(e.Get("type").Str, "content_block_")+e.Get("index").Raw+e.Get("content_block.id").Str+
			e.Get("delta.text").Str+e.Get("delta.partial_json").Str+e.Get("delta.stop_reason").Str+e.Get("usage.input_tokens").Raw+e.Get("usage.cache_read_input_tokens").Raw)
	}
	assert.Equal(t, `message_start start0 delta0 delta0 stop0 start1 delta1On it. stop1 start2a delta2{"input": delta2"ls"} stop2 `+
		`start3b delta3{"n": delta31} stop3 start4 delta4 Soon. stop4 message_deltatool_use100800 message_stop`, strings.Join(story, " "))

	const echo = `{"role":"assistant","content":[{"type":"thinking","thinking":"Hm.","signature":"turnpipe"},{"type":"text","text":"On it."},` +
		`{"type":"tool_use","id":"a","name":"sh","input":{"input":"ls"}},{"type":"tool_use","id":"b","name":"sleep","input":{"n":1}},{"type":"text","text":" Soon."}]},` +
		`{"role":"user","content":[{"type":"tool_result","tool_use_id":"a","content":[{"type":"image","source":{"type":"url","url":"https://example.test/a"}}]},` +
		`{"type":"tool_result","tool_use_id":"b"}]}`
	for _, base := range []string{"/auto/v1", "/v1"} {
		next := g.Do(http.MethodPost, base+"/messages", `{`+fields+`,"messages":[`+first+","+echo+`]}`).OK()
		assert.Empty(t, next.Header.Get("X-Session-Branched"))
		assert.Contains(t, next.Header.Get("X-Context-Not-Carried"), "tool_result.image")
		assert.Equal(t, `["Hm.","On it. Soon.",["a","b"]]`, gjson.Get(provider.takeOne(t).body, "messages.3.[reasoning_content,content,tool_calls.#.id]").Raw)
	}
	require.Len(t, sessionKeys(g), 1)
	s := g.Session(sessionKeys(g)[0])
	assert.Contains(t, s.List(s.Path("/prompts"))[0].Get("notCarried").Raw, "top_k")
	assert.Equal(t, servedPrompts(s), replayed(t, fetch(g, s.Path("/export")).Body))
}

func TestAResponsesClientKeepsItsCustomToolsAndNamespacesOnAChatBackend(t *testing.T) {
	t.Parallel()
	g, provider := startCanned(t, "openai", []string{tangledCalls("sh", "clock__sleep")})
	const opening = `{"model":"m","stream":true,"store":false,"reasoning":{"effort":"low"},"prompt_cache_key":"k","input":[` +
		`{"type":"additional_tools","role":"developer","tools":[{"type":"web_search"},{"type":"custom","name":"sh","format":{"syntax":"lark","definition":"start: ANY"}},` +
		`{"type":"namespace","name":"clock","description":"Waits in UTC.","tools":[{"type":"function","name":"sleep"}]}]},{"role":"developer","content":"Be brief."},{"role":"user","content":"Go."}`
	reply := g.Do(http.MethodPost, "/auto/v1/responses", opening+"]}").OK()
	sent := gjson.Parse(provider.takeOne(t).body)
	assert.Equal(t, `["low",["sh","clock__sleep"],["system","user"]]`, sent.Get("[reasoning_effort,tools.#.function.name,messages.#.role]").Raw)
	assert.Contains(t, sent.Get("tools.0.function.parameters.properties.input.description").Str, "start: ANY")
	assert.Contains(t, sent.Get("tools.1.function.description").Str, "Waits in UTC.")
	assert.Equal(t, "tools.web_search, prompt_cache_key", reply.Header.Get("X-Context-Not-Carried"))

	var done []string
	events := eventsIn(reply.Body)
	for i, e := range events {
		assert.EqualValues(t, i, e.Get("sequence_number").Int())
		if e.Get("type").Str == "response.output_item.done" {
			done = append(done, e.Get("item").Raw)
		}
	}
	output := events[len(events)-1].Get("response.output")
	assert.JSONEq(t, list(done...), output.Raw)
	assert.Equal(t, `[["reasoning"],["message"],["custom_tool_call","sh","ls"],["function_call","sleep","clock","{\"n\":1}"],["message"]]`,
		output.Get("#.[type,name,namespace,input,arguments]").Raw)

	next := g.Do(http.MethodPost, "/auto/v1/responses", opening+","+strings.Join(done, ",")+
		`,{"type":"custom_tool_call_output","call_id":"a","output":"x"},{"type":"function_call_output","call_id":"b","output":"y"}]}`).OK()
	assert.Equal(t, []string{keyOf(t, reply), ""}, []string{keyOf(t, next), next.Header.Get("X-Session-Branched")})
	assert.Equal(t, `[{"name":"sh","arguments":"{\"input\":\"ls\"}"},{"name":"clock__sleep","arguments":"{\"n\":1}"}]`,
		gjson.Get(provider.takeOne(t).body, "messages.2.tool_calls.#.function").Raw)
}

func TestWhatCannotBeLeftOutIsRefusedByName(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{})
	const message, input = `"model":"m","messages":[{"role":"user","content":"Hi"}],`, `"model":"m","input":"Hi",`
	for _, tc := range []struct {
		route, body, param string
		status             int
	}{
		{"messages", message + `"tools":[{"type":"web_search_20250305","name":"web_search"}]`, "tools", 422},
		{"messages", message + `"mcp_servers":[{"name":"a"}]`, "mcp_servers", 422},
		{"messages", message + `"tools":[{"name":"f","input_schema":{}},{"name":"bash"}],"tool_choice":{"type":"tool","name":"bash"}`, "tool_choice", 422},
		{"messages", `"model":"m","messages":[{"role":"user","content":[{"type":"tool_result"}]}]`, "messages[0].content[0].tool_use_id", 400},
		{"messages", `"model":"m","messages":[{"role":"tool","content":"x"}]`, "messages[0].role", 400},
		{"messages", message + `"system":7`, "system", 400},
		{"responses", input + `"tools":[{"type":"file_search"}]`, "tools", 422},
		{"responses", input + `"prompt":{"id":"p"}`, "prompt", 422},
		{"responses", input + `"conversation":"c"`, "conversation", 400},
		{"responses", input + `"background":true`, "background", 400},
		{"responses", input + `"previous_response_id":"resp_1"`, "previous_response_id", 400},
		{"responses", `"model":"m","input":[{"type":"item_reference","id":"msg_1"},{"role":"user","content":"Hi"}]`, "input", 400},
		{"responses", `"model":"m","input":[{"role":"user","content":[{"type":"input_text"}]}]`, "input[0].content[0].text", 400},
		{"responses", `"model":"m"`, "input", 400},
	} {
		for _, base := range baseURLs {
			reply := g.Do(http.MethodPost, base+"/"+tc.route, "{"+tc.body+"}")
			assert.Equal(t, []any{tc.status, tc.param}, []any{reply.Status, reply.Get("error.param").Str}, "%s %s", base, reply.Body)
		}
	}
	assert.Empty(t, g.Model.Calls())
	assert.Empty(t, sessionKeys(g))
}

func TestOneSessionTakesClientsOfEveryAPIInTurn(t *testing.T) {
	t.Parallel()
	for _, api := range []string{"openai", "anthropic", "responses"} {
		g := tn.Start(t, tn.Options{Model: testmodel.Config{API: api}, Flags: []string{"--upstream-api", api}})
		for range 2 {
			g.Do(http.MethodPost, "/s/a/v1/messages", `{"model":"m","max_tokens":2000,"thinking":{"type":"adaptive"},"messages":[{"role":"user","content":"One"}]}`).OK()
			g.Do(http.MethodPost, "/s/a/v1/responses", `{"model":"m","input":"Two"}`).OK()
			g.Session("a").With("model", "m").Say("Three")
		}
		assertNoneRejected(t, g)
		assert.Len(t, lastTurnCall(g).Messages, 11, api)
		answer := g.Do(http.MethodPost, "/s/a/v1/messages", `{"model":"m","stream":true,"messages":[{"role":"user","content":"/new"}]}`).OK()
		assert.Contains(t, answer.Body, `"text":"[turnpipe]`)
		assert.Empty(t, g.Session("a").Messages())
	}
}

func TestTokensAreCountedByTheBackendOrElseEstimated(t *testing.T) {
	t.Parallel()
	request := tn.Object{"model": "m", "system": padded("Rules", 100), "messages": dialogue(padded("Hi", 400))}
	own, provider := startCanned(t, "anthropic", []string{`{"input_tokens":7}`})
	other := tn.Start(t, tn.Options{})
	for _, base := range baseURLs {
		assert.JSONEq(t, `{"input_tokens":7}`, own.Do(http.MethodPost, base+"/messages/count_tokens", request).OK().Body)
		assert.Equal(t, "POST /v1/messages/count_tokens", provider.takeOne(t).line)
		assert.InDelta(t, 510, other.Do(http.MethodPost, base+"/messages/count_tokens", request).OK().Get("input_tokens").Int(), 10)
	}
	assert.Empty(t, append(sessionKeys(own), sessionKeys(other)...))
	models := fetch(other, "/v1/models", "Anthropic-Version", "2023-06-01").OK()
	assert.Equal(t, `["model","test-model",false]`, models.Get("[data.0.type,first_id,has_more]").Raw)
}

func TestWhatWasMadeUpForAClientNeverReachesItsOwnProvider(t *testing.T) {
	t.Parallel()
	own := startProviderWithout(t, isDiscovery, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"content":[],"output":[]}`) })
	g, _ := startCanned(t, "openai", []string{`{"choices":[{"message":{"reasoning":"Hm.","content":"\n\n","tool_calls":[{"id":"a","function":{"name":"f"}}]}}]}`},
		configFlag(t, "backends: {a: {url: %q, api: anthropic}, r: {url: %[1]q, api: responses}}\nmodels: {claude: {backend: a}, gpt: {backend: r}}", own.url))

	request := requestTo("messages", false, "Hi")
	request["max_tokens"], request["thinking"] = 2000, tn.Object{"type": "enabled", "budget_tokens": 1024}
	content := g.Do(http.MethodPost, "/auto/v1/messages", request).OK().Get("content").Value()
	request["model"], request["messages"] = "claude", []any{
		tn.User("Hi"), tn.Object{"role": "assistant", "content": content}, tn.Object{"role": "user", "content": []any{tn.Object{"type": "tool_result", "tool_use_id": "a"}}},
	}
	g.Do(http.MethodPost, "/auto/v1/messages", request).OK()
	assert.Equal(t, `[["tool_use"]]`, gjson.Get(own.takeOne(t).body, "[thinking,messages.1.content.#.type]").Raw, "a loop with no thinking takes no budget")

	input := requestTo("responses", false, "Hi")
	output := g.Do(http.MethodPost, "/auto/v1/responses", input).OK().Get("output").Value().([]any)
	input["model"], input["input"] = "gpt", slices.Concat(dialogue("Hi"), output, []any{tn.Object{"type": "function_call_output", "call_id": "a", "output": ""}})
	for path, body := range map[string]tn.Object{
		"/v1/messages": request, "/auto/v1/messages/count_tokens": request, "/auto/v1/responses": input, "/v1/responses": input, "/v1/responses/compact": input,
	} {
		require.Contains(t, jsonText(t, body), "turnpipe")
		g.Do(http.MethodPost, path, body).OK()
		assert.NotContains(t, own.takeOne(t).body, "turnpipe", path)
	}
}

func TestWhatAClientsAPICannotShowOfAReplyIsNamed(t *testing.T) {
	t.Parallel()
	const (
		drawn = `{"choices":[{"message":{"role":"assistant","content":"Here.","annotations":[],"images":[{"image_url":{"url":"data:image/png;base64,AAAA"}}]}}]}`
		item  = `{"id":"r","status":"completed","output":[{"type":"image_generation_call","id":"i","result":"AAAA"},` +
			`{"type":"message","role":"assistant","content":[{"type":"output_text","text":"Here."}]}]}`
	)
	for _, tc := range []struct{ api, reply, own, want string }{
		{"openai", drawn, "chat/completions", "reply.images"}, {"responses", item, "responses", "reply.image_generation_call"},
	} {
		g, _ := startCanned(t, tc.api, []string{tc.reply})
		for _, route := range clientRoutes {
			named := g.Do(http.MethodPost, "/v1/"+route, requestTo(route, false, "Draw."), "X-Session-Key", route).OK().Header.Get("X-Context-Not-Carried")
			assert.Equal(t, route != tc.own, named == tc.want, "%s on %s: %q", route, tc.api, named)
		}
	}
}
