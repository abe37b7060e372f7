package backend

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math"
	"net/http"
	"strings"
	"time"

	"github.com/turnpipe/turnpipe/internal/wire"
)

const (
	maxReplyBytes = 64 << 20
	maxErrorBytes = 1 << 20

	// After [DONE] the end of the body is worth a short wait, because only a
	// body read to its end leaves a connection that can be reused.
	drainTimeout  = 20 * time.Millisecond
	maxDrainBytes = 4 << 10
)

// keepAliveTimeouts is for how many of its timeouts an upstream may send only keep-alives.
const keepAliveTimeouts = 3

var errSilent = errors.New("upstream is silent")

// send makes one request. Its errors, and those of reading the response's body, are ctx's
// error or a *wire.Failure.
func (c *Client) send(ctx context.Context, path, contentType string, payload []byte) (*http.Response, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	body := &watchedBody{client: c, caller: ctx, timeout: c.idleTimeout}
	body.call, body.cancel = context.WithCancelCause(ctx)
	body.timer = time.AfterFunc(c.idleTimeout, func() { body.cancel(errSilent) })
	defer body.timer.Stop()

	resp, err := c.roundTrip(body.call, path, contentType, payload)
	if err != nil {
		defer body.cancel(nil)
		return nil, body.explain(wire.Failf(wire.KindUnreachable, "cannot reach the upstream %s: %v", c.name, err))
	}
	body.source, resp.Body = resp.Body, body
	// Such a reply is relayed and never held, and a batch of embeddings can pass the limit.
	body.anySize = isInferenceRoute(path) && resp.StatusCode/100 == 2
	if resp.StatusCode/100 == 3 {
		resp.Body.Close()
		target := "another address"
		if u, err := resp.Location(); err == nil {
			target = publicURL(u)
		}
		return nil, wire.Failf(wire.KindRefused, "the upstream %s redirects to %s, and redirects are not followed: correct --upstream, or the backend's url", c.name, target)
	}
	return resp, nil
}

func (c *Client) roundTrip(ctx context.Context, path, contentType string, payload []byte) (*http.Response, error) {
	method := http.MethodPost
	if path == modelsPath || path == ollamaLoadedPath || path == llamaPropsPath || strings.HasPrefix(path, modelsPath+"/") {
		method, payload = http.MethodGet, nil
	}
	target := c.base.JoinPath(path)
	target.User = nil
	req, err := http.NewRequestWithContext(ctx, method, target.String(), bytes.NewReader(payload))
	if err != nil {
		return nil, err
	}
	req.Header.Set("User-Agent", "turnpipe")
	req.Header.Set("Accept", "application/json, text/event-stream")
	if isInferenceRoute(path) {
		req.Header.Set("Accept", "*/*")
	}
	if method == http.MethodPost {
		req.Header.Set("Content-Type", contentType)
	}
	c.sign(req)
	c.headers.addTo(req.Header)
	req.Close = c.dropsConnections.Load()
	resp, err := c.transport.RoundTrip(req)
	if err == nil && closesUnannounced(resp) {
		c.dropsConnections.Store(true)
	}
	return resp, err
}

// watchedBody bounds a response body in size, in silence, and in the time that it spends on
// keep-alives. Time counts only inside Read, so a slow client is not blamed on the upstream.
type watchedBody struct {
	client    *Client
	source    io.ReadCloser
	caller    context.Context
	call      context.Context // caller, also cancelled by the timer
	cancel    context.CancelCauseFunc
	timer     *time.Timer
	timeout   time.Duration
	readBytes int
	anySize   bool
	progress  progress
	stalled   time.Duration // since the last progress
	err       error         // sticky, since bufio reports an error only once
}

func (b *watchedBody) Read(p []byte) (int, error) {
	if b.err != nil {
		return 0, b.err
	}
	began := time.Now()
	b.timer.Reset(min(b.timeout, b.maxStall()-b.stalled))
	n, err := b.source.Read(p)
	b.timer.Stop()
	b.stalled += time.Since(began)
	if n > 0 && b.progress.madeBy(p[:n]) {
		b.stalled = 0
	}
	b.readBytes += n
	switch {
	case b.readBytes > maxReplyBytes && !b.anySize:
		n, b.err = 0, wire.Cutf("is larger than %d MiB", maxReplyBytes>>20)
	case err == nil || errors.Is(err, io.EOF):
		b.err = err
	default:
		b.err = b.explain(wire.Cutf("ended early: %v", err))
	}
	if b.err == nil && b.stalled >= b.maxStall() {
		b.cancel(errSilent)
		b.err = b.explain(wire.Cutf("has stalled"))
	}
	return n, b.err
}

func (b *watchedBody) maxStall() time.Duration {
	return keepAliveTimeouts * min(b.client.idleTimeout, math.MaxInt64/keepAliveTimeouts)
}

func (b *watchedBody) Close() error {
	b.timeout = drainTimeout
	_, _ = b.Read(make([]byte, maxDrainBytes)) // failing costs only the connection
	defer b.cancel(nil)
	return b.source.Close()
}

// explain returns e, unless the failure was caused by the caller or the timer.
func (b *watchedBody) explain(e *wire.Failure) error {
	if err := b.caller.Err(); err != nil {
		return err
	}
	if errors.Is(context.Cause(b.call), errSilent) {
		e = wire.Failf(e.Kind, "the upstream %s sent nothing for %s", b.client.name, b.timeout)
		if b.stalled >= b.maxStall() && b.readBytes > 0 {
			e = wire.Failf(e.Kind, "the upstream %s sent nothing but keep-alives for %s", b.client.name, b.maxStall())
		}
		e.Status = http.StatusGatewayTimeout
	}
	return e
}
