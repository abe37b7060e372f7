package backend

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
)

// forwardLineBytes is how much of a line is held back at most while its end is
// awaited. An error is far shorter, so a key in one is seen whole.
const forwardLineBytes = 16 << 10

// InferenceRoutes are the paths besides chat that a client may POST to with the operator's
// key. Each runs a model on its request. A route that makes, lists or changes anything in
// the provider's account does not belong here.
var InferenceRoutes = []string{
	// OpenAI
	"embeddings", "completions", "moderations",
	"images/generations", "images/edits", "images/variations",
	"audio/speech", "audio/transcriptions", "audio/translations",
	"responses/compact", "responses/input_tokens",
	// vLLM, and for the first also llama.cpp
	"rerank", "score",
	// Mistral
	"fim/completions", "ocr", "classifications", "chat/classifications", "chat/moderations",
}

// CountPath is where Anthropic's API counts the tokens of a request.
const CountPath = "messages/count_tokens"

// Path is where the upstream's models are called.
func (c *Client) Path() string { return c.dialect.path }

// RunsModel reports whether a path of [Client.Forward] is one at which tokens are used.
func RunsModel(path string) bool {
	return path != modelsPath && path != CountPath && path != "responses/input_tokens"
}

func isInferenceRoute(path string) bool { return slices.Contains(InferenceRoutes, path) }

// HasInferenceRoutes reports whether the upstream can have any of [InferenceRoutes].
// Anthropic's API and the offline model have only chat.
func (c *Client) HasInferenceRoutes() bool {
	return !c.isOffline() && c.api != APIAnthropic
}

// Forward passes a request through to path, which is "models", [Client.Path] or one of
// [InferenceRoutes], and the response back to w: its status, its safe headers, and its
// body as it arrives, with the key hidden in errors. Of r it uses only the context.
//
// If no response begins, Forward writes nothing and returns an [*wire.Failure] or the
// context's error. If a response breaks off later, Forward panics with
// [http.ErrAbortHandler], as net/http/httputil does: only a broken connection
// tells the client that the body is incomplete. Middleware must let that panic
// through. Any other error is from writing to w.
func (c *Client) Forward(w http.ResponseWriter, r *http.Request, path, contentType string, body []byte) error {
	if path != c.dialect.path && path != CountPath && path != modelsPath && !isInferenceRoute(path) {
		return fmt.Errorf("cannot forward %q: it is no inference route", path)
	}
	resp, err := c.send(r.Context(), path, contentType, body)
	if err != nil {
		return c.publish(err, nil)
	}
	defer resp.Body.Close()

	for name, values := range resp.Header {
		if isSafeHeader(name) {
			w.Header()[name] = values
		}
	}
	w.WriteHeader(resp.StatusCode)
	if resp.StatusCode >= http.StatusBadRequest {
		return c.forwardError(w, resp.Body)
	}
	if isBinary(resp.Header.Get("Content-Type")) {
		return forwardBytes(w, resp.Body)
	}
	return c.forwardLines(w, resp.Body)
}

func isBinary(contentType string) bool {
	kind, subtype, _ := strings.Cut(strings.ToLower(contentType), "/")
	return kind == "audio" || kind == "image" || strings.HasPrefix(subtype, "octet-stream")
}

// forwardBytes copies each piece as it comes. Audio has no lines to wait for, and hiding
// a short key that its bytes spell by chance would damage it.
func forwardBytes(w http.ResponseWriter, body io.Reader) error {
	control := http.NewResponseController(w)
	piece := make([]byte, 32<<10)
	for {
		n, readErr := body.Read(piece)
		if _, err := w.Write(piece[:n]); err != nil {
			return err
		}
		if err := control.Flush(); err != nil && !errors.Is(err, http.ErrNotSupported) {
			return err
		}
		switch {
		case errors.Is(readErr, io.EOF):
			return nil
		case readErr != nil:
			panic(http.ErrAbortHandler)
		}
	}
}

// isSafeHeader is a list of what may pass: the rest can name the account, set
// cookies, or describe an encoding that the transport has already undone.
func isSafeHeader(name string) bool {
	switch name {
	case "Content-Type", "Cache-Control", "Retry-After", "Retry-After-Ms", "Openai-Processing-Ms", "Openai-Version", "X-Accel-Buffering":
		return true
	}
	return isAmong(name, accountHeaderNames)
}

// accountHeaderNames identify a call to its provider, and tell what is left of a rate limit.
var accountHeaderNames = []string{
	"X-Request-Id", "Request-Id", "X-Should-Retry", "X-Ratelimit-", "Anthropic-Ratelimit-", "X-Codex-", "X-Reasoning-Included", "X-Models-Etag",
}

// accountHeaders returns those that still hold when the gateway has written the response itself.
func accountHeaders(all http.Header) http.Header {
	kept := maps.Clone(all)
	maps.DeleteFunc(kept, func(name string, _ []string) bool { return !isAmong(name, accountHeaderNames) })
	return kept
}

// forwardError reads the body first, so that no key straddles two writes.
func (c *Client) forwardError(w io.Writer, body io.Reader) error {
	text, err := io.ReadAll(body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	_, err = io.WriteString(w, c.redact(string(text)))
	return err
}

// forwardLines copies by lines, because an error can also come under 200.
func (c *Client) forwardLines(w http.ResponseWriter, body io.Reader) error {
	control := http.NewResponseController(w)
	r := bufio.NewReaderSize(body, forwardLineBytes)
	failed := false
	for {
		if waiting, _ := r.Peek(r.Buffered()); indexLineEnd(waiting) < 0 {
			if err := control.Flush(); err != nil && !errors.Is(err, http.ErrNotSupported) {
				return err
			}
		}
		line, readErr := readLine(r)
		// Inside a model's text the quotes would be escaped.
		failed = failed || bytes.Contains(line, []byte(`"error"`)) && !bytes.Contains(line, []byte(`"error":null`)) ||
			bytes.HasPrefix(line, []byte("event: error")) || bytes.HasPrefix(line, []byte("error:"))
		if failed {
			line = []byte(c.redact(string(line)))
		}
		if _, err := w.Write(line); err != nil {
			return err
		}
		switch {
		case errors.Is(readErr, io.EOF):
			return nil
		case readErr != nil && !errors.Is(readErr, bufio.ErrBufferFull):
			_ = control.Flush() // the connection is about to be broken anyway
			panic(http.ErrAbortHandler)
		}
	}
}
