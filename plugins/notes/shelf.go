package notes

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/plugins/internal/search"
)

// Bounds on one tenant's notes. What is past them is left out, with a warning.
const (
	maxNames     = 20_000
	maxFileBytes = 1 << 20
	maxBytes     = 16 << 20
	// lookShare keeps a large folder from being looked through for more than a twentieth of the time.
	lookShare = 20
	quickLook = 2 * time.Millisecond
)

// shelf is the index of one folder, as it was when it was last looked through.
type shelf struct {
	// dir is the folder, and hidden a subfolder that is not part of it.
	dir, hidden string
	logger      *slog.Logger

	mu       sync.Mutex
	lookAt   time.Time
	files    []file
	problem  string
	passages []passage
	index    search.Index
}

// file is enough of a file to tell that it has been edited.
type file struct {
	name           string
	size, modified int64
}

func (s *shelf) search(query string, limit int) (hits []engine.MemoryHit) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if start := time.Now(); start.After(s.lookAt) {
		if took := s.refresh(start); took > quickLook {
			s.lookAt = time.Now().Add(took * lookShare)
		}
	}
	for _, hit := range s.index.Search(query, limit) {
		p := s.passages[hit.Document]
		hits = append(hits, engine.MemoryHit{Text: p.text, Source: fmt.Sprintf("%s:%d", p.file, p.line), Score: hit.Score})
	}
	return hits
}

// refresh indexes the folder again if any file has changed, and returns how long the looking took.
func (s *shelf) refresh(start time.Time) (took time.Duration) {
	root, err := os.OpenRoot(s.dir) // no link leads out of it
	if err != nil {
		s.files, s.passages, s.index = nil, nil, search.Index{}
		s.warn(err)
		return 0
	}
	defer root.Close()
	files, err := s.list(root.FS())
	if took = time.Since(start); slices.Equal(files, s.files) {
		return took
	}
	s.files, s.passages, s.index = files, nil, search.Index{}
	for _, f := range files {
		text, readErr := fs.ReadFile(root.FS(), f.name)
		err = errors.Join(err, readErr)
		for _, p := range passagesOf(f.name, decode(text)) {
			s.index.Add(p.context + "\n" + p.text)
			s.passages = append(s.passages, p)
		}
	}
	s.warn(err)
	return took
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
	return file{name, info.Size(), info.ModTime().UnixNano()}, nil
}

// warn logs a problem once, however long it lasts.
func (s *shelf) warn(err error) {
	if err != nil && err.Error() != s.problem {
		s.logger.Warn("notes are left out", "folder", s.dir, "error", err)
	}
	s.problem = fmt.Sprint(err)
}
