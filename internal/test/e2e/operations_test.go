package e2e

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

const adminAPI = "/api/v1/admin/"

// adminJob returns a long job's result.
func adminJob(c *tn.Client, path string, body any) gjson.Result {
	c.T.Helper()
	lines := strings.Split(strings.TrimSpace(c.Do(http.MethodPost, adminAPI+path, body).OK().Body), "\n")
	result := gjson.Get(lines[len(lines)-1], "result")
	require.True(c.T, result.Exists(), lines)
	return result
}

func requireVerified(c *tn.Client) {
	c.T.Helper()
	report := adminJob(c, "verify", nil)
	require.True(c.T, report.Get("ok").Bool(), report.Raw)
}

func sharded(t *testing.T, shards int) *tn.Gateway {
	return tn.Start(t, tn.Options{Flags: []string{fmt.Sprint("--log-shards=", shards)}})
}

func TestOpsABackupMovesEverythingToAnotherLayout(t *testing.T) {
	t.Parallel()
	from, to := sharded(t, 1), sharded(t, 3)
	for _, key := range []string{"parent", "gone", "reborn"} {
		from.Session(key).Keyed("k").Say(key)
		spawn(from.Session(key), key+"-fork", tn.Object{"contextMode": "fork", "start": true})
	}
	from.Session("large").Commit("k", tn.User(strings.Repeat("large ", 100<<10)), tn.Assistant("ok")).OK()
	from.Do(http.MethodDelete, from.Session("gone").Path(""), nil).OK()
	from.Do(http.MethodDelete, from.Session("reborn").Path(""), nil).OK()
	from.Session("reborn").Say("again")
	from.Do(http.MethodPost, "/api/v1/plugins", tn.Object{"id": "installed"})
	requireVerified(&from.Client)
	backup := fetch(from, adminAPI+"backup").OK().Body

	for cause, bad := range map[string]string{
		"cut short": backup[:len(backup)-1], "does not match": strings.Replace(backup, "again", "agaim", 1), "follows": backup + "x",
		"does not begin": "", "version 2": strings.Replace(backup, "backup 1", "backup 2", 1),
	} {
		to.Do(http.MethodPost, adminAPI+"restore", bad).Refused(http.StatusBadRequest, cause)
	}
	assert.Zero(t, fetch(to, adminAPI+"status").OK().Get("streams.0.lastSequence").Int())

	adminJob(&to.Client, "restore", backup)
	for _, key := range []string{"parent", "parent-fork", "gone-fork", "reborn", "reborn-fork", "large"} {
		assert.Equal(t, from.Session(key).Texts(), to.Session(key).Texts(), key)
	}
	assert.Contains(t, column(to.List("/api/v1/plugins"), "id"), "installed")
	to.Session("gone").Keyed("k").Chat(tn.User("gone")).Refused(http.StatusGone)
	to.Session("parent").Say("more")
	to.Do(http.MethodDelete, to.Session("reborn").Path(""), nil).OK()
	requireVerified(&to.Client)
	to.Do(http.MethodPost, adminAPI+"restore", backup).Refused(http.StatusConflict, "already")
}

func TestOpsWorkWhileSessionsAreForkedAndDeleted(t *testing.T) {
	t.Parallel()
	from, to := sharded(t, 4), sharded(t, 1)
	var forks atomic.Int32
	var stop atomic.Bool
	var churn sync.WaitGroup
	defer churn.Wait()
	defer stop.Store(true)
	churn.Go(func() {
		for ; !stop.Load(); forks.Add(1) {
			s := from.Session(fmt.Sprint("parent", forks.Load()%3))
			for _, r := range []tn.Response{
				s.Chat(tn.User("hi")),
				s.Post("/subagents", tn.Object{"childSessionKey": fmt.Sprint("fork", forks.Load()), "contextMode": "fork", "start": true}),
				from.Do(http.MethodDelete, s.Path(""), nil),
			} {
				assert.Equal(t, http.StatusOK, r.Status, r.Body)
			}
		}
	})
	from.Eventually("some sessions have come and gone", func() bool { return forks.Load() > 4 })
	adminJob(&from.Client, "rebuild", nil)
	requireVerified(&from.Client)
	before := forks.Load()
	backup := fetch(from, adminAPI+"backup").OK().Body
	stop.Store(true)
	adminJob(&to.Client, "restore", backup)
	requireVerified(&to.Client)
	assert.Len(t, to.Session(fmt.Sprint("fork", before-1)).Texts(), 2)
}

func TestOpsADamagedProjectionFileIsRebuiltWhileServing(t *testing.T) {
	t.Parallel()
	g := sharded(t, 1)
	g.Session("s").Say("a needle")
	g.List("/api/v1/sessions") // the projections are saved
	g.Restart()
	file, err := os.OpenFile(filepath.Join(g.Data, "projections", "sessions.db"), os.O_RDWR, 0)
	require.NoError(t, err)
	defer file.Close()
	content, err := os.ReadFile(file.Name())
	require.NoError(t, err)
	for at := range content {
		if bytes.HasPrefix(content[at:], []byte("needle")) {
			_, err := file.WriteAt([]byte("o"), int64(at))
			require.NoError(t, err)
		}
	}
	assert.Equal(t, "projections_damaged", adminJob(&g.Client, "verify", nil).Get("findings.0.kind").Str)
	// That the session is served shows nothing: the sweeper may have it in memory.
	g.Eventually("it is rebuilt", func() bool { return adminJob(&g.Client, "verify", nil).Get("ok").Bool() })
	g.Restart()
	assert.Equal(t, "a needle", g.Session("s").Texts()[0])
	requireVerified(&g.Client)
}
