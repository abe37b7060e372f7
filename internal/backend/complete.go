package backend

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/internal/wire"
)

// Request is one call to the model.
type Request struct {
	// Body is sent byte for byte.
	Body []byte
	// Relay is set when the client wants a stream. It gets each chunk's JSON,
	// on one line, as it arrives, and may keep it.
	Relay func(data []byte) error
	// HideUsage says that Body asks for usage but the client did not. Usage is
	// then left out of Relay and Reply.Held, and kept in Reply.Completion.
	HideUsage bool
}

// Reply is a model's complete answer.
type Reply struct {
	// Completion is a chat.completion object: the upstream's body, or its
	// stream folded into one. choices[0].message is always an object, and each
	// of its tool calls has an id of its own and string arguments.
	Completion []byte
	// Held is what Relay has not been given: the first chunk with a finish
	// reason and all after it. The caller sends these, then [DONE], once the
	// reply is durable. It is nil without a Relay.
	Held [][]byte
	// FinishReason is the first choice's. It is "tool_calls" where the upstream
	// said "stop" beside tool calls; Completion keeps the upstream's word.
	FinishReason string
	// The counts are 0 when unknown.
	PromptTokens, CompletionTokens int
}

// Complete calls the model and reads its whole answer, whether that comes as
// JSON or as a stream. The error is ctx's, Relay's own, or an [*wire.Failure]. Chunks
// may have been relayed before it.
func (c *Client) Complete(ctx context.Context, req Request) (*Reply, error) {
	resp, err := c.send(ctx, c.dialect.path, req.Body)
	if err != nil {
		return nil, c.publish(err, nil)
	}
	defer resp.Body.Close()

	out := &outlet{relay: req.Relay, hideUsage: req.HideUsage}
	completion, err := c.dialect.read(resp, out)
	switch {
	case out.err != nil:
		return nil, out.err
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case err != nil:
		return nil, c.publish(err, resp.Header)
	}

	root := gjson.ParseBytes(completion)
	usage := root.Get("usage")
	return &Reply{
		Completion:       completion,
		Held:             out.held,
		FinishReason:     finishReason(root.Get("choices.0")),
		PromptTokens:     tokenCount(usage.Get("prompt_tokens")),
		CompletionTokens: tokenCount(usage.Get("completion_tokens")),
	}, nil
}

func (d dialect) read(resp *http.Response, out *outlet) ([]byte, error) {
	if resp.StatusCode/100 != 2 {
		// If the body is cut, the status and what did arrive still explain it.
		body, _ := io.ReadAll(io.LimitReader(resp.Body, maxErrorBytes))
		return nil, parseError(resp.StatusCode, body)
	}
	r := bufio.NewReader(resp.Body)
	if isStream(r, resp.Header.Get("Content-Type")) {
		return d.readStream(r, out)
	}
	return d.readWhole(r, out)
}

// isStream trusts the first bytes over the content type, which servers get
// wrong in both directions. It consumes a byte order mark and the white space
// that some send as a keep-alive. Read errors are left for the next reader.
func isStream(r *bufio.Reader, contentType string) bool {
	for {
		c, _, err := r.ReadRune()
		if err != nil {
			return false
		}
		if !strings.ContainsRune(" \t\r\n\uFEFF", c) {
			_ = r.UnreadRune() // cannot fail after ReadRune
			if c == '{' || c == '[' {
				return false
			}
			break
		}
	}
	head, _ := r.Peek(len("data:"))
	for _, field := range []string{"data:", "event", "error", "retry", "id:", ":"} {
		if bytes.HasPrefix(head, []byte(field)) {
			return true
		}
	}
	return strings.HasPrefix(contentType, "text/event-stream")
}

// publish makes err fit to show: free of secrets, bounded, and on one line.
// Every *wire.Failure passes through it on its way out of the package.
func (c *Client) publish(err error, header http.Header) error {
	e, ok := errors.AsType[*wire.Failure](err)
	if !ok {
		return err
	}
	if c.dialect.path == responsesPath {
		noticeForgotten(e)
	}
	takeWait(e, header, time.Now())
	for _, field := range []*string{&e.Message, &e.Type, &e.Code, &e.Param, &e.RetryAfter} {
		// Redact first: clipping could leave half a key that no longer matches.
		*field = excerpt(c.secrets.redact(*field), maxMessageBytes)
	}
	if c.key == "" && (e.Status == http.StatusUnauthorized || e.Status == http.StatusForbidden) {
		e.Message += " (no key was sent to the upstream: set PIPELINE_UPSTREAM_KEY, or key-env for a named backend)"
	}
	return e
}

// finishReason reads a whole choice's finish reason for what it means.
func finishReason(choice gjson.Result) string {
	reason := choice.Get("finish_reason").Str
	switch {
	case reason != "" && reason != "stop":
		return reason
	case choice.Get("message.tool_calls.0").Exists():
		return "tool_calls"
	}
	return "stop"
}

// tokenCount treats a count that no model could have as unknown.
func tokenCount(v gjson.Result) int {
	const maxTokens = 1 << 30
	if n := v.Int(); n > 0 && n <= maxTokens {
		return int(n)
	}
	return 0
}
