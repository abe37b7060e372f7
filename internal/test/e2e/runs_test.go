package e2e

import (
	"crypto/rand"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

func TestARequestChoosesAmongItsRunsProviders(t *testing.T) {
	t.Parallel()
	g, id := tn.StartAlone(t, tn.Options{}), rand.Text()
	usual, account, named := testmodel.Start(t, testmodel.Config{}), testmodel.Start(t, testmodel.Config{}), testmodel.Start(t, testmodel.Config{})
	providers := tn.Object{"fixed": tn.Object{"url": usual.URL, "accountUrl": account.URL}, "any": tn.Object{}}
	held, err := g.Open(t.Context(), http.MethodPut, "/api/v1/admin/runs/"+id, tn.Object{"providers": providers})
	require.NoError(t, err)
	defer held.Body.Close()
	ask := func(provider, text string, headers ...string) tn.Response {
		return g.Do(http.MethodPost, "/run/"+id+"/"+provider+"/auto/chat/completions", chatBody(tn.User(text)), headers...)
	}

	ask("fixed", "usual", "X-Run-Provider", named.URL).OK()
	ask("fixed", "account", "ChatGPT-Account-Id", "a1").OK()
	ask("any", "named", "X-Run-Provider", named.URL).OK()
	for text, model := range map[string]*testmodel.Model{"usual": usual, "account": account, "named": named} {
		require.Len(t, model.Calls(), 1, text)
		assert.Equal(t, text, model.Calls()[0].LastText())
		assert.Empty(t, model.Calls()[0].Header.Get("X-Run-Provider"))
	}
	ask("any", "nowhere").Refused(http.StatusBadRequest, "is no http:// or https:// URL")
	ask("unknown", "nowhere").Refused(http.StatusNotFound, "the run has no provider")
	g.Do(http.MethodGet, "/run/"+id+"/any/auto/responses", nil, "Upgrade", "websocket").Refused(http.StatusUpgradeRequired)
	assert.EqualValues(t, 3, g.Do(http.MethodDelete, "/api/v1/admin/runs/"+id, nil).Get("calls").Int())
}
