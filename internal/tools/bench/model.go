package bench

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
)

const (
	streamChunks = 10
	maxBodyBytes = 32 << 20
)

// Model is a server of chat and Messages that answers at once. It does not even parse a
// request, since its own time would flatter every ratio. Its reply is the text that
// follows as many messages as it was sent, so a client can tell that none was left out.
type Model struct {
	// Its URL lacks the /v1.
	*httptest.Server
	// gate, if set, holds each stream after its first chunk, until it is closed.
	gate atomic.Pointer[chan struct{}]
	// prose has each reply to a chat written anew.
	prose atomic.Bool
}

// StartModel listens on a free port of loopback.
func StartModel() *Model {
	m := &Model{}
	m.Server = httptest.NewServer(m)
	return m
}

var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func (m *Model) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodPost {
		fmt.Fprint(w, `{"object":"list","data":[{"id":"instant","object":"model"}]}`)
		return
	}
	body := buffers.Get().(*bytes.Buffer)
	defer buffers.Put(body)
	body.Reset()
	if _, err := body.ReadFrom(http.MaxBytesReader(w, r.Body, maxBodyBytes)); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	if strings.HasSuffix(r.URL.Path, "/messages") {
		streamMessages(w, body.Bytes())
		return
	}
	const head = `{"id":"c","created":1,"model":"instant",`
	reply, tokens := text(bytes.Count(body.Bytes(), []byte(`{"role":`))), body.Len()/4
	if m.prose.Load() {
		reply = newWriter(replies.Add(1)).prose(messageBytes)
	}
	usage := fmt.Sprintf(`"usage":{"prompt_tokens":%d,"completion_tokens":50,"total_tokens":%d}}`, tokens, tokens+50)
	if !bytes.Contains(body.Bytes(), []byte(`:true`)) || !bytes.Contains(body.Bytes(), []byte(`"stream":true`)) { // the first is the quicker to miss
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, head+`"object":"chat.completion","choices":[{"index":0,"message":{"role":"assistant","content":"%s"},"finish_reason":"stop"}],%s`, reply, usage)
		return
	}
	const chunk, size = "data: " + head + `"object":"chat.completion.chunk","choices":[{"index":0,"delta":`, messageBytes / streamChunks
	w.Header().Set("Content-Type", "text/event-stream")
	for role := `"role":"assistant",`; reply != ""; role, reply = "", reply[size:] {
		fmt.Fprintf(w, chunk+`{%s"content":"%s"}}]}`+"\n\n", role, reply[:size])
		w.(http.Flusher).Flush()
		if gate := m.gate.Load(); gate != nil {
			select {
			case <-*gate:
			case <-r.Context().Done():
			}
		}
	}
	fmt.Fprintf(w, chunk+`{},"finish_reason":"stop"}],%s`+"\n\ndata: [DONE]\n\n", usage)
}
