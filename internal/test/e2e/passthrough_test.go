package e2e

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/internal/backend"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

const providerKey = "sk-of-the-operator"

var baseURLs = []string{"/v1", "/s/demo/v1", "/auto/v1"}

// anyProvider takes every route, and keeps the requests that it got.
type anyProvider struct {
	url string

	mu       sync.Mutex
	requests []providerRequest
}

type providerRequest struct {
	// line is the method and the path, as they were sent.
	line, body string
	header     http.Header
}

func startProvider(t *testing.T, answer http.HandlerFunc) *anyProvider {
	return startProviderWithout(t, func(*http.Request) bool { return false }, answer)
}

// isDiscovery is true of the gateway's questions about a model's limits.
func isDiscovery(r *http.Request) bool {
	return r.Method == http.MethodGet && (strings.HasSuffix(r.URL.Path, "/models") || strings.HasSuffix(r.URL.Path, "/api/ps"))
}

// startProviderWithout starts one that lacks some routes, and does not keep the requests for them.
func startProviderWithout(t *testing.T, lacks func(*http.Request) bool, answer http.HandlerFunc) *anyProvider {
	p := &anyProvider{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if lacks(r) {
			http.NotFound(w, r)
			return
		}
		body, _ := io.ReadAll(r.Body)
		p.mu.Lock()
		p.requests = append(p.requests, providerRequest{r.Method + " " + r.RequestURI, string(body), r.Header})
		p.mu.Unlock()
		r.Body = io.NopCloser(bytes.NewReader(body))
		w.Header().Set("Content-Type", "application/json")
		answer(w, r)
	}))
	t.Cleanup(server.Close)
	p.url = server.URL + "/v1"
	return p
}

// take returns the requests since it was last called.
func (p *anyProvider) take() []providerRequest {
	p.mu.Lock()
	defer p.mu.Unlock()
	requests := p.requests
	p.requests = nil
	return requests
}

func (p *anyProvider) takeOne(t *testing.T) providerRequest {
	t.Helper()
	requests := p.take()
	require.Len(t, requests, 1)
	return requests[0]
}

func answerOK(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"id": "real", "extra": 1.0}`) }

// startPassing starts a gateway that has a token, and whose every HTTP backend is one provider.
func startPassing(t *testing.T, answer http.HandlerFunc, flags ...string) (*tn.Gateway, *anyProvider) {
	p := startProvider(t, answer)
	config := configFlag(t, `
backends:
  named: {url: %[1]q, key-env: PIPELINE_NAMED}
  threads: {url: %[1]q, api: responses}
  claude: {url: %[1]q, api: anthropic}
  agent: {api: command, command: [cat]}
models:
  alias: {backend: named, name: real}
  "or/*": {backend: named, name: "*"}
  threads: {backend: threads}
  claude: {backend: claude}
  agent: {backend: agent}`, p.url)
	env := map[string]string{"PIPELINE_NAMED": providerKey, "PIPELINE_UPSTREAM_KEY": "sk-upstream-1", "PIPELINE_TOKEN": "the-gateways-own-token"}
	return tn.Start(t, tn.Options{Env: env, Flags: slices.Concat(flags, []string{config, "--upstream=" + p.url})}), p
}

// noise is not text, and read as JSON it nests deeply.
func noise(size int) string {
	random := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(random)
	return strings.Repeat("[", 2000) + `"` + strings.Repeat("[", 2000) + string(random)
}

// uploadForm returns a form with a file, and after it the models.
func uploadForm(t *testing.T, file string, models ...string) (body, contentType string) {
	var text strings.Builder
	form := multipart.NewWriter(&text)
	part, err := form.CreateFormFile("file", "talk.wav")
	require.NoError(t, err)
	fmt.Fprint(part, file)
	for _, model := range models {
		require.NoError(t, form.WriteField("model", model))
	}
	require.NoError(t, form.Close())
	return text.String(), form.FormDataContentType()
}

