package backend

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/internal/wire"
)

func TestCallsToSlotsThatShareAWindowAreAdmittedBySize(t *testing.T) {
	for _, tc := range []struct{ slots, bodyBytes, want int }{{4, 10_000, 1}, {4, 1_000_000, 1}, {4, 4000, 2}, {4, 100, 4}, {8, 10_000, 4}} {
		r, _ := routerTo(t, Config{}, pages(map[string]string{
			"/v1/models": `{"data":[{"id":"m","meta":{"n_ctx":4096}}]}`, "/props": fmt.Sprintf(`{"total_slots":%d}`, tc.slots),
		}))
		r.Discover(t.Context(), "m")
		admitted := 0
		for range 4 {
			if _, err := r.Upstream.queue.enter(t.Context(), wire.Call{Body: make([]byte, tc.bodyBytes)}, time.Millisecond); err == nil {
				admitted++
			}
		}
		assert.Equal(t, tc.want, admitted, tc)
	}
}

func TestLlamaCppsConnectionsAreNotUsedAgain(t *testing.T) {
	for server, want := range map[string]bool{"llama.cpp": true, "nginx": false} {
		c := serve(t, Config{}, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Server", server)
			assert.Equal(t, want && r.Method == http.MethodPost, r.Close)
			fmt.Fprint(w, okBody)
		})
		_, err := c.get(t.Context(), modelsPath)
		require.NoError(t, err)
		_, err = c.Complete(t.Context(), wire.Call{})
		require.NoError(t, err)
	}
}
