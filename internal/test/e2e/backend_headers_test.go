package e2e

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

func TestABackendGetsItsHeadersAndItsRequestIDsAreLogged(t *testing.T) {
	t.Parallel()
	const secret = "azure-0123456789"
	var calls atomic.Int32
	provider := startProviderWithout(t, isDiscovery, func(w http.ResponseWriter, r *http.Request) {
		n := calls.Add(1)
		w.Header().Set("X-Request-Id", fmt.Sprint("req_", n))
		if n == 1 {
			http.Error(w, "wrong key "+r.Header.Get("Api-Key"), http.StatusUnauthorized)
			return
		}
		fmt.Fprint(w, `{"choices":[{"message":{"role":"assistant","content":"ok"},"finish_reason":"stop"}]}`)
	})
	g := tn.Start(t, tn.Options{
		Env:   map[string]string{"PIPELINE_AZURE": secret},
		Flags: []string{configFlag(t, "backends: {a: {url: %q, headers: {api-key: '${PIPELINE_AZURE}'}}}\nmodels: {test: {backend: a}}", provider.url)},
	})
	s := g.Session("s")
	assert.NotContains(t, s.Chat(tn.User("hi")).Refused(http.StatusUnauthorized, "wrong key [redacted]").Body, "no key was sent")
	assert.Equal(t, secret, provider.takeOne(t).header.Get("Api-Key"))
	s.Say("hi")
	s.Say(padded("", 500))
	s.Post("/compact", tn.Object{"model": "test"}).OK()

	ids := []string{"req_1", "req_2", "req_3", "req_4"}
	assert.Equal(t, ids, column(s.List(s.Path("/prompts")), "requestId"))
	assert.Equal(t, ids, column(s.Events("model.failed", "model.replied"), "data.requestId"))
	assert.NotContains(t, g.Log()+fmt.Sprint(s.Events()), secret)
}
