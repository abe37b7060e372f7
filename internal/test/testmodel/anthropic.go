package testmodel

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"

	"github.com/tidwall/gjson"
)

// cacheLookback is how many blocks before a marker are searched for a cached prefix.
const cacheLookback = 20

// anthropicServer is Anthropic's Messages API. Asked to think, it begins each reply
// with signed and redacted thinking.
type anthropicServer struct {
	*Model
	cached sync.Map // the hashes of prefixes, for as long as the test lasts
}

func serveAnthropic(m *Model, mux *http.ServeMux) {
	mux.Handle("POST /v1/messages", &anthropicServer{Model: m})
}

func (s *anthropicServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(io.LimitReader(r.Body, maxBodyBytes+1))
	if err != nil {
		return // the client has gone
	}
	req := &anthropicRequest{Result: gjson.ParseBytes(body)}
	malformed := req.check(body)
	call := Call{
		Body: body, Header: r.Header.Clone(), Context: r.Context(), Model: req.Get("model").Str, Stream: req.Get("stream").Bool(),
		Messages: req.view(), Tokens: s.scale(req.end().tokens),
	}
	call.Summary = len(call.Messages) > 0 && call.Messages[0].Role == "system" && strings.HasPrefix(call.Messages[0].Text, summaryInstruction)
	refused := cmp.Or(s.admit(&call), malformed, s.fit(call.Tokens, int(req.Get("max_tokens").Int())))
	if refused != nil {
		call.Rejected = refused.message
	}
	number, respond := s.record(call)
	if refused != nil {
		detail := object{"type": cmp.Or(refused.code, "invalid_request_error"), "message": refused.message}
		writeJSON(w, refused.status, object{"type": "error", "error": detail})
		return
	}
	a := answer{Response: respond(&call), call: &call, number: number, scale: s.scale}
	if a.Status != 0 {
		a.write(w, false)
		return
	}
	read, written := s.useCache(req)
	a.writeAnthropic(w, req, s.scale(read), s.scale(written))
}

func (s *anthropicServer) admit(call *Call) *refusalError {
	switch {
	case len(call.Body) > s.cfg.MaxBytes:
		return &refusalError{status: http.StatusRequestEntityTooLarge, code: "request_too_large", message: "Request exceeds the maximum size"}
	case s.cfg.Key != "" && call.Header.Get("X-Api-Key") != s.cfg.Key:
		return &refusalError{status: http.StatusUnauthorized, code: "authentication_error", message: "invalid x-api-key"}
	case call.Header.Get("Anthropic-Version") != "2023-06-01":
		return invalid("anthropic-version", "the header is required")
	}
	return nil
}

// fit is phrased as Anthropic phrases it, because clients read the numbers out of the text.
func (s *anthropicServer) fit(prompt, output int) *refusalError {
	window := s.cfg.Window
	if window == 0 || prompt+output <= window {
		return nil
	}
	message := fmt.Sprintf("input length and `max_tokens` exceed context limit: %d + %d > %d", prompt, output, window)
	if prompt > window {
		message = fmt.Sprintf("prompt is too long: %d tokens > %d maximum", prompt, window)
	}
	return &refusalError{status: http.StatusBadRequest, message: message}
}

// useCache returns the tokens read from the cache and written to it. Unlike the real
// one, it has no least size and no expiry.
func (s *anthropicServer) useCache(req *anthropicRequest) (read, written int) {
	var marked []anthropicPrefix
	for i, p := range req.prefixes {
		if !p.marker.Exists() {
			continue
		}
		marked = append(marked, p)
		for _, earlier := range req.prefixes[max(0, i+1-cacheLookback) : i+1] {
			if _, hit := s.cached.Load(earlier.hash); hit {
				read = max(read, earlier.tokens)
			}
		}
	}
	for _, p := range marked {
		s.cached.Store(p.hash, true)
		written = p.tokens - read
	}
	return read, written
}
