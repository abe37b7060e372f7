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

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire"
)

// Complete calls the model and reads its whole answer, whether that comes as
// JSON or as a stream. The error is ctx's, Relay's own, or an [*wire.Failure]. Events
// may have been relayed before it.
func (c *Client) Complete(ctx context.Context, call wire.Call) (wire.Reply, error) {
	leave, err := c.queue.enter(ctx, call, c.idleTimeout)
	if err != nil {
		return wire.Reply{}, c.publish(err, nil)
	}
	defer leave()
	out := wire.NewOutlet(call, c.dialect.api)
	reply, err := c.exchange(ctx, call.Body, out)
	for reply.Continuation != nil {
		reply, err = c.exchange(ctx, reply.Continuation, out)
	}
	return reply, err
}

// exchange sends one request, and reads its answer through out.
func (c *Client) exchange(ctx context.Context, body []byte, out *wire.Outlet) (wire.Reply, error) {
	resp, err := c.send(ctx, c.dialect.path, "application/json", body)
	if err != nil {
		return wire.Reply{}, c.publish(err, nil)
	}
	defer resp.Body.Close()

	if out.Client != nil && c.caller != nil && c.caller.Answered != nil {
		c.caller.Answered(accountHeaders(resp.Header))
	}
	reply, err := c.dialect.read(resp, out)
	switch {
	case out.Err != nil:
		return wire.Reply{}, out.Err
	case ctx.Err() != nil:
		return wire.Reply{}, ctx.Err()
	case err != nil:
		err = c.publish(err, resp.Header)
		if failure, failed := errors.AsType[*wire.Failure](err); failed {
			disbelieve(failure, body)
			noticeRefusedPart(failure, out.Body)
			if failure.Cause == wire.CauseCacheFull {
				c.queue.narrow()
			}
			failure.API, failure.InStream = string(c.api), resp.StatusCode == http.StatusOK
		}
		return wire.Reply{}, err
	}
	reply.RequestID = c.requestID(resp.Header)
	return reply, nil
}

const maxRequestIDBytes = 128

// requestID returns the provider's name for a call, fit for the log.
func (c *Client) requestID(header http.Header) string {
	id := cmp.Or(header.Get("Request-Id"), header.Get("X-Request-Id"), header.Get("Apim-Request-Id"), header.Get("X-Amzn-Requestid"))
	return excerpt(c.secrets.redact(id), maxRequestIDBytes)
}

func (d dialect) read(resp *http.Response, out *wire.Outlet) (wire.Reply, error) {
	if resp.StatusCode/100 != 2 {
		// If the body is cut, the status and what did arrive still explain it.
		body, _ := io.ReadAll(io.LimitReader(resp.Body, maxErrorBytes))
		return wire.Reply{}, parseError(resp.StatusCode, body)
	}
	r := bufio.NewReader(resp.Body)
	if isStream(r, resp.Header.Get("Content-Type")) {
		lines := &lineReader{Reader: r}
		return d.readStream(func() (wire.Event, error) { return nextEvent(lines) }, out)
	}
	body, err := io.ReadAll(r)
	if err != nil {
		return wire.Reply{}, err
	}
	// Stray bytes, once stored, would make a provider refuse every later turn.
	doc := strings.ToValidUTF8(string(body), "\uFFFD")
	if !json.Valid([]byte(doc)) {
		return wire.Reply{}, wire.Cutf("is neither complete JSON nor a stream: %s", plainText(doc))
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
	e.Original, _ = engine.ParseJSON([]byte(c.redact(string(e.Original)))) // absent if a secret was no string
	takeWait(e, header, time.Now())
	e.RequestID = c.requestID(header)
	for _, field := range []*string{&e.Message, &e.Type, &e.Code, &e.Param, &e.RetryAfter} {
		// Redact first: clipping could leave half a key that no longer matches.
		*field = excerpt(c.redact(*field), maxMessageBytes)
	}
	switch {
	case c.key != "", c.headers.hasCredentials(), e.Status != http.StatusUnauthorized && e.Status != http.StatusForbidden:
	case !c.clientKey:
		e.Message += " (no key was sent to the upstream: set PIPELINE_UPSTREAM_KEY, or key-env for a named backend)"
	case c.caller == nil || c.caller.key() == "":
		e.Message += " (no key was sent: the backend takes that of a client that asks for one of its models)"
	}
	return e
}
