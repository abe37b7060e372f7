package e2e

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"mime"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"go.yaml.in/yaml/v3"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/backend"
	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

// documentedAPI is a client that holds each request and reply against docs/openapi.yaml.
type documentedAPI struct {
	*tn.Client
	t        *testing.T
	document gjson.Result
	// routes only matches, and its patterns are the document's operations.
	routes *http.ServeMux
	// unseen holds the operations that have not succeeded yet.
	unseen  map[string]bool
	schemas map[string]*jsonschema.Resolved
}

func loadOpenAPI(t *testing.T, client *tn.Client) *documentedAPI {
	text, err := os.ReadFile("../../../docs/openapi.yaml")
	require.NoError(t, err)
	var document any
	require.NoError(t, yaml.Unmarshal(text, &document))
	closeObjects(document)
	a := &documentedAPI{client, t, gjson.Parse(jsonText(t, document)), http.NewServeMux(), map[string]bool{}, map[string]*jsonschema.Resolved{}}
	for _, ref := range regexp.MustCompile(`\{"\$ref":"[^"]*"`).FindAllString(a.document.Raw, -1) {
		require.True(t, a.follow(gjson.Parse(ref+"}")).Exists(), "%s leads nowhere", ref)
	}
	for path, item := range a.document.Get("paths").Map() {
		for method := range a.follow(item).Map() {
			if operation := strings.ToUpper(method) + " " + path; method != "parameters" {
				a.routes.Handle(operation, http.NotFoundHandler())
				a.unseen[operation] = true
			}
		}
	}
	return a
}

// closeObjects makes a member that is not documented an error. The document itself
// leaves room for those of later releases.
func closeObjects(value any) {
	switch v := value.(type) {
	case []any:
		for _, element := range v {
			closeObjects(element)
		}
	case map[string]any:
		closeObjects(slices.Collect(maps.Values(v)))
		if v["properties"] != nil && v["additionalProperties"] == nil {
			v["additionalProperties"] = false
		}
	}
}

func (a *documentedAPI) follow(part gjson.Result) gjson.Result {
	if ref, isRef := strings.CutPrefix(part.Get("$ref").Str, "#/"); isRef {
		return a.document.Get(strings.ReplaceAll(ref, "/", "."))
	}
	return part
}

// validate checks JSON text against a media type's schema, if that has one.
func (a *documentedAPI) validate(what string, media gjson.Result, text string) {
	a.t.Helper()
	schema := media.Get("schema").Raw
	if schema == "" {
		return
	}
	if a.schemas[schema] == nil {
		whole := fmt.Sprintf(`{"allOf":[%s],"$defs":%s}`, schema, a.document.Get("components.schemas").Raw)
		var root jsonschema.Schema
		require.NoError(a.t, json.Unmarshal([]byte(strings.ReplaceAll(whole, "#/components/schemas/", "#/$defs/")), &root))
		resolved, err := root.Resolve(nil)
		require.NoError(a.t, err)
		a.schemas[schema] = resolved
	}
	var value any
	require.NoError(a.t, json.Unmarshal([]byte(text), &value), what)
	assert.NoError(a.t, a.schemas[schema].Validate(value), "%s: %.1000s", what, text)
}

// lookUp returns the operation that a request is for, and checks the request against it.
func (a *documentedAPI) lookUp(method, path string, body any, headers []string) (name string, operation gjson.Result) {
	a.t.Helper()
	r := httptest.NewRequest(method, path, nil)
	_, name = a.routes.Handler(r)
	require.NotEmpty(a.t, name, "%s %s is not documented", method, path)
	item := a.follow(a.document.Get("paths").Map()[strings.TrimPrefix(name, method+" ")])
	operation = item.Get(strings.ToLower(method))

	var declared []string
	for _, p := range slices.Concat(item.Get("parameters").Array(), operation.Get("parameters").Array()) {
		declared = append(declared, a.follow(p).Get("in").Str+" "+a.follow(p).Get("name").Str)
	}
	for parameter := range r.URL.Query() {
		assert.Contains(a.t, declared, "query "+parameter, name)
	}
	for header := range slices.Chunk(headers, 2) {
		assert.Contains(a.t, declared, "header "+header[0], name)
	}
	documented := a.follow(operation.Get("requestBody"))
	if body == nil {
		assert.False(a.t, documented.Get("required").Bool(), "%s needs no body", name)
	} else if assert.True(a.t, documented.Exists(), "%s takes a body", name) {
		a.validate("the request of "+name, documented.Get("content.application/json"), jsonText(a.t, body))
	}
	return name, operation
}