func TestInferenceRoutesPassThroughUnderEveryBaseURL(t *testing.T) {
	t.Parallel()
	g, p := startPassing(t, answerOK)
	stranger := tn.Client{T: t, URL: g.URL}
	for _, base := range baseURLs {
		stranger.Do(http.MethodGet, base+"/models/alias", nil).Refused(http.StatusUnauthorized)
		for _, route := range backend.InferenceRoutes {
			const body = `{"model":"alias","input":[1.0],"unknown":true}`
			stranger.Do(http.MethodPost, base+"/"+route, body).Refused(http.StatusUnauthorized)
			reply := g.Do(http.MethodPost, base+"/"+route+"?mine=1", body, "X-Session-Key", "demo", "OpenAI-Project", "other").OK()
			assert.Equal(t, `{"id": "real", "extra": 1.0}`, reply.Body)

			got := p.takeOne(t)
			assert.Equal(t, "POST /v1/"+route, got.line)
			assert.Equal(t, strings.Replace(body, "alias", "real", 1), got.body)
			assert.Equal(t, "Bearer "+providerKey, got.header.Get("Authorization"))
			assert.Empty(t, got.header.Get("X-Session-Key")+got.header.Get("OpenAI-Project"))
		}
	}
	for body, authorization := range map[string]string{
		`{ "model": "unlisted" }`: "Bearer sk-upstream-1", `{ "input": "no model" }`: "Bearer sk-upstream-1", `{ "model": "threads" }`: "",
	} {
		g.Do(http.MethodPost, "/v1/moderations", body).OK()
		got := p.takeOne(t)
		assert.Equal(t, body, got.body)
		assert.Equal(t, authorization, got.header.Get("Authorization"))
	}
	assert.Empty(t, g.List("/api/v1/sessions"))
}

func TestAnUploadIsRoutedByItsFormAndKeepsItsFile(t *testing.T) {
	t.Parallel()
	file := noise(1 << 20)
	g, p := startPassing(t, func(w http.ResponseWriter, r *http.Request) {
		if upload, header, err := r.FormFile("file"); assert.NoError(t, err) {
			got, _ := io.ReadAll(upload)
			fmt.Fprintf(w, `{"text":"%s %s %t"}`, r.Form["model"], header.Filename, string(got) == file)
		}
	})
	sdk := openai.NewClient(option.WithBaseURL(g.URL+"/auto/v1"), option.WithAPIKey(g.Token))
	heard, err := sdk.Audio.Transcriptions.New(t.Context(), openai.AudioTranscriptionNewParams{
		Model: "or/vendor/whisper", File: openai.File(strings.NewReader(file), "talk.wav", "audio/wav"),
	})
	require.NoError(t, err)
	assert.Equal(t, "[vendor/whisper] talk.wav true", heard.Text)
	assert.Contains(t, p.takeOne(t).body, "Content-Type: audio/wav")

	body, contentType := uploadForm(t, file, "unlisted")
	assert.Equal(t, "[unlisted] talk.wav true", g.Do(http.MethodPost, "/v1/images/edits", body, "Content-Type", contentType).OK().Get("text").Str)
	assert.True(t, body == p.takeOne(t).body, "a form that needs no change goes as it came")
}

func TestAPassedReplyArrivesPieceByPieceAndUnchanged(t *testing.T) {
	t.Parallel()
	for contentType, pieces := range map[string][2]string{
		"audio/mpeg":        {"\xff\xfb no line ends here", `"error" ` + providerKey + noise(100_000)},
		"text/event-stream": {"data: {}\n\n", "data: [DONE]\n\n"},
		"application/json":  {"[\n", strings.Repeat("0.125, ", 10<<20) + "0]"},
	} {
		firstRead := make(chan struct{})
		g, _ := startPassing(t, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", contentType)
			_, _ = io.WriteString(w, pieces[0])
			w.(http.Flusher).Flush()
			select {
			case <-firstRead:
				_, _ = io.WriteString(w, pieces[1])
			case <-r.Context().Done():
			}
		})
		resp, err := g.Open(t.Context(), http.MethodPost, "/v1/audio/speech", tn.Object{"model": "alias"})
		require.NoError(t, err)
		first := make([]byte, len(pieces[0]))
		_, err = io.ReadFull(resp.Body, first)
		require.NoError(t, err)
		close(firstRead)
		rest, err := io.ReadAll(resp.Body)
		require.NoError(t, err)
		resp.Body.Close()
		assert.Equal(t, contentType, resp.Header.Get("Content-Type"))
		assert.True(t, pieces == [2]string{string(first), string(rest)}, contentType)
	}
}

