package main

import (
	"bytes"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

func folderHolds(dir, text string) (holds bool) {
	_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
		content, _ := os.ReadFile(path) // files come and go
		holds = holds || bytes.Contains(content, []byte(text))
		return nil
	})
	return holds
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
	p.Eventually("the projections have the session", func() bool { return folderHolds(filepath.Join(data, "projections"), "doomed") })
	p.Do(http.MethodDelete, p.Session("doomed").Path(""), nil).OK()
	p.stop(syscall.SIGKILL)

	p = startServe(t, "--data", data)
	p.Eventually("no file holds the session", func() bool {
		time.Sleep(200 * time.Millisecond)
		return !folderHolds(data, "doomed")
	})
	p.stop(syscall.SIGKILL) // JetStream then checks the records that were overwritten

	p = startServe(t, "--data", data)
	require.Equal(t, kept, p.Session("neighbouring").Texts())
	p.ok("verify")
}