func (a *documentedAPI) checkReply(name string, operation gjson.Result, reply tn.Response) {
	a.t.Helper()
	documented := operation.Get("responses.default")
	if reply.Status < http.StatusBadRequest {
		documented = operation.Get(fmt.Sprint("responses.", reply.Status))
		delete(a.unseen, name)
		known := []string{"x-content-type-options", "x-accel-buffering"}
		for header := range a.follow(documented).Get("headers").Map() {
			known = append(known, strings.ToLower(header))
		}
		for header := range reply.Header {
			if strings.HasPrefix(header, "X-") || header == "Idempotent-Replayed" || header == "Server-Timing" {
				assert.Contains(a.t, known, strings.ToLower(header), name)
			}
		}
	}
	mediaType, _, _ := mime.ParseMediaType(reply.Header.Get("Content-Type"))
	media, isDocumented := a.follow(documented).Get("content").Map()[mediaType]
	require.True(a.t, isDocumented, "%s answers %d with %q", name, reply.Status, mediaType)
	if mediaType == "application/json" {
		a.validate(name, media, reply.Body)
		return
	}
	for line := range strings.Lines(reply.Body) {
		if data, isData := strings.CutPrefix(line, "data: "); mediaType != "text/event-stream" || isData && data != "[DONE]\n" {
			a.validate(name, media, data)
		}
	}
}

func (a *documentedAPI) send(status int, request string, body any, headers ...string) tn.Response {
	a.t.Helper()
	method, path, _ := strings.Cut(request, " ")
	name, operation := a.lookUp(method, path, body, headers)
	reply := a.Do(method, path, body, headers...)
	require.NoError(a.t, reply.Err)
	require.Equal(a.t, status, reply.Status, "%s: %s", request, reply.Body)
	a.checkReply(name, operation, reply)
	return reply
}

func (a *documentedAPI) ok(request string, body any, headers ...string) tn.Response {
	a.t.Helper()
	return a.send(http.StatusOK, request, body, headers...)
}

// tail checks the first event of a stream that does not end, which cause brings about.
func (a *documentedAPI) tail(path string, cause func(), headers ...string) {
	a.t.Helper()
	name, operation := a.lookUp(http.MethodGet, path, nil, headers)
	resp, err := a.Open(a.t.Context(), http.MethodGet, path, nil, headers...)
	require.NoError(a.t, err)
	defer resp.Body.Close()
	cause()
	lines := bufio.NewScanner(resp.Body)
	for !strings.HasPrefix(lines.Text(), "data: ") {
		require.True(a.t, lines.Scan(), "%s sent no event", name)
	}
	a.checkReply(name, operation, tn.Response{Status: resp.StatusCode, Header: resp.Header, Body: lines.Text()})
}

func TestEveryOperationAnswersAsTheOpenAPIDocumentSays(t *testing.T) {
	t.Parallel()
	broken := newRecorder()
	broken.on("assemble", func(context.Context, recorded, any) error { return errors.New("broken") })
	embedder := configFlag(t, "backends: {a: {url: %q}}\nmodels: {embedder: {backend: a}}", startProvider(t, answerOK).url)
	g := tn.StartAlone(t, tn.Options{Engines: []engine.Engine{broken}, Flags: []string{"--context-window=8000", "--keep-recent-tokens=200", embedder}})
	api := loadOpenAPI(t, &g.Client)
	api.tryChat(g)
	api.tryInference()
	api.trySessions()
	api.tryHosts()
	api.trySubagents()
	api.tryPlugins()
	api.tryHistory()
	api.tryRun()

	api.ok("GET /healthz", nil)
	api.ok("GET /readyz", nil)
	api.ok("GET /metrics", nil)
	api.ok("POST /api/v1/admin/verify?acceptGaps=true", nil)
	api.ok("POST /api/v1/admin/rebuild", nil)
	api.ok("GET /api/v1/usage?since=2001-01-01", nil)
	api.ok("GET /api/v1/admin/usage", nil)
	api.ok("GET /api/v1/shadow?key=demo", nil)
	api.ok("GET /api/v1/admin/shadow", nil)
	api.ok("GET /api/v1/admin/nodes", nil)
	api.ok("GET /api/v1/admin/tenants", nil)
	backup := api.ok("GET /api/v1/admin/backup", nil).Body
	api.Client = &tn.StartAlone(t, tn.Options{}).Client
	api.send(http.StatusConflict, "POST /api/v1/admin/nodes/n1/remove?acceptLoss=true", nil)
	delete(api.unseen, "POST /api/v1/admin/nodes/{name}/remove") // it succeeds only in a cluster, where the tests of `pipeline nodes` call it
	api.send(http.StatusBadRequest, "POST /api/v1/admin/restore", "no backup")
	api.ok("POST /api/v1/admin/restore", backup)
	assert.Empty(t, api.unseen, "this test has to call each operation")
}

