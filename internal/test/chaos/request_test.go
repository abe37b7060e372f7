//go:build unix

package chaos

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

const adminPath = "/api/v1/admin/"

// request can be sent any number of times, to any node.
type request struct {
	method, path string
	body         any
	headers      []string
	stream       bool
}

func sessionPath(session, rest string) string {
	return "/api/v1/sessions/" + url.PathEscape(session) + rest
}

func chatRequest(session, key string, stream bool, messages ...tn.Object) request {
	return request{
		method: http.MethodPost, path: "/v1/chat/completions", stream: stream,
		body:    tn.Object{"model": "test", "stream": stream, "messages": messages},
		headers: []string{"X-Session-Key", session, "Idempotency-Key", key},
	}
}

func commitRequest(session, key string, messages ...tn.Object) request {
	return request{method: http.MethodPost, path: sessionPath(session, "/turns"), body: tn.Object{"advancementKey": key, "messages": messages}}
}

func readRequest(session, cursor string) request {
	return request{method: http.MethodGet, path: sessionPath(session, "/messages?format=openai&limit=5000&cursor="+url.QueryEscape(cursor))}
}

func get(path string) request { return request{method: http.MethodGet, path: path} }

// attempt sends a request once, from any goroutine. The status is 0 unless a whole
// response came in time.
func (n *node) attempt(timeout time.Duration, r request) tn.Response {
	ctx, cancel := context.WithTimeout(n.T.Context(), timeout)
	defer cancel()
	resp, err := n.Open(ctx, r.method, r.path, r.body, r.headers...)
	if err != nil {
		return tn.Response{Err: err}
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	body := string(data)
	if err == nil && r.stream && resp.StatusCode == http.StatusOK && !strings.HasSuffix(body, "data: [DONE]\n\n") {
		err = fmt.Errorf("the stream ends with %q", body[max(0, len(body)-300):])
	}
	if err != nil {
		return tn.Response{Err: err}
	}
	return tn.Response{Status: resp.StatusCode, Header: resp.Header, Body: body}
}

// mayRetry is true of the outcomes after which a client should try another node.
func mayRetry(r tn.Response) bool {
	return r.Err != nil || r.Status == http.StatusServiceUnavailable || r.Status == http.StatusTooManyRequests
}

func describe(r tn.Response) string {
	if r.Err != nil {
		return r.Err.Error()
	}
	return fmt.Sprint(r.Status, " ", strings.TrimSpace(r.Body))
}

// insist repeats a request at this node until it succeeds.
func (n *node) insist(r request) (reply tn.Response) {
	n.T.Helper()
	await(n.T, n.name+" answers "+r.path, func() bool {
		reply = n.attempt(patience, r)
		return !mayRetry(reply)
	})
	require.Equal(n.T, http.StatusOK, reply.Status, reply.Body)
	return reply
}

// job runs one of the admin's jobs at this node, and returns its result.
func (n *node) job(path string) gjson.Result {
	n.T.Helper()
	reply := n.attempt(copyPatience(), request{method: http.MethodPost, path: adminPath + path})
	result := gjson.Get(reply.Body, "..#.result|0")
	require.True(n.T, result.Exists(), "%s at %s: %s", path, n.name, describe(reply))
	return result
}
