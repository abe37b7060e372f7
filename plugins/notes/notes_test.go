package notes

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
	"time"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
)

type folder struct {
	t   *testing.T
	dir string
	log strings.Builder
	engine.Memory
}

func newFolder(t *testing.T) *folder {
	t.Parallel()
	f := &folder{t: t, dir: filepath.Join(t.TempDir(), "notes")}
	f.Memory = New(Config{Dir: f.dir, Logger: slog.New(slog.NewTextHandler(&f.log, nil))})
	return f
}

func (f *folder) write(name, text string) {
	require.NoError(f.t, os.MkdirAll(filepath.Dir(filepath.Join(f.dir, name)), 0o700))
	require.NoError(f.t, os.WriteFile(filepath.Join(f.dir, name), []byte(text), 0o600))
}

// finds waits, since a slow look at the folder puts off the next.
func (f *folder) finds(tenant, query, want string) {
	f.t.Helper()
	require.EventuallyWithT(f.t, func(t *assert.CollectT) {
		result, err := f.Search(f.t.Context(), engine.MemoryQuery{Tenant: tenant, Query: query, Limit: 1})
		require.NoError(t, err)
		var got strings.Builder
		for _, hit := range result.Hits {
			got.WriteString(hit.Source + " " + hit.Text)
		}
		assert.Equal(t, want, got.String())
	}, time.Minute, 5*time.Millisecond)
}

const runbook = "\n# Staging\n\nIt is heron-7.\n\nAsk Ada before a restart.\n## Code\n```\nfirst\n\n# second\n```\n"

