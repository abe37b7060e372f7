package main

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/internal/archive"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

func folderHolds(t *testing.T, dir, text string) bool {
	files, err := archive.Search(dir, text)
	require.NoError(t, err)
	return len(files) > 0
}

func TestGrepFindsCompressedTextUntilItsSessionIsErased(t *testing.T) {
	t.Parallel()
	const phrase = `she said "a <b> c" twice`
	data := t.TempDir()
	p := startServe(t, "--data", data)
	p.Session("s").Commit("k", tn.User(tn.Noise(1, 5000)+phrase), tn.Assistant("ok")).OK()
	p.List("/api/v1/sessions") // the projections are saved
	stdout, stderr, code := run(t, "", "grep", phrase, data)
	require.Zero(t, code, stderr)
	assert.Regexp(t, `^\S+1\.blk\n\S+sessions\.db\n$`, stdout)

	const key = "two\u2028lines\u2029 <of> a key"
	p.Session(key).Commit("k", tn.User("hi"), tn.Assistant("ok")).OK()
	stdout, _, _ = run(t, "", "grep", key, data)
	assert.Contains(t, stdout, "1.blk", "the log has a key in another spelling than a message")

	p.Do(http.MethodDelete, p.Session("s").Path(""), nil).OK()
	p.Eventually("grep finds nothing", func() bool {
		time.Sleep(time.Second)
		stdout, stderr, code = run(t, "", "grep", phrase, data)
		return code != 0
	})
	assert.Equal(t, []any{"", 1}, []any{stdout + stderr, code})
	_, stderr, code = run(t, "", "grep", phrase, filepath.Join(data, "missing"))
	assert.Contains(t, stderr, "missing")
	assert.Equal(t, 2, code, "a search that fails is no proof of an erasure")
}

func TestASessionIsErasedAfterASIGKILLThatFollowsItsDeletion(t *testing.T) {
	t.Parallel()
	data := t.TempDir()
	p := startServe(t, "--data", data)
	for i, words := range []int{1, 100_000, 1} {
		for _, key := range []string{"doomed", "neighbouring"} {
			p.Session(key).Commit(fmt.Sprint(i), tn.User(strings.Repeat(key+" ", words)), tn.Assistant("ok")).OK()
		}
	}
	kept := p.Session("neighbouring").Texts()
	p.Eventually("the projections have the session", func() bool { return folderHolds(t, filepath.Join(data, "projections"), "doomed doomed") })
	p.Do(http.MethodDelete, p.Session("doomed").Path(""), nil).OK()
	p.stop(syscall.SIGKILL)

	p = startServe(t, "--data", data)
	p.Eventually("no file holds the session", func() bool {
		time.Sleep(200 * time.Millisecond)
		return !folderHolds(t, data, "doomed")
	})
	p.stop(syscall.SIGKILL) // JetStream then checks the records that were overwritten

	p = startServe(t, "--data", data)
	require.Equal(t, kept, p.Session("neighbouring").Texts())
	p.ok("verify")
}
