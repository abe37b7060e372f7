package backend

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/internal/wire"
)

const (
	shortTimeout = 400 * time.Millisecond
	lastChunk    = `data: {"choices":[{"delta":{"content":"."},"finish_reason":"stop"}]}`
)

// drip sends piece in halves, for that long, and then ends a stream.
func drip(piece string, lasting time.Duration) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		for end := time.Now().Add(lasting); time.Now().Before(end) && r.Context().Err() == nil; {
			for _, half := range []string{piece[:len(piece)/2], piece[len(piece)/2:]} {
				fmt.Fprint(w, half)
				w.(http.Flusher).Flush()
				time.Sleep(5 * time.Millisecond)
			}
		}
		fmt.Fprint(w, lastChunk+"\n\n")
	}
}

func TestAnUpstreamThatOnlyKeepsAliveIsEnded(t *testing.T) {
	t.Parallel()
	for name, piece := range map[string]string{
		"comments": ": PROCESSING\n\n", "comments with CR": ": a\r\r", "an endless comment": strings.Repeat(":", 900), "white space": " \n",
		"named pings": "event: ping\ndata: 1\n\n", "typed pings": "data: {\"type\": \"ping\"}\n\n",
		"empty chunks": `data: {"choices":[{"delta":{"role":"assistant","content":""}}]}` + "\n\n",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			_, err := serve(t, Config{IdleTimeout: shortTimeout}, drip(piece, time.Hour)).Complete(t.Context(), wire.Call{})
			var failure *wire.Failure
			require.ErrorAs(t, err, &failure)
			assert.Equal(t, http.StatusGatewayTimeout, failure.Status)
			assert.Contains(t, failure.Message, "nothing but keep-alives for 1.2s")
		})
	}
	t.Run("passed through", func(t *testing.T) {
		t.Parallel()
		c := serve(t, Config{IdleTimeout: shortTimeout}, drip(": a\n\n", time.Hour))
		request := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", nil)
		assert.PanicsWithValue(t, http.ErrAbortHandler, func() { _ = c.Forward(httptest.NewRecorder(), request, chatPath, "", nil) })
	})
}

func TestKeepAlivesOutlastTheTimeoutAndTextOutlastsThem(t *testing.T) {
	t.Parallel()
	for piece, timeouts := range map[string]time.Duration{": a\n\n": 2, `data: {"choices":[{"delta":{"reasoning":"a"}}]}` + "\n\n": 5} {
		_, err := serve(t, Config{IdleTimeout: shortTimeout}, drip(piece, timeouts*shortTimeout-shortTimeout/2)).Complete(t.Context(), wire.Call{})
		assert.NoError(t, err, piece)
	}
}