func TestHitsCiteTheirFileAndLineHoweverItWasSaved(t *testing.T) {
	f := newFolder(t)
	var wide []byte
	for _, unit := range utf16.Encode([]rune("\uFEFF" + runbook)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for _, text := range []string{runbook, "\uFEFF" + strings.ReplaceAll(runbook, "\n", "\r\n"), string(wide)} {
		f.write("ops/Runbook.MD", text)
		f.finds("", "heron", "ops/Runbook.MD:2 # Staging\n\nIt is heron-7.")
		f.finds("", "restarting staging", "ops/Runbook.MD:6 Ask Ada before a restart.")
		f.finds("", "second", "ops/Runbook.MD:7 ## Code\n```\nfirst\n\n# second\n```")
	}
}

func TestEditsAreNoticedAndProblemsLoggedOnce(t *testing.T) {
	f := newFolder(t)
	f.finds("", "heron", "")
	f.finds("", "heron", "")
	assert.Equal(t, 1, strings.Count(f.log.String(), "no such file"))
	f.write("a.md", "heron")
	f.write("huge.md", strings.Repeat("heron ", maxFileBytes))
	f.finds("", "heron", "a.md:1 heron")
	assert.Contains(t, f.log.String(), "huge.md is not a file of at most")
	f.write("a.md", "\n\nan egret")
	f.finds("", "heron egret", "a.md:3 an egret")
	require.NoError(t, os.Remove(filepath.Join(f.dir, "a.md")))
	f.finds("", "egret", "")
}

func TestATenantFindsOnlyItsOwnNotes(t *testing.T) {
	f := newFolder(t)
	f.write("own.md", "secret zero")
	f.write("tenants/acme/a.md", "secret one")
	f.write("tenants/%41cme/b.md", "secret two")
	require.NoError(t, os.Symlink("../../own.md", filepath.Join(f.dir, "tenants/acme/link.md")))
	f.finds("", "one two", "")
	f.finds("acme", "secret zero", "a.md:1 secret one")
	f.finds("Acme", "secret", "b.md:1 secret two")
	for _, tenant := range []string{"..", ".", "../tenants/acme", "other"} {
		f.finds(tenant, "secret", "")
	}
}

func TestAnEditThatKeepsSizeAndTimeIsNoticed(t *testing.T) {
	f := newFolder(t)
	tick := time.Now().Add(time.Second) // as on a disk that keeps whole seconds
	for _, text := range []string{"port 1111", "port 2222"} {
		f.write("a.md", text)
		require.NoError(t, os.Chtimes(filepath.Join(f.dir, "a.md"), tick, tick))
		f.finds("", "port", "a.md:1 "+text)
	}
}

func TestAFileThatIsLeftOutIsWarnedOfThoughNoOtherChanged(t *testing.T) {
	f := newFolder(t)
	f.write("huge.md", strings.Repeat("heron ", maxFileBytes))
	f.finds("", "heron", "")
	f.finds("", "heron", "")
	assert.Equal(t, 1, strings.Count(f.log.String(), "huge.md is not a file of at most"))
}

func TestAPassageIsFoundByEveryHeadingAboveIt(t *testing.T) {
	f := newFolder(t)
	f.write("a.md", "# Acme\n## Sales\nAda\n## Billing\nBo\n# Zenith\n## Billing\nCy\n## Legal\nDi\n")
	f.finds("", "acme billing", "a.md:4 ## Billing\nBo")
	f.finds("", "zenith legal", "a.md:9 ## Legal\nDi")
}

func TestOnlyItsOwnFenceEndsABlock(t *testing.T) {
	f := newFolder(t)
	f.write("a.md", "```inline``` code\n\nheron\n\n  ````md\n```\n~~~\n\negret\n  ````\n\nstork\n")
	f.finds("", "heron", "a.md:3 heron")
	f.finds("", "egret", "a.md:5 ````md\n```\n~~~\n\negret\n  ````")
	f.finds("", "stork", "a.md:12 stork")
}

func TestEachPieceOfALongBlockCitesItsFirstLine(t *testing.T) {
	t.Parallel()
	text := "```\n" + strings.Repeat("x", passageBytes-5) + "\n\n\nheron\n```\n"
	passages := passagesOf("a.md", text)
	require.Len(t, passages, 2)
	assert.Equal(t, 5, passages[1].line)
}

func TestASearchKeepsItsDeadlineWhileTheFolderIsSlow(t *testing.T) {
	f := newFolder(t)
	f.write("a.md", "heron")
	f.finds("", "heron", "a.md:1 heron")
	looking := f.Memory.(*notes).shelfOf("").looking
	require.NoError(t, looking.Acquire(t.Context(), 1))
	f.write("a.md", "heron and egret")
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
	defer cancel()
	result, err := f.Search(ctx, engine.MemoryQuery{Query: "heron"})
	require.NoError(t, errors.Join(err, ctx.Err()))
	assert.Equal(t, "heron", result.Hits[0].Text)
	looking.Release(1)
	f.finds("", "heron", "a.md:1 heron and egret")
}

func FuzzAPassageStartsOnTheLineThatItCites(f *testing.F) {
	f.Add([]byte("\uFEFF" + runbook + strings.Repeat("word. \r\n", 200)))
	f.Fuzz(func(t *testing.T, content []byte) {
		text := decode(content)
		lines := strings.Split(text, "\n")
		for _, p := range passagesOf("a.md", text) {
			first, _, _ := strings.Cut(p.text, "\n")
			require.Contains(t, lines[p.line-1], first)
		}
	})
}

func TestTinyPassagesUnderLongHeadingsAreBounded(t *testing.T) {
	t.Parallel()
	var text strings.Builder
	for level := range 6 {
		text.WriteString(strings.Repeat("#", level+1) + " " + strings.Repeat("x", 200) + "\n")
	}
	text.WriteString(strings.Repeat("a\n\n", 100_000))
	var s shelf
	s.read(fstest.MapFS{"a.md": {Data: []byte(text.String())}}, []file{{name: "a.md"}})
	require.ErrorContains(t, s.unread, "from a.md on")
	assert.Less(t, len(s.catalogue.Load().passages), 60_000)
}
