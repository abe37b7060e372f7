package launch

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"
)

const (
	privateExtension = ".json"
	// lockExtension is added to a private file's name for the lock that its run holds.
	lockExtension = ".lock"
)

// writePrivate returns the path of a file that lasts until [Plan.Close], for what may hold the user's secrets.
// Where the system allows, the file is only in memory, and ends with this process however that ends.
func (p *Plan) writePrivate(content []byte) (path string, err error) {
	if file, path, err := memoryFile(content); err == nil {
		p.cleanups = append(p.cleanups, file.Close)
		return path, nil
	}
	return p.writeLocked(content)
}

// writeLocked writes a private file to disk, under a lock that keeps [removeAbandoned] from it.
func (p *Plan) writeLocked(content []byte) (path string, err error) {
	if err := os.MkdirAll(p.Folder, 0o700); err != nil {
		return "", err
	}
	path = filepath.Join(p.Folder, rand.Text()+privateExtension)
	lock := flock.New(path + lockExtension)
	if err := lock.Lock(); err != nil {
		return "", err
	}
	p.cleanups = append(p.cleanups, func() error { return removeLocked(path, lock) })
	return path, os.WriteFile(path, content, 0o600)
}

func removeLocked(path string, lock *flock.Flock) error {
	return errors.Join(os.RemoveAll(path), lock.Close(), os.RemoveAll(lock.Path()))
}

// removeAbandoned removes the private files of runs that were killed.
func removeAbandoned(folder string) {
	entries, _ := os.ReadDir(folder) // the first run has no folder yet
	for _, entry := range entries {
		if !strings.HasSuffix(entry.Name(), privateExtension) {
			continue
		}
		path := filepath.Join(folder, entry.Name())
		lock := flock.New(path + lockExtension)
		if free, _ := lock.TryLock(); free {
			_ = removeLocked(path, lock) // the next run tries again
		}
	}
}