const documentedSession = "/api/v1/sessions/demo"

func chatBody(messages ...any) tn.Object { return tn.Object{"model": "test", "messages": messages} }

func (a *documentedAPI) tryChat(g *tn.Gateway) {
	const chat = "POST /s/demo/v1/chat/completions"
	a.ok("POST /v1/chat/completions", chatBody(tn.User("No session")))
	a.ok("POST /v1/chat/completions", chatBody(tn.User("Tick")), "X-OpenClaw-Session-Key", "other", "X-Heartbeat", "true", "X-Tenant", "acme")
	a.ok("POST /v1/chat/completions", chatBody(tn.System("Be brief."), picture('a', 40)), "X-Session-Key", "demo")
	a.ok(chat, chatBody(append(exchanges("m", 3, 300), tn.User("Branch"))...), "X-Session-History", "full")

	const auto = "POST /auto/v1/chat/completions"
	a.ok(auto, chatBody(dialogue("A", "a", "B")...), "X-Session-Key", "found")
	a.ok(auto, chatBody(tn.System("Give a title."), tn.User("A")), "X-Session-Key", "found")
	a.ok(auto, chatBody(dialogue("Summary", "Reply to message 3.", "C")...), "X-Session-Key", "found")
	a.ok("GET /api/v1/sessions/found/prompts", nil)

	streamed := chatBody(tn.User("Stream"))
	streamed["stream"], streamed["stream_options"] = true, tn.Object{"include_usage": true}
	a.ok(chat, streamed, "Idempotency-Key", "once")
	a.ok(chat, streamed, "Idempotency-Key", "once")
	a.send(http.StatusConflict, chat, chatBody(tn.User("Other")), "Idempotency-Key", "once")

	scriptTurns(g, testmodel.Response{Status: http.StatusForbidden}, callingTools("c1"))
	a.send(http.StatusForbidden, chat, chatBody(tn.User("Fail")))
	a.ok(chat, chatBody(tn.User("Read")))
	a.ok("GET "+documentedSession, nil)
	a.ok(chat, chatBody(tn.Result("c1", "text")))
}

func (a *documentedAPI) tryInference() {
	for _, base := range baseURLs {
		a.ok("POST "+base+"/messages", tn.Object{"model": "test", "top_k": 1, "messages": dialogue("Hi")})
		a.send(http.StatusBadRequest, "POST "+base+"/messages", chatBody(tn.System("Alone")))
		a.ok("POST "+base+"/messages/count_tokens", chatBody(tn.User("Hi")))
		a.ok("POST "+base+"/responses", tn.Object{"model": "test", "input": "Hi"})
		a.ok("GET "+base+"/models", nil)
		a.ok("GET "+base+"/models/embedder", nil)
		for _, route := range backend.InferenceRoutes {
			a.ok("POST "+base+"/"+route, tn.Object{"model": "embedder", "input": "text"})
		}
	}
}

func (a *documentedAPI) trySessions() {
	const s = documentedSession
	first := a.ok("GET "+s+"/messages?limit=1", nil).Get("next").Str
	a.ok("PUT "+s+"/pins/"+first, nil)
	a.ok("GET "+s+"/messages", nil)
	a.ok("GET "+s+"/messages?format=openai&cursor="+first, nil)
	a.ok("GET "+s+"/entries?count=2&last="+first, nil)
	a.ok("DELETE "+s+"/pins/"+first, nil)
	assert.NotEmpty(a.t, a.ok("GET "+s+"/search?q=branch&limit=2", nil).Get("data").Array())

	assert.True(a.t, a.ok("POST "+s+"/compact", tn.Object{"focus": "names", "model": "test"}).Get("compacted").Bool())
	a.ok("POST "+s+"/fork", tn.Object{"sessionKey": "fork", "at": first})
	a.ok("PUT /api/v1/sessions/fork/engine", tn.Object{"id": "legacy"})
	a.ok("DELETE /api/v1/sessions/fork/engine", nil)
	a.ok("POST /api/v1/sessions/fork/reset", nil)
	a.ok("DELETE /api/v1/sessions/fork", nil)
	a.send(http.StatusNotFound, "GET /api/v1/sessions/none", nil)

	for _, format := range []string{"turnpipe", "openai", "openclaw"} {
		a.ok("POST /api/v1/sessions/"+format+"/import", a.ok("GET "+s+"/export?format="+format, nil).Body)
	}
	a.ok("POST /api/v1/sessions/turnpipe/uncompact", nil)
	a.send(http.StatusAccepted, "POST /api/v1/sessions/turnpipe/compact", tn.Object{"background": true, "model": "test"})
	a.ok("GET /api/v1/sessions", nil)
}

