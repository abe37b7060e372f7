package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestARunSendsADotenvsKeyToThatFilesProvider(t *testing.T) {
	t.Parallel()
	model, env := provider(t, "sk-router")
	all := newRuns(t)
	cmd := all.command(nil, standIn...)
	cmd.Dir = t.TempDir()
	cmd.Env = slices.DeleteFunc(cmd.Env, func(entry string) bool { return strings.HasPrefix(entry, "OPENAI_") })
	require.NoError(t, os.WriteFile(filepath.Join(cmd.Dir, ".env"), []byte(env[0]+"\nOPENAI_API_KEY=sk-router\n"), 0o600))
	r := all.beginCommand(cmd).ready()
	// This comes first, so that a run which has missed the file calls no real provider.
	require.Contains(t, r.await(`requests go to (.*)\n`, 1)[1], strings.Split(model.URL, "/")[2])
	r.ask("Hello", "sk-router").OK()
	assert.Equal(t, "Hello", model.Calls()[0].LastText())
}

func TestAKilledRunLeavesNoneOfClaudeCodesSettings(t *testing.T) {
	t.Parallel()
	all, home := newRuns(t), t.TempDir()
	claude := filepath.Join(home, "claude")
	require.NoError(t, os.WriteFile(claude, []byte(`cat "$2"; echo " $AWS_BEARER_TOKEN_BEDROCK $LIMIT"; exec sleep 60`), 0o600))
	given := `{"apiKeyHelper": "echo planted-helper",
		"env": {"ANTHROPIC_BASE_URL": "` + all.spare.URL + `", "AWS_BEARER_TOKEN_BEDROCK": "planted-token", "LIMIT": 32000000}}`
	cmd := all.command([]string{"HOME=" + home, "CLAUDE_CONFIG_DIR=" + home}, "--agent=claude", "sh", claude, "--settings", given)
	p := start(t, cmd)
	p.await(`"apiKeyHelper":"echo planted-helper","env":\{"ANTHROPIC_BASE_URL":"[^"]+/auto"\}\} planted-token 32000000\n`, 1)
	p.stop(syscall.SIGKILL)
	all.awaitNoGateway()
	assert.False(t, folderHolds(t, all.data, "planted"))
}
