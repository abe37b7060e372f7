package e2e

import (
	"archive/tar"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

// The files of testdata/format-1 stand for what users have stored, so they never change.
// They hold a tool loop, a failed call, an image, a pin, a compaction, a branch, a fork, a
// large body and a deletion. answers.sha256 has the hash of what each route answered then.
func stored(t *testing.T, name string) string {
	file, err := os.Open(filepath.Join("testdata", "format-1", name))
	require.NoError(t, err)
	defer file.Close()
	var content io.Reader = file
	if strings.HasSuffix(name, ".gz") {
		content, err = gzip.NewReader(file)
		require.NoError(t, err)
	}
	text, err := io.ReadAll(content)
	require.NoError(t, err)
	return string(text)
}

func requireStoredAnswers(t *testing.T, g *tn.Gateway, under string) {
	checked := 0
	for line := range strings.Lines(stored(t, "answers.sha256")) {
		if want, route, _ := strings.Cut(strings.TrimSpace(line), "  "); strings.HasPrefix(route, "/api/v1/sessions/"+under) {
			assert.Equal(t, want, fmt.Sprintf("%x", sha256.Sum256([]byte(fetch(g, route).OK().Body))), route)
			checked++
		}
	}
	require.GreaterOrEqual(t, checked, 10)
	orders := g.Session("orders")
	assert.Equal(t, "Reply 1.", orders.Keyed("first").Say("Hello, 你好.").Text())
	orders.Say("And now?")
	assert.Contains(t, sentText(lastTurnCall(g)), "order 7, which is late")
	assertNoneRejected(t, g)
}

func storedDataFolder(t *testing.T) string {
	dir := t.TempDir()
	for files := tar.NewReader(strings.NewReader(stored(t, "data.tar.gz"))); ; {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		require.NoError(t, err)
		if path := filepath.Join(dir, header.Name); header.Typeflag == tar.TypeDir {
			require.NoError(t, os.MkdirAll(path, 0o700))
		} else {
			content, _ := io.ReadAll(files)
			require.NoError(t, os.WriteFile(path, content, 0o600))
		}
	}
	return dir
}

func TestADataFolderOfFormat1Opens(t *testing.T) {
	t.Parallel()
	g := tn.StartAlone(t, tn.Options{Flags: []string{"--data", storedDataFolder(t)}})
	requireStoredAnswers(t, g, "")
	g.Session("gone").Keyed("late").Chat(tn.User("Forget this.")).Refused(http.StatusGone)
}

func TestABackupOfFormat1Restores(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{})
	require.NotContains(t, g.Do(http.MethodPost, "/api/v1/admin/restore", stored(t, "backup.gz")).OK().Body, `"error"`)
	requireStoredAnswers(t, g, "")
}

func TestAnExportOfFormat1ReplaysAndRestores(t *testing.T) {
	t.Parallel()
	export := stored(t, "export.jsonl")
	assert.Len(t, replayed(t, export), 9)
	g := tn.Start(t, tn.Options{})
	g.Session("orders").Post("/import", export).OK()
	requireStoredAnswers(t, g, "orders/")
}