func TestAProvidersFailurePassesThroughWithoutItsKey(t *testing.T) {
	t.Parallel()
	g, _ := startPassing(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/v1/audio/speech" {
			w.Header().Set("Content-Type", "audio/mpeg")
			w.Header().Set("Content-Length", "1000")
		} else {
			w.WriteHeader(http.StatusUnauthorized)
		}
		fmt.Fprintf(w, `{"error":{"message":"bad %s","type":"auth","param":null,"code":null}}`, providerKey)
	})
	g.Do(http.MethodPost, "/v1/embeddings", tn.Object{"model": "alias"}).Refused(http.StatusUnauthorized, "bad [redacted]")
	fetch(g, "/v1/models/alias").Refused(http.StatusUnauthorized, "bad [redacted]")
	assert.NotContains(t, g.Log(), providerKey)
	assert.ErrorIs(t, g.Do(http.MethodPost, "/v1/audio/speech", tn.Object{"model": "alias"}).Err, io.ErrUnexpectedEOF, "audio that was cut")
}

func TestWhatCannotPassThroughNeverReachesTheProvider(t *testing.T) {
	t.Parallel()
	g, p := startPassing(t, answerOK, "--max-request-bytes=64KiB")
	for _, base := range baseURLs {
		for _, route := range []string{
			"files", "files/f/content", "uploads", "batches", "fine_tuning/jobs", "vector_stores", "assistants", "chat/completions/stored",
			"organization/admin_api_keys", "realtime/client_secrets", "audio/voices", "load_lora_adapter",
		} {
			for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodDelete} {
				g.Do(method, base+"/"+route, "{}").Refused(http.StatusNotFound, "provider's account", "embeddings")
			}
		}
		for _, route := range []string{"embeddings/../files", "embeddings/%2e%2e/files", "embeddings%2F..%2Ffiles"} {
			g.Do(http.MethodPost, base+"/"+route, "{}").Refused(http.StatusNotFound, "no such route")
		}
		g.Do(http.MethodDelete, base+"/models/alias", nil).Refused(http.StatusMethodNotAllowed)
		fetch(g, base+"/embeddings").Refused(http.StatusMethodNotAllowed)
	}

	const path = "/v1/audio/transcriptions"
	for _, model := range []string{"claude", "agent"} {
		g.Do(http.MethodPost, path, tn.Object{"model": model}).Refused(http.StatusUnprocessableEntity, model, "audio/transcriptions")
	}
	g.Do(http.MethodPost, path, "{").Refused(http.StatusBadRequest, "JSON")
	g.Do(http.MethodPost, path, tn.Object{"model": 1}).Refused(http.StatusBadRequest, "model")
	g.Do(http.MethodPost, path, tn.Object{"input": padded("", 20_000)}).Refused(http.StatusRequestEntityTooLarge, "max-request-bytes")

	body, contentType := uploadForm(t, noise(100_000), "alias")
	g.Do(http.MethodPost, path, body, "Content-Type", contentType).Refused(http.StatusRequestEntityTooLarge, "max-request-bytes")
	body, contentType = uploadForm(t, "sound", "alias", "other")
	g.Do(http.MethodPost, path, body, "Content-Type", contentType).Refused(http.StatusBadRequest, "model", "once")
	g.Do(http.MethodPost, path, body, "Content-Type", "multipart/form-data").Refused(http.StatusBadRequest, "boundary")
	g.Do(http.MethodPost, path, body[:strings.Index(body, "sound")+2], "Content-Type", contentType).Refused(http.StatusBadRequest, "multipart")
	assert.Empty(t, p.take())
}

