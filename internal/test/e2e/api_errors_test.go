package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

var clientRoutes = []string{"chat/completions", "messages", "responses"}

// requestTo returns one for that route, with the texts as messages of the user and the assistant in turn.
func requestTo(route string, stream bool, texts ...string) tn.Object {
	if route == "responses" {
		return tn.Object{"model": "m", "stream": stream, "input": dialogue(texts...)}
	}
	return tn.Object{"model": "m", "stream": stream, "max_tokens": 100, "messages": dialogue(texts...)}
}

func TestErrorsHaveTheShapeThatEachAPIsClientsActOn(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{Flags: []string{"--max-messages=2", "--max-retry-wait=1ms"}})
	post := func(route string, stream bool, texts ...string) tn.Response {
		return g.Do(http.MethodPost, "/auto/v1/"+route, requestTo(route, stream, texts...), "Accept", map[bool]string{true: "text/event-stream"}[stream])
	}
	tooLong := post("messages", true, "a", "b", "c")
	assert.Equal(t, `400 ["error","invalid_request_error"]`, fmt.Sprint(tooLong.Status, " ", tooLong.Get("[type,error.type]").Raw))
	assert.Regexp(t, "^prompt is too long", tooLong.Get("error.message").Str)
	assert.Equal(t, "context_length_exceeded", post("responses", false, "a", "b", "c").Refused(http.StatusBadRequest).Get("error.code").Str)

	const overflow = `{"error":{"message":"This model's maximum context length is 10 tokens.","code":"context_length_exceeded"}}`
	g.Model.SetRespond(func(*testmodel.Call) testmodel.Response { return testmodel.Response{Status: 400, Body: overflow} })
	for _, reply := range []tn.Response{post("responses", true, "a"), post("responses", true, "a", "b", "c")} {
		events := eventsIn(reply.OK().Body)
		assert.Equal(t, []string{"response.created", "response.in_progress", "error", "response.failed"}, column(events, "type"))
		assert.Equal(t, "context_length_exceeded", events[3].Get("response.error.code").Str)
	}

	for status, want := range map[int]string{429: "429 rate_limit_error 7", 503: "529 overloaded_error 7", 401: "401 authentication_error 7", 502: "502 api_error 7"} {
		g.Model.SetRespond(func(*testmodel.Call) testmodel.Response {
			return testmodel.Response{Status: status, Header: http.Header{"Retry-After": {"7"}}}
		})
		reply := post("messages", true, "a")
		assert.Equal(t, want, fmt.Sprint(reply.Status, " ", reply.Get("error.type").Str, " ", reply.Header.Get("Retry-After")))
	}

	g.Model.SetRespond(func(*testmodel.Call) testmodel.Response { return testmodel.Response{Text: "Half of it", Cut: true} })
	for route, want := range map[string]string{"messages": "error", "responses": "response.failed"} {
		types := column(eventsIn(post(route, true, "a").OK().Body), "type")
		assert.Equal(t, want, types[len(types)-1])
		assert.NotContains(t, types, "message_stop")
	}
	assert.Equal(t, "not_found_error", fetch(g, "/auto/v1/messages/batches").Get("error.type").Str)
}

func TestAWebSocketIsToldToUseHTTP(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{})
	for _, base := range baseURLs {
		fetch(g, base+"/responses", "Connection", "Upgrade", "Upgrade", "websocket").Refused(http.StatusUpgradeRequired, "POST")
	}
}

func TestABodyMayBePackedWithZstdWithinTheLimit(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{Flags: []string{"--max-request-bytes=10000"}})
	packer, err := zstd.NewWriter(nil)
	require.NoError(t, err)
	post := func(text string) tn.Response {
		packed := packer.EncodeAll([]byte(jsonText(t, requestTo("responses", false, text))), nil)
		return g.Do(http.MethodPost, "/auto/v1/responses", string(packed), "Content-Encoding", "zstd")
	}
	post("Hello").OK()
	assert.Equal(t, "Hello", sentText(lastTurnCall(g)))
	post(strings.Repeat("a", 1<<20)).Refused(http.StatusRequestEntityTooLarge, "max-request-bytes")
	g.Do(http.MethodPost, "/auto/v1/responses", "{}", "Content-Encoding", "zstd").Refused(http.StatusBadRequest, "could not be read")
}

