package backend

import (
	"bufio"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/internal/wire"
)

func forward(t *testing.T, c *Client, path string) (*httptest.ResponseRecorder, error) {
	t.Helper()
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/?mine=1", nil)
	for _, name := range []string{"Authorization", "Cookie", "X-Session-Key"} {
		r.Header.Set(name, "mine")
	}
	return w, c.Forward(w, r, path, "application/json", []byte("{}"))
}

// throughGateway gets a response over a real connection to a forwarding server.
func throughGateway(t *testing.T, c *Client) *http.Response {
	t.Helper()
	gateway := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = c.Forward(w, r, chatPath, "application/json", nil)
	}))
	t.Cleanup(gateway.Close)
	resp, err := http.Get(gateway.URL)
	require.NoError(t, err)
	return resp
}

func TestForwardPassesOnlyWhatIsSafe(t *testing.T) {
	w, err := forward(t, serve(t, Config{}, func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "GET /v1/models", r.Method+" "+r.RequestURI)
		for name, values := range r.Header {
			assert.NotContains(t, values, "mine", name)
		}
		w.Header().Set("Set-Cookie", "a=b")
		w.Header().Set("X-Ratelimit-Limit-Tokens", "9")
		answer(429, "slow  down\n")(w, r)
	}), modelsPath)
	require.NoError(t, err)
	assert.Equal(t, 429, w.Code)
	assert.Equal(t, "slow  down\n", w.Body.String())
	assert.Equal(t, "9", w.Header().Get("X-Ratelimit-Limit-Tokens"))
	assert.Empty(t, w.Header().Get("Set-Cookie"))
}

func TestForwardHidesTheKeyInErrorsOnly(t *testing.T) {
	for _, tc := range []struct {
		status     int
		body, want string
	}{
		{401, "bad " + testKey, "bad [redacted]"},
		{200, sse(`{"error":"` + testKey + `"}`), sse(`{"error":"[redacted]"}`)},
		{200, sse(says(testKey)), sse(says(testKey))},
	} {
		w, err := forward(t, serve(t, Config{Key: testKey}, answer(tc.status, tc.body)), chatPath)
		require.NoError(t, err)
		assert.Equal(t, tc.want, w.Body.String())
	}
}

func TestForwardWritesNothingWhenUnreachable(t *testing.T) {
	w, err := forward(t, serve(t, Config{}, hangUp("")), chatPath)
	var e *wire.Failure
	require.ErrorAs(t, err, &e)
	assert.Equal(t, wire.KindUnreachable, e.Kind)
	assert.Empty(t, w.Header())
	assert.Zero(t, w.Body.Len())
}

func TestForwardFlushesAsItArrives(t *testing.T) {
	resp := throughGateway(t, serve(t, Config{}, stall(sse("1"))))
	defer resp.Body.Close()
	line, err := bufio.NewReader(resp.Body).ReadString('\n')
	require.NoError(t, err)
	assert.Equal(t, "data: 1\n", line)
}

func TestForwardShowsACut(t *testing.T) {
	resp := throughGateway(t, serve(t, Config{}, hangUp(`{"id":`)))
	defer resp.Body.Close()
	_, err := io.ReadAll(resp.Body)
	require.ErrorIs(t, err, io.ErrUnexpectedEOF)
}
