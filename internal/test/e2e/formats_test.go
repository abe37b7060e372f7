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
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

// storedFormat is a folder of testdata. Its files stand for what users have stored, so once their format
// is released they never change. answers.sha256 has the hash of what each route answered when they were
// written, with the tenant if there is one. The export is of the session "orders".
type storedFormat struct {
	dir string
	// tenantCalls is how many model calls the data folder has counted for the tenant "acme".
	tenantCalls int
}

var (
	// format1 has a tool loop, a failed call, an image, a pin, a compaction, a branch, a fork, a large body and a deletion.
	format1 = storedFormat{dir: "format-1"}
	// format2 is from [TestWriteTheFixturesOfThisFormat].
	format2 = storedFormat{dir: "format-2", tenantCalls: 1}
)

func inEachFormat(t *testing.T, test func(*testing.T, storedFormat)) {
	t.Parallel()
	for _, f := range []storedFormat{format1, format2} {
		t.Run(f.dir, func(t *testing.T) {
			t.Parallel()
			test(t, f)
		})
	}
}

func (f storedFormat) read(t *testing.T, name string) string {
	file, err := os.Open(filepath.Join("testdata", f.dir, name))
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

// requireAnswers checks the whole list, or only the default tenant's part for one session.
func (f storedFormat) requireAnswers(t *testing.T, g *tn.Gateway, only string) {
	checked := 0
	for line := range strings.Lines(f.read(t, "answers.sha256")) {
		fields := append(strings.Fields(line), "")
		want, route, tenant := fields[0], fields[1], fields[2]
		if only == "" || tenant == "" && strings.HasPrefix(route, g.Session(only).Path("/")) {
			assert.Equal(t, want, fmt.Sprintf("%x", sha256.Sum256([]byte(fetch(g, route, "X-Tenant", tenant).OK().Body))), route)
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

func (f storedFormat) dataFolder(t *testing.T) string {
	dir := t.TempDir()
	for files := tar.NewReader(strings.NewReader(f.read(t, "data.tar.gz"))); ; {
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

func TestADataFolderOfEachFormatOpens(t *testing.T) {
	inEachFormat(t, func(t *testing.T, f storedFormat) {
		for _, keepProjections := range []bool{true, false} {
			dir := f.dataFolder(t)
			if !keepProjections {
				require.NoError(t, os.RemoveAll(filepath.Join(dir, "projections")))
			}
			g := tn.StartAlone(t, tn.Options{Flags: []string{"--data", dir}})
			usage := fetch(g, adminAPI+"usage?since=2000-01-01").OK()
			assert.EqualValues(t, f.tenantCalls, usage.Get(`data.#(tenant=="acme").calls`).Int())
			f.requireAnswers(t, g, "")
			g.Session("gone").Keyed("late").Chat(tn.User("Forget this.")).Refused(http.StatusGone)
			requireVerified(&g.Client)
			g.Stop()
		}
	})
}

func TestABackupOfEachFormatRestores(t *testing.T) {
	inEachFormat(t, func(t *testing.T, f storedFormat) {
		g := tn.Start(t, tn.Options{})
		require.NotContains(t, g.Do(http.MethodPost, adminAPI+"restore", f.read(t, "backup.gz")).OK().Body, `"error"`)
		f.requireAnswers(t, g, "")
		requireVerified(&g.Client)
	})
}

func TestAnExportOfEachFormatReplaysAndRestores(t *testing.T) {
	inEachFormat(t, func(t *testing.T, f storedFormat) {
		export, answers := f.read(t, "export.jsonl"), f.read(t, "answers.sha256")
		prompts := replayed(t, export)
		for _, prompt := range prompts {
			assert.Contains(t, answers, fmt.Sprintf("%x", sha256.Sum256([]byte(prompt))))
		}
		assert.Len(t, prompts, len(regexp.MustCompile(`(?m)/orders/prompts/\w+\r?$`).FindAllString(answers, -1)))
		g := tn.Start(t, tn.Options{})
		g.Session("orders").Post("/import", export).OK()
		f.requireAnswers(t, g, "orders")
	})
}