func (a *documentedAPI) tryHosts() {
	const s = "/api/v1/sessions/host"
	a.ok("POST "+s+"/assemble", nil)
	a.ok("POST "+s+"/assemble?format=openai", nil)
	a.ok("POST "+s+"/entries", tn.Object{"leafId": "e2", "entries": []tn.Object{
		{"id": "e1", "message": tn.User("Hello")}, {"id": "e2", "parentId": "e1", "message": tn.Assistant("Hi")},
	}})
	a.ok("POST "+s+"/turns", tn.Object{"advancementKey": "t1", "messages": dialogue("More", "Yes"), "isHeartbeat": false})
	a.ok("POST "+s+"/compact", tn.Object{"written": tn.Object{"summary": "A greeting.", "firstKeptEntryId": "e2"}})
	a.ok("POST "+s+"/assemble", tn.Object{"prompt": "Next", "tokenBudget": 1000, "model": "test", "availableTools": []string{"read"}})
	a.ok("GET "+s+"/tools", nil)
	a.send(http.StatusNotFound, "POST "+s+"/tools", tn.Object{"name": "read", "arguments": tn.Object{}, "toolCallId": "c", "tokenBudget": 100})
}

func (a *documentedAPI) trySubagents() {
	const children = documentedSession + "/subagents"
	a.ok("GET "+children, nil)
	id := a.ok("POST "+children, tn.Object{"childSessionKey": "a", "contextMode": "fork", "ttlMs": 600_000, "lightContext": true}).Get("id").Str
	a.ok("POST "+children+"/"+id+"/start", nil)
	a.ok("GET /api/v1/sessions", nil)
	a.ok("POST "+children+"/"+id+"/end", tn.Object{"reason": "released"})
	id = a.ok("POST "+children, tn.Object{"childSessionKey": "b", "start": false}).Get("id").Str
	a.ok("POST "+children+"/"+id+"/rollback", nil)
	a.ok("GET "+children, nil)
}

// tryPlugins selects an engine that fails, so that the replies show a quarantine.
func (a *documentedAPI) tryPlugins() {
	a.ok("POST /api/v1/engines/legacy/check", nil)
	a.ok("POST /api/v1/plugins", tn.Object{"id": "absent"})
	a.ok("PUT /api/v1/slots/contextEngine", tn.Object{"id": "rec"})
	a.ok("GET /api/v1/slots", nil)
	assert.NotEmpty(a.t, a.ok("POST /s/demo/v1/chat/completions", chatBody(tn.User("Anyone?"))).Header.Get("X-Context-Degraded"))
	a.ok("POST "+documentedSession+"/tools", tn.Object{"name": "read"})
	a.ok("GET /api/v1/engines", nil)
	a.ok("GET /api/v1/plugins", nil)
	a.ok("GET /api/v1/admin/status", nil)
	a.ok("GET /api/v1/admin/doctor", nil)
	a.ok("POST /api/v1/engines/rec/release", nil)
	a.ok("POST /api/v1/plugins/absent/disable", nil)
	a.ok("POST /api/v1/plugins/absent/enable", nil)
	a.ok("DELETE /api/v1/plugins/absent", nil)
}

func (a *documentedAPI) tryHistory() {
	const s = documentedSession
	a.ok("GET "+s, nil)
	a.ok("GET "+s+"/events", nil)
	a.ok("GET "+s+"/timeline", nil)
	prompt := s + "/prompts/" + url.PathEscape(a.ok("GET "+s+"/prompts", nil).Get("data.@reverse.0.id").Str)
	a.ok("GET "+prompt, nil)
	a.ok("GET "+prompt+"?format=openai", nil)
	a.ok("GET "+prompt+"/sources?find=word", nil)
	a.ok("POST "+s+"/what-if", tn.Object{"engine": "legacy", "contextWindow": 8000, "step": "1", "find": "word"})
	a.tail(s+"/events?follow=true", func() {}, "Last-Event-ID", "1")
	a.tail("/api/v1/events", func() { a.ok("POST "+s+"/reset", nil) })
}
