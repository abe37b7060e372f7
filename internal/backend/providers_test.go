package backend

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/internal/wire/chat"
	"github.com/turnpipe/turnpipe/internal/wire/responses"
)

func TestOpenAIsNewerModelsAreCalledOnResponses(t *testing.T) {
	r, _ := routerTo(t, Config{AlsoResponses: true}, func(w http.ResponseWriter, r *http.Request) { http.Error(w, r.URL.Path, http.StatusTeapot) })
	pathOf := func(r *Router, model string) string {
		_, err := r.Complete(t.Context(), r.Describe(model).Target, wire.Call{Model: model})
		require.Error(t, err)
		return err.Error()
	}
	for _, model := range []string{"gpt-5.4", "gpt-5.6-terra", "gpt-5.10", "gpt-6", "gpt-5-codex", "o3-pro"} {
		assert.Equal(t, "/v1/responses", pathOf(r, model), model)
	}
	for _, model := range []string{"gpt-4o", "gpt-5", "gpt-5.2", "o3", "gpt-6-audio"} {
		assert.Equal(t, "/v1/chat/completions", pathOf(r, model), model)
	}
	assert.Equal(t, wire.LatestRenderer("responses"), r.Describe("gpt-6").Target.Renderer)
	assert.True(t, r.Describe("gpt-6").Target.NoThreads)
	assert.Equal(t, "/v1/responses", pathOf(r.For(&Caller{API: responses.API}), "gpt-4o"))

	for api, path := range map[wire.API]string{chat.API: "chat/completions", responses.API: "responses"} {
		client, _, err := r.Passage(api, "gpt-5.6")
		require.NoError(t, err)
		assert.Equal(t, path, client.Path(), "a request with no session keeps its API")
	}
}