func TestInferenceNeedsARealBackendForItsModel(t *testing.T) {
	t.Parallel()
	g := tn.StartAlone(t, tn.Options{Flags: []string{"--upstream="}})
	g.Do(http.MethodPost, "/v1/embeddings", tn.Object{"model": "offline"}).Refused(http.StatusUnprocessableEntity, "offline model")
	assert.Equal(t, "offline", fetch(g, "/v1/models/offline").OK().Get("id").Str)

	g.Restart(configFlag(t, "backends: {a: {url: %q}}\nmodels: {fast: {backend: a}}", g.Model.URL))
	g.Do(http.MethodPost, "/v1/embeddings", tn.Object{"model": "other"}).Refused(http.StatusNotFound, "fast")
	fetch(g, "/v1/models/other").Refused(http.StatusNotFound, "fast")
}

func TestAModelIsDescribedByItsBackend(t *testing.T) {
	t.Parallel()
	g, p := startPassing(t, answerOK)
	for _, base := range baseURLs {
		for path, want := range map[string]struct{ id, asked string }{
			"alias":                  {"alias", "real"},
			"claude":                 {"claude", "claude"},
			"ft:base:org::1?mine=1":  {"ft:base:org::1", "ft:base:org::1"},
			"or/vendor/model-1.5":    {"or/vendor/model-1.5", "vendor%2Fmodel-1.5"},
			"or%2Fvendor%2Fmodel:8b": {"or/vendor/model:8b", "vendor%2Fmodel:8b"},
		} {
			model := fetch(g, base+"/models/"+path).OK()
			assert.Equal(t, want.id, model.Get("id").Str)
			assert.Equal(t, "1.0", model.Get("extra").Raw)
			assert.Equal(t, "GET /v1/models/"+want.asked, p.takeOne(t).line)
		}
	}
}

func TestAModelThatCannotBeAskedForIsFoundInTheList(t *testing.T) {
	t.Parallel()
	g, p := startPassing(t, func(w http.ResponseWriter, r *http.Request) {
		if r.RequestURI != "/v1/models" {
			http.NotFound(w, r)
			return
		}
		fmt.Fprint(w, `{"data":[{"id":"vendor/model","max_model_len":9},{"id":"../weights/a b.gguf","max_model_len":9}]}`)
	})
	for _, id := range []string{"vendor/model", "or/vendor/model", "..%2Fweights%2Fa%20b.gguf"} {
		assert.EqualValues(t, 9, fetch(g, "/v1/models/"+id).OK().Get("max_model_len").Int(), id)
	}
	assert.Equal(t, "agent", fetch(g, "/v1/models/agent").OK().Get("id").Str)
	assert.Equal(t, "model_not_found", fetch(g, "/v1/models/absent").Refused(http.StatusNotFound, "absent").Get("error.code").Str)

	p.take()
	for _, base := range baseURLs {
		for _, id := range []string{
			"", "../files", "%2e%2e", "%2e%2e/files", "..%2Ffiles", "or/..%2Ffiles", "a%2F..%2F..%2Ffiles", "%252e%252e%252Ffiles",
			"..%5Cfiles", "..;/files", "a%3Fb=c", "a%23b", "a%0A", "a%00",
		} {
			fetch(g, base+"/models/"+id).Refused(http.StatusNotFound)
		}
	}
	for _, got := range p.take() {
		assert.Equal(t, "GET /v1/models", got.line)
	}
}

func TestAnUncleanPathDoesNotLeadToAnotherSession(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{})
	g.Do(http.MethodPost, "/s/alice/v1//chat/completions", greeting()).Refused(http.StatusNotFound, `"//"`)
	assert.Empty(t, g.List("/api/v1/sessions"))
}
