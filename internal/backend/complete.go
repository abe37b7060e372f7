package backend

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/internal/wire/chat"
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

// Complete calls the model and reads its whole answer, whether that comes as
// JSON or as a stream. The error is ctx's, Relay's own, or an [*wire.Failure]. Chunks
// may have been relayed before it.
func (c *Client) Complete(ctx context.Context, req Request) (*chat.Reply, error) {
	resp, err := c.send(ctx, c.dialect.path, "application/json", req.Body)
	if err != nil {
		return nil, c.publish(err, nil)
	}
	defer resp.Body.Close()

	out := &chat.Outlet{Relay: req.Relay, HideUsage: req.HideUsage}
	reply, err := c.dialect.read(resp, out)
	switch {
	case out.Err != nil:
		return nil, out.Err
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case err != nil:
		return nil, c.publish(err, resp.Header)
	}
	return reply, nil
}

func (d dialect) read(resp *http.Response, out *chat.Outlet) (*chat.Reply, error) {
	if resp.StatusCode/100 != 2 {
		// If the body is cut, the status and what did arrive still explain it.
		body, _ := io.ReadAll(io.LimitReader(resp.Body, maxErrorBytes))
		return nil, parseError(resp.StatusCode, body)
	}
	r := bufio.NewReader(resp.Body)
	if isStream(r, resp.Header.Get("Content-Type")) {
		return d.readStream(func() (wire.Event, error) { return nextEvent(r) }, out)
	}
	body, err := io.ReadAll(r)
	if err != nil {
		return nil, err
	}
	// Stray bytes, once stored, would make a provider refuse every later turn.
	doc := strings.ToValidUTF8(string(body), "\uFFFD")
	if !json.Valid([]byte(doc)) {
		return nil, wire.Cutf("is neither complete JSON nor a stream: %s", plainText(doc))
	}
	return d.readWhole(doc, out)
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
	if reported, ok := errors.AsType[*wire.ReportedError](err); ok {
		err = parseError(cmp.Or(reported.Status, http.StatusOK), []byte(reported.Body))
	}
	e, ok := errors.AsType[*wire.Failure](err)
	if !ok {
		return err
	}
	if c.api == APIResponses {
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
