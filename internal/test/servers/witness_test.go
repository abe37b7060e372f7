package servers

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

// witness stands between the gateway and a server, and keeps the calls that pass.
type witness struct {
	url string
	// hidesProps makes it a proxy that lacks llama.cpp's /props.
	hidesProps atomic.Bool

	open  sync.WaitGroup
	mu    sync.Mutex
	calls []call
}

type call struct {
	request  gjson.Result
	response string
}

type copyingWriter struct {
	http.ResponseWriter
	written bytes.Buffer
}

func (w *copyingWriter) Write(data []byte) (int, error) {
	w.written.Write(data)
	return w.ResponseWriter.Write(data)
}

func (w *copyingWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func startWitness(t *testing.T, s *server) *witness {
	target, err := url.Parse(s.URL)
	require.NoError(t, err)
	seen, proxy := &witness{}, httputil.NewSingleHostReverseProxy(target)
	proxy.Transport = &http.Transport{DisableKeepAlives: true} // llama.cpp closes a connection after a stream
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/props" && seen.hidesProps.Load() {
			http.NotFound(w, r)
			return
		}
		if r.URL.Path != "/v1/chat/completions" {
			proxy.ServeHTTP(w, r)
			return
		}
		seen.open.Add(1)
		defer seen.open.Done()
		body, _ := io.ReadAll(r.Body) // the server refuses a part of one
		r.Body = io.NopCloser(bytes.NewReader(body))
		copying := &copyingWriter{ResponseWriter: w}
		defer func() { // the proxy panics if the gateway leaves at the end of a stream
			seen.mu.Lock()
			defer seen.mu.Unlock()
			seen.calls = append(seen.calls, call{gjson.ParseBytes(body), copying.written.String()})
		}()
		proxy.ServeHTTP(copying, r)
	}))
	t.Cleanup(front.Close)
	seen.url = front.URL
	return seen
}

// take returns the calls since it was last called.
func (w *witness) take() []call {
	w.open.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	calls := w.calls
	w.calls = nil
	return calls
}

var promptTokens = regexp.MustCompile(`"prompt_tokens":(\d+)`)

// read is the server's own count of what the model read, or 0 if it gave no reply.
func (c call) read() (tokens int) {
	if found := promptTokens.FindStringSubmatch(c.response); found != nil {
		tokens, _ = strconv.Atoi(found[1])
	}
	return tokens
}

// sent counts the messages' texts with cl100k. The model's fewer tokens and its template only add to that.
func (c call) sent(t *testing.T) (tokens int) {
	for _, text := range c.request.Get("messages.#.content").Array() {
		n, err := cl100k.Count(text.String())
		require.NoError(t, err)
		tokens += n
	}
	return tokens
}