func TestAStreamIsKeptAliveInItsOwnAPIWhileItWaits(t *testing.T) {
	t.Parallel()
	for route, want := range map[string]string{"chat/completions": ": keep-alive\n", "messages": "event: ping\n", "responses": ": keep-alive\n"} {
		t.Run(route, func(t *testing.T) {
			t.Parallel()
			g := startWindow(t, 2000, "--keep-alive=10ms", "--keep-recent-tokens=1")
			summary := newLatch()
			scriptSummaries(g, summary.hold)
			resp, err := g.Open(t.Context(), http.MethodPost, "/s/a/v1/"+route, requestTo(route, true, padded("a", 900), padded("b", 900), "c"))
			require.NoError(t, err)
			defer resp.Body.Close()
			summary.await(g)
			body := bufio.NewReader(resp.Body)
			line, err := body.ReadString('\n')
			require.NoError(t, err)
			assert.Equal(t, want, line)
			summary.open()
			rest, err := io.ReadAll(body)
			require.NoError(t, err)
			assert.Contains(t, string(rest), "Reply")
			assert.Equal(t, "true", resp.Trailer.Get("X-Context-Compacted"), "what was not known in time comes as a trailer")
		})
	}
}

func TestAnAgentsPromptIsTriedBeforeItIsCutToAGuessedWindow(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{Model: testmodel.Config{Window: 200_000}})
	texts := []string{padded("a", 70_000), "b", padded("c", 70_000)}
	g.Do(http.MethodPost, "/auto/v1/messages", requestTo("messages", false, texts...)).OK()
	assert.Equal(t, texts, sentTexts(lastTurnCall(g)))

	texts = append(texts, "Reply to message 3.", padded("d", 70_000))
	assert.Equal(t, "true", g.Do(http.MethodPost, "/auto/v1/messages", requestTo("messages", false, texts...)).OK().Header.Get("X-Context-Compacted"))
	require.Len(t, g.Model.Rejected(), 1)
	g.Do(http.MethodPost, "/s/other/v1/messages", requestTo("messages", false, texts...)).OK()
	assert.Len(t, g.Model.Rejected(), 1, "the window has been learned")
}

func TestAProvidersOwnErrorReachesAClientOfItsAPIWhole(t *testing.T) {
	t.Parallel()
	const limit = `{"type":"error","error":{"type":"usage_limit_reached","message":"Your usage limit is used up.","resets_at":7},"request_id":"r"}`
	for api, route := range map[string]string{"anthropic": "messages", "responses": "responses"} {
		g := tn.Start(t, tn.Options{Flags: []string{"--upstream-api", api}, Model: testmodel.Config{API: api, Respond: func(*testmodel.Call) testmodel.Response {
			return testmodel.Response{Status: http.StatusTooManyRequests, Body: limit, Header: http.Header{"X-Should-Retry": {"false"}}}
		}}})
		reply := g.Do(http.MethodPost, "/auto/v1/"+route, requestTo(route, true, "Hi"))
		assert.Equal(t, `429 false ["usage_limit_reached",7,"r"]`,
			fmt.Sprint(reply.Status, " ", reply.Header.Get("X-Should-Retry"), " ", reply.Get("[error.type,error.resets_at,request_id]").Raw))
	}
	g, _ := startCanned(t, "responses", []string{typedStream(`{"type":"response.created","response":{}}`,
		`{"type":"response.failed","response":{"status":"failed","error":{"code":"invalid_prompt","message":"No."}}}`)})
	events := eventsIn(g.Do(http.MethodPost, "/auto/v1/responses", requestTo("responses", true, "Hi")).OK().Body)
	assert.Equal(t, "invalid_prompt", events[len(events)-1].Get("response.error.code").Str)
}
