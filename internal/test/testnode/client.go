package testnode

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

// patience bounds a wait for something that should be quick.
const patience = time.Minute

// Client speaks to a gateway over HTTP. It knows none of the gateway's types.
type Client struct {
	T          testing.TB
	URL, Token string
}

// Object is a JSON object.
type Object = map[string]any

// Response is a whole response, or the error that there was instead.
type Response struct {
	Status int
	Header http.Header
	Body   string
	Err    error

	t testing.TB
}

// Open sends a request, whose body is a string or anything to encode as JSON.
// Headers are pairs of a name and a value. The caller closes the response.
func (c *Client) Open(ctx context.Context, method, path string, body any, headers ...string) (*http.Response, error) {
	text, isText := body.(string)
	if !isText && body != nil {
		encoded, err := json.Marshal(body)
		if text = string(encoded); err != nil {
			return nil, err
		}
	}
	req, err := http.NewRequestWithContext(ctx, method, c.URL+path, strings.NewReader(text))
	if err != nil {
		return nil, err
	}
	if c.Token != "" {
		req.Header.Set("Authorization", "Bearer "+c.Token)
	}
	for i := 0; i < len(headers); i += 2 {
		if req.Header.Set(headers[i], headers[i+1]); headers[i] == "Host" {
			req.Host = headers[i+1]
		}
	}
	return http.DefaultClient.Do(req)
}

// Do is like [Client.Open], but reads the response. It never fails the test, so
// any goroutine may call it.
func (c *Client) Do(method, path string, body any, headers ...string) Response {
	ctx, cancel := context.WithTimeout(c.T.Context(), patience)
	defer cancel()
	resp, err := c.Open(ctx, method, path, body, headers...)
	if err != nil {
		return Response{Err: err, t: c.T}
	}
	defer resp.Body.Close()
	var text bytes.Buffer
	_, err = io.Copy(&text, resp.Body)
	return Response{Status: resp.StatusCode, Header: resp.Header, Body: text.String(), Err: err, t: c.T}
}

// List returns the items of every page of a list.
func (c *Client) List(path string) (items []gjson.Result) {
	c.T.Helper()
	if !strings.Contains(path, "?") {
		path += "?"
	}
	for cursor := ""; ; {
		page := c.Do(http.MethodGet, path+"&cursor="+url.QueryEscape(cursor), nil).OK()
		if items, cursor = append(items, page.Get("data").Array()...), page.Get("next").Str; cursor == "" {
			return items
		}
	}
}

// Eventually waits for a condition. Unlike testify's, it runs in the test's goroutine.
func (c *Client) Eventually(what string, condition func() bool) {
	c.T.Helper()
	for start := time.Now(); !condition(); time.Sleep(5 * time.Millisecond) {
		require.Less(c.T, time.Since(start), patience, "still waiting until %s", what)
	}
}

// Get returns the part of the body at a gjson path.
func (r Response) Get(path string) gjson.Result { return gjson.Get(r.Body, path) }

// Text returns a chat reply's text, streamed or not.
func (r Response) Text() string {
	var text strings.Builder
	text.WriteString(r.Get("choices.0.message.content").Str)
	for line := range strings.Lines(r.Body) {
		if data, ok := strings.CutPrefix(line, "data: "); ok {
			text.WriteString(gjson.Get(data, "choices.0.delta.content").Str)
		}
	}
	return text.String()
}

// OK fails the test unless the status is 200.
func (r Response) OK() Response {
	r.t.Helper()
	require.NoError(r.t, r.Err)
	require.Equal(r.t, http.StatusOK, r.Status, r.Body)
	return r
}

// Refused fails the test unless the response is an error in OpenAI's shape, with
// that status and a message that holds each of mentions.
func (r Response) Refused(status int, mentions ...string) Response {
	r.t.Helper()
	require.NoError(r.t, r.Err)
	require.Equal(r.t, status, r.Status, r.Body)
	for _, field := range []string{"message", "type", "param", "code"} {
		require.True(r.t, r.Get("error."+field).Exists(), "the error has no %s: %s", field, r.Body)
	}
	for _, mention := range mentions {
		require.Contains(r.t, r.Get("error.message").Str, mention)
	}
	return r
}
