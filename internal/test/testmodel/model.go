// Package testmodel is a strict stand-in for an OpenAI-compatible model.
//
// It refuses what real providers refuse, counts tokens for itself, and records
// every call. It shares no code with the gateway, so that a mistake there is
// not repeated by the judge of it.
package testmodel

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
)

// maxBodyBytes applies when Config.MaxBytes is not set.
const maxBodyBytes = 256 << 20

// Config shapes a model. The zero value accepts any valid request.
type Config struct {
	// API is the wire format, as the gateway's configuration names it. Empty means "openai".
	API string
	// Profile adds one provider's own rules to the API "openai".
	Profile string
	// Window bounds the prompt's tokens plus max_tokens or
	// max_completion_tokens. Zero means no bound.
	Window int
	// MaxBytes bounds a request's body, on pain of a 413. Zero means 256 MiB.
	MaxBytes int
	// Scale multiplies token counts, to act as a model with another tokenizer.
	// Zero means 1.
	Scale float64
	// AnyOrder takes a system message in mid-conversation and an assistant's message last, as
	// OpenAI does and stricter providers do not.
	AnyOrder bool
	// Key, if set, must be the bearer token. Like a real provider, the model
	// echoes a wrong one.
	Key string
	// OnlyRejected lists no other calls, which a long run has no memory for.
	OnlyRejected bool
	// Respond answers the calls that are not rejected, and may run
	// concurrently. Nil means [Default].
	Respond func(*Call) Response
}

// apis holds, for each wire format, what adds its routes to a model's server.
// Their handlers pass every call to [Model.record].
var apis = map[string]func(*Model, *http.ServeMux){
	"openai":    serveChat,
	"anthropic": serveAnthropic,
	"responses": serveResponses,
}

func serveChat(m *Model, mux *http.ServeMux) {
	mux.HandleFunc("POST /v1/chat/completions", m.chat)
	mux.HandleFunc("GET /v1/models", m.models)
}

// Model is a running stand-in. Its methods are safe for concurrent use.
type Model struct {
	// URL is the base URL, ending in /v1.
	URL string

	cfg Config
	// threads holds the conversation that each stored response ends, by its id.
	threads sync.Map

	mu      sync.Mutex
	respond func(*Call) Response
	calls   []Call // every call, for as long as the test lasts
	count   int
}

// Start serves a model on loopback until the test ends. The contexts of calls
// still running then are cancelled.
func Start(t testing.TB, cfg Config) *Model {
	t.Helper()
	if cfg.MaxBytes == 0 {
		cfg.MaxBytes = maxBodyBytes
	}
	if cfg.Scale == 0 {
		cfg.Scale = 1
	}
	m := &Model{cfg: cfg}
	m.SetRespond(cfg.Respond)

	serve := apis[cmp.Or(cfg.API, "openai")]
	if serve == nil {
		t.Fatalf("testmodel: there is no API %q", cfg.API)
	}
	mux := http.NewServeMux()
	serve(m, mux)
	ctx, cancel := context.WithCancel(context.Background())
	server := httptest.NewUnstartedServer(mux)
	server.Config.BaseContext = func(net.Listener) context.Context { return ctx }
	server.Start()
	t.Cleanup(func() {
		cancel()
		server.CloseClientConnections()
		server.Close()
	})
	m.URL = server.URL + "/v1"
	return m
}

// SetRespond changes how later calls are answered. Nil means [Default].
func (m *Model) SetRespond(respond func(*Call) Response) {
	if respond == nil {
		respond = Default
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.respond = respond
}

// Calls returns copies of the chat calls so far, rejected ones included, oldest
// first. A call is listed before it is answered.
func (m *Model) Calls() []Call {
	return m.copies(func(Call) bool { return true })
}

// Rejected returns copies of the calls that the model itself refused, for their
// shape, size or key. Errors scripted through Respond are not among them.
func (m *Model) Rejected() []Call {
	return m.copies(func(c Call) bool { return c.Rejected != "" })
}

func (m *Model) copies(keep func(Call) bool) []Call {
	m.mu.Lock()
	recorded := slices.Clip(m.calls) // entries are never changed once appended
	m.mu.Unlock()
	var calls []Call
	for _, call := range recorded {
		if keep(call) {
			calls = append(calls, call.clone())
		}
	}
	return calls
}

func (m *Model) chat(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(io.LimitReader(r.Body, maxBodyBytes+1))
	if err != nil {
		return // the client has gone
	}
	req, malformed := parse(body)
	call := req.call(body)
	call.Header, call.Context = r.Header.Clone(), r.Context()
	call.Tokens = m.scale(req.tokens())
	refused := m.judge(&call, req, malformed)
	if refused != nil {
		call.Rejected = refused.message
	}

	number, respond := m.record(call)
	if refused != nil {
		refused.write(w)
		return
	}
	a := answer{Response: respond(&call), call: &call, number: number, scale: m.scale, profile: m.cfg.Profile}
	// Mistral has no stream_options, and reports usage unasked.
	a.write(w, m.cfg.Profile == "mistral" || req.StreamOptions != nil && req.StreamOptions.IncludeUsage)
}

// record lists a call, and returns its number, from 1, and what answers it.
func (m *Model) record(call Call) (number int, respond func(*Call) Response) {
	call = call.clone()
	m.mu.Lock()
	defer m.mu.Unlock()
	if call.Rejected != "" || !m.cfg.OnlyRejected {
		m.calls = append(m.calls, call)
	}
	m.count++
	return m.count, m.respond
}

// judge applies the checks in the order that a provider's front end does.
func (m *Model) judge(call *Call, req *request, malformed *refusalError) *refusalError {
	if len(call.Body) > m.cfg.MaxBytes {
		message := fmt.Sprintf("The request is over the limit of %d bytes.", m.cfg.MaxBytes)
		return &refusalError{status: http.StatusRequestEntityTooLarge, code: "request_too_large", message: message}
	}
	if refused := m.authorise(call.Header); refused != nil {
		return refused
	}
	if malformed != nil {
		return malformed
	}
	if refused := req.check(m.cfg.AnyOrder); refused != nil {
		return refused
	}
	if refused := req.checkProfile(m.cfg.Profile); refused != nil {
		return refused
	}
	if output := req.outputTokens(); m.cfg.Window > 0 && call.Tokens+output > m.cfg.Window {
		return overflow(m.cfg.Window, call.Tokens, output)
	}
	return nil
}

func (m *Model) authorise(header http.Header) *refusalError {
	got := header.Get("Authorization")
	if m.cfg.Key == "" || got == "Bearer "+m.cfg.Key {
		return nil
	}
	return &refusalError{status: http.StatusUnauthorized, code: "invalid_api_key", message: fmt.Sprintf("Wrong API key: %q.", got)}
}

func (m *Model) models(w http.ResponseWriter, r *http.Request) {
	if refused := m.authorise(r.Header); refused != nil {
		refused.write(w)
		return
	}
	model := object{"id": "test-model", "object": "model", "created": created, "owned_by": "testmodel"}
	writeJSON(w, http.StatusOK, object{"object": "list", "data": []object{model}})
}

func (m *Model) scale(tokens int) int { return int(math.Ceil(float64(tokens) * m.cfg.Scale)) }
