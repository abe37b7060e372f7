package e2e

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

const threeTokens = `tokens:
- {token: for-a, scope: client, tenant: a}
- {token: for-b, scope: client, tenant: b}
- {token: for-admin, scope: admin}`

func withConfigFile(t *testing.T, text string) (flag string) {
	path := filepath.Join(t.TempDir(), "pipeline.yaml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return "--config=" + path
}

func bearing(g *tn.Gateway, token string) *tn.Client {
	return &tn.Client{T: g.T, URL: g.URL, Token: token}
}

func assertBusRefuses(g *tn.Gateway, tokens ...string) {
	for _, token := range tokens {
		for _, login := range []nats.Option{nats.Token(token), nats.UserInfo("LOG", token)} {
			_, err := nats.Connect(g.Node.BusURL(), login)
			assert.ErrorIs(g.T, err, nats.ErrAuthorization, token)
		}
	}
}

func TestTenantsCannotSeeEachOthersSessions(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{Flags: []string{withConfigFile(t, threeTokens)}})
	a, b, admin := bearing(g, "for-a"), bearing(g, "for-b"), bearing(g, "for-admin")
	a.Session("same").Keyed("k").Say("from a")
	b.Session("same").Keyed("k").Say("from b")
	assert.Equal(t, []string{"from b"}, sentTexts(lastTurnCall(g)))
	a.Session("same").Post("/subagents", tn.Object{"childSessionKey": "child", "contextMode": "fork", "start": true}).OK()
	for _, route := range []string{"GET ", "DELETE ", "GET /messages", "GET /events", "GET /events?follow=true", "GET /prompts", "GET /subagents", "POST /reset"} {
		method, rest, _ := strings.Cut(route, " ")
		b.Do(method, "/api/v1/sessions/child"+rest, nil).Refused(http.StatusNotFound)
	}
	assert.Equal(t, []string{"same"}, column(b.List("/api/v1/sessions"), "key"))
	assert.Empty(t, admin.List("/api/v1/sessions"))

	b.Do(http.MethodGet, "/api/v1/sessions", nil, "X-Tenant", "b").OK()
	for _, other := range []string{"a", ""} {
		b.Do(http.MethodGet, "/api/v1/sessions", nil, "X-Tenant", other).Refused(http.StatusForbidden, "X-Tenant")
	}
	admin.Do(http.MethodGet, "/api/v1/sessions", nil, "X-Tenant", strings.Repeat("x", 129)).Refused(http.StatusBadRequest, "X-Tenant")
	admin.Do(http.MethodDelete, "/api/v1/sessions/same", nil, "X-Tenant", "b").OK()
	assert.Empty(t, b.List("/api/v1/sessions"))
	assert.Equal(t, []string{"same", "child"}, column(a.List("/api/v1/sessions"), "key"))
	assert.Equal(t, "from a", a.Session("child").Texts()[0])
}

func TestAClientTokenOperatesNothing(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{Flags: []string{withConfigFile(t, threeTokens)}})
	client := bearing(g, "for-a")
	for _, route := range []string{
		"GET /metrics", "GET ~slots", "PUT ~slots/memory", "GET ~plugins", "POST ~plugins", "DELETE ~plugins/x",
		"POST ~plugins/x/enable", "POST ~plugins/x/disable", "POST ~engines/legacy/check", "POST ~engines/legacy/release",
	} {
		method, path, _ := strings.Cut(strings.Replace(route, "~", "/api/v1/", 1), " ")
		client.Do(method, path, nil).Refused(http.StatusForbidden, "admin")
	}
	assert.Equal(t, []string{"legacy", "recall"}, column(client.List("/api/v1/engines"), "id"))
	assertAllRefused(g, http.StatusUnauthorized, "token")
	assertBusRefuses(g, "", "for-a", "for-admin")

	conn, err := nats.Connect(bearing(g, "for-admin").Do(http.MethodPost, "/api/v1/plugins", tn.Object{"id": "x"}).OK().Get("busUrl").Str)
	require.NoError(t, err)
	conn.Close()
}

func TestAReloadChangesTheTokensAndNeverOpensTheGateway(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{})
	reload := func(text string) []string {
		needRestart, err := g.Node.Reload(t.Context(), g.Config(withConfigFile(t, text)))
		require.NoError(t, err)
		return needRestart
	}
	anonymous, err := nats.Connect(g.Node.BusURL(), nats.NoReconnect())
	require.NoError(t, err)
	assert.Empty(t, reload(threeTokens))
	g.Eventually("the bus drops its anonymous client", anonymous.IsClosed)
	assertBusRefuses(g, "", "for-a")

	old := bearing(g, "for-a")
	old.Session("s").Say("one")
	tail, err := old.Open(t.Context(), http.MethodGet, "/api/v1/sessions/s/events?follow=true", nil)
	require.NoError(t, err)
	defer tail.Body.Close()
	reload("tokens: [{token: new, scope: client, tenant: a}]")
	old.Session("s").Chat(tn.User("hi")).Refused(http.StatusUnauthorized)
	bearing(g, "new").Session("s").Say("after the change")
	seen, err := io.ReadAll(tail.Body)
	require.NoError(t, err)
	assert.NotContains(t, string(seen), "after the change")

	assert.Equal(t, []string{"tokens"}, reload(""))
	assertAllRefused(g, http.StatusUnauthorized, "token")
	assertAllRefused(g, http.StatusUnauthorized, "token", "Authorization", "Bearer new")
}
