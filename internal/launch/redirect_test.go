package launch

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// fetcher replaces the global fetch first, as pi does.
const fetcher = `
const original = globalThis.fetch;
globalThis.fetch = (...args) => original(...args);
const provider = process.argv[2], post = { method: "POST", body: "body", headers: { authorization: "key" } };
for (const call of [
  () => fetch(provider + "/v4/chat/completions?q=1", post),
  () => fetch(new Request(provider + "/v1/messages", post)),
  () => fetch(provider + "/oauth/token", post),
  () => fetch(provider + "/responses"),
]) console.log(await (await call()).text());
`

func TestTheScriptRedirectsOnlyTheAgentsModelCalls(t *testing.T) {
	if _, err := exec.LookPath("node"); err != nil {
		t.Skip("this needs Node")
	}
	echo := func(name string) string {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			fmt.Fprint(w, name, r.RequestURI, "|", r.Header.Get("X-Run-Provider"), "|", r.Header.Get("Authorization"), "|", string(body))
		}))
		t.Cleanup(server.Close)
		return server.URL
	}
	gateway, provider := echo("gateway"), echo("provider")
	p, err := Prepare(Command{Args: []string{"qwen"}, Env: Env{homeVariable + "=" + t.TempDir()}, Folder: filepath.Join(t.TempDir(), "a folder")})
	require.NoError(t, err)
	require.NoError(t, p.Point(gateway))
	run := func(name string) []string {
		main := filepath.Join(t.TempDir(), name)
		require.NoError(t, os.WriteFile(main, []byte(fetcher), 0o600))
		cmd := exec.Command("node", main, provider)
		cmd.Env = p.Env
		output, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", output)
		return strings.Fields(string(output))
	}
	assert.Equal(t, []string{
		"gateway/any/auto/chat/completions?q=1|" + provider + "/v4|key|body",
		"gateway/any/auto/v1/messages|" + provider + "|key|body",
		"provider/oauth/token||key|body",
		"provider/responses|||",
	}, run("qwen-code.mjs"))
	assert.Equal(t, "provider/v1/messages||key|body", run("the-users-own.mjs")[1])
}
