package notes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"log/slog"
	"os"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/plugins/internal/search"
)

// Bounds on one tenant's notes. What is past them is left out, with a warning.
const (
	maxNames     = 20_000
	maxFileBytes = 1 << 20
	maxBytes     = 16 << 20
	// Each passage is indexed with its headings, so tiny ones can come to far more than their
	// files. Each also counts as passageCost bytes.
	maxIndexedBytes, passageCost = 4 * maxBytes, 64
	// lookShare keeps a large folder from being looked through for more than a twentieth of the time.
	lookShare = 20
	quickLook = 2 * time.Millisecond
	// maxWait is how long a search waits for an index. It then uses the one before.
	maxWait = 2 * time.Second
	// coarsestTick is how roughly a disk may keep a file's time.
	coarsestTick = 2 * time.Second
)

// shelf is the index of one folder, as it was when it was last looked through.
type shelf struct {
	// dir is the folder, and hidden a subfolder that is not part of it.
	dir, hidden string
	logger      *slog.Logger

	catalogue atomic.Pointer[catalogue]

	// looking is held while the folder is looked through, and guards what follows.
	looking *semaphore.Weighted
	lookAt  time.Time
	files   []file
	problem string
	// unread is why any of the files could not be read.
	unread error
}

// catalogue never changes, so that it can be searched while the next is made.
type catalogue struct {
	passages []passage
	index    search.Index
}

// file is enough of a file to tell that it has been edited.
type file struct {
	name           string
	size, modified int64
	mode           fs.FileMode
	// sum is of its content, for as long as another edit could leave its time the same.
	sum uint32
}

func (s *shelf) search(ctx context.Context, query string, limit int) (hits []engine.MemoryHit) {
	s.look(ctx)
	c := cmp.Or(s.catalogue.Load(), &catalogue{})
	for _, hit := range c.index.Search(query, limit) {
		p := c.passages[hit.Document]
		hits = append(hits, engine.MemoryHit{Text: p.text, Source: fmt.Sprintf("%s:%d", p.file, p.line), Score: hit.Score})
	}
	return hits
}

// look refreshes the shelf if that is due. It waits only so long, since a missed deadline
// would quarantine the plugin. The work then goes on without it.
func (s *shelf) look(ctx context.Context) {
	patience := maxWait
	if deadline, set := ctx.Deadline(); set {
		patience = min(patience, time.Until(deadline)/2)
	}
	ctx, done := context.WithTimeout(ctx, patience)
	defer done()
	if s.looking.Acquire(ctx, 1) != nil {
		return
	}
	go func() {
		defer done()
		defer s.looking.Release(1)
		if start := time.Now(); start.After(s.lookAt) {
			if took := s.refresh(start); took > quickLook {
				s.lookAt = time.Now().Add(took * lookShare)
			}
		}
	}()
	<-ctx.Done()
}

// refresh indexes the folder again if any file has changed, and returns how long the looking took.
func (s *shelf) refresh(start time.Time) (took time.Duration) {
	root, err := os.OpenRoot(s.dir) // no link leads out of it
	if err != nil {
		s.read(nil, nil)
		s.warn(err)
		return 0
	}
	defer root.Close()
	files, err := s.list(root.FS())
	if took = time.Since(start); !slices.Equal(files, s.files) {
		s.read(root.FS(), files)
	}
	s.warn(errors.Join(err, s.unread))
	return took
}

func (s *shelf) read(folder fs.FS, files []file) {
	var c catalogue
	s.files, s.unread = files, nil
	defer s.catalogue.Store(&c)
	room := maxIndexedBytes
	for _, f := range files {
		text, err := fs.ReadFile(folder, f.name)
		s.unread = cmp.Or(s.unread, err)
		for _, p := range passagesOf(f.name, decode(text)) {
			room -= passageCost + len(p.context) + len(p.text)
			if room < 0 {
				s.unread = fmt.Errorf("from %s on, the passages and their headings have more than %d bytes", f.name, maxIndexedBytes)
				return
			}
			c.index.Add(p.context + "\n" + p.text)
			c.passages = append(c.passages, p)
		}
	}
}

// list returns the Markdown files, and the first reason why it left any out.
func (s *shelf) list(folder fs.FS) (files []file, problem error) {
	names, bytes := 0, int64(0)
	note := func(err error) {
		if problem == nil {
			problem = err
		}
	}
	note(fs.WalkDir(folder, ".", func(name string, entry fs.DirEntry, err error) error {
		switch names++; {
		case err != nil:
			note(err)
		case names > maxNames:
			return fmt.Errorf("the folder has more than %d files", maxNames)
		case entry.IsDir() && name != "." && (strings.HasPrefix(entry.Name(), ".") || strings.EqualFold(name, s.hidden)):
			return fs.SkipDir
		case !entry.IsDir() && isNote(entry.Name()):
			f, err := describe(folder, name)
			if note(err); err == nil {
				if bytes += f.size; bytes > maxBytes {
					return fmt.Errorf("the notes have more than %d bytes", maxBytes)
				}
				files = append(files, f)
			}
		}
		return nil
	}))
	return files, problem
}

func isNote(name string) bool {
	kind := strings.ToLower(path.Ext(name))
	return !strings.HasPrefix(name, ".") && (kind == ".md" || kind == ".markdown")
}

func describe(folder fs.FS, name string) (file, error) {
	info, err := fs.Stat(folder, name)
	switch {
	case err != nil:
		return file{}, err
	case !info.Mode().IsRegular() || info.Size() > maxFileBytes:
		return file{}, fmt.Errorf("%s is not a file of at most %d bytes", name, maxFileBytes)
	}
	f := file{name: name, size: info.Size(), modified: info.ModTime().UnixNano(), mode: info.Mode()}
	if time.Since(info.ModTime()).Abs() < coarsestTick {
		content, _ := fs.ReadFile(folder, name) // the indexing reports a failure
		f.sum = crc32.ChecksumIEEE(content)
	}
	return f, nil
}

// warn logs a problem once, however long it lasts.
func (s *shelf) warn(err error) {
	if err != nil && err.Error() != s.problem {
		s.logger.Warn("notes are left out", "folder", s.dir, "error", err)
	}
	s.problem = fmt.Sprint(err)
}
