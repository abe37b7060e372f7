package archive

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"strings"
	"sync"
)

// intentFile names the records that are being overwritten. A crash can leave one of them half
// done, which would pass for damage, so the next start finishes them.
const intentFile = "erasing.json"

type intent struct {
	// Block is relative to the data folder.
	Block   string  `json:"block"`
	Records []place `json:"records"`
}

// place finds a record, unless JetStream has rewritten its block since.
type place struct {
	Offset int    `json:"offset"`
	Size   int    `json:"size"`
	Seq    uint64 `json:"seq"`
}

// overwriting keeps a check of the files from reading a record that is half overwritten.
var overwriting sync.RWMutex

// holds has a mutex for each data folder.
var holds sync.Map

// Hold keeps an [Eraser] from writing until release is called. A server that starts checks
// whole blocks, and would cut one off at a record that is half overwritten.
func (d Disk) Hold() (release func()) {
	entry, _ := holds.LoadOrStore(d.Folder, &sync.Mutex{})
	mu := entry.(*sync.Mutex)
	mu.Lock()
	return mu.Unlock
}

func readBlock(block string) ([]byte, error) {
	overwriting.RLock()
	defer overwriting.RUnlock()
	return os.ReadFile(block)
}

func checkerOf(block string) checker {
	stream := filepath.Base(filepath.Dir(filepath.Dir(block)))
	return newChecker(stream, strings.TrimSuffix(filepath.Base(block), ".blk"))
}

// record is one of a block's. One that is not intact still has the size that it claims.
type record struct {
	raw
	offset int
	intact bool
}

// records yields those that have content. Other damaged bytes come as a record with no bytes.
func (c checker) records(block []byte) iter.Seq[record] {
	return func(yield func(record) bool) {
		for at := 0; at < len(block); {
			rest := raw(block[at:])
			r, size := record{offset: at, intact: c.intact(rest)}, rest.size()
			if !r.intact {
				size = c.skip(rest)
			}
			if size == rest.size() {
				r.raw = rest[:size]
			}
			at += size
			if r.intact && (r.seq()&(removal|erasure) != 0 || len(bytes.TrimLeft(r.content(), " ")) == 0) {
				continue
			}
			if !yield(r) {
				return
			}
		}
	}
}

// overwrite voids the records of a block that choose picks. They keep their places and sizes, so
// the server may have the file open, and no space is needed. If the server replaces the file
// meanwhile, the writes go to the old one.
func (d Disk) overwrite(block string, choose func(data []byte) []place) error {
	defer d.Hold()()
	if err := d.resume(); err != nil {
		return err
	}
	file, err := os.OpenFile(block, os.O_RDWR, 0)
	if err != nil {
		return unlessGone(err)
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	data := make([]byte, info.Size())
	if _, err := io.ReadFull(file, data); err != nil {
		return err
	}
	places := choose(data)
	if len(places) == 0 {
		return nil
	}
	relative, err := filepath.Rel(d.Folder, block)
	if err != nil {
		return err
	}
	text, _ := json.Marshal(intent{relative, places}) // it holds nothing that can fail
	if err := replaceFile(filepath.Join(d.Folder, intentFile), text); err != nil {
		return err
	}
	return d.carryOut(file, data, places)
}

func (d Disk) carryOut(file *os.File, data []byte, places []place) error {
	if err := writeVoids(file, data, places); err != nil {
		return err
	}
	if err := file.Sync(); err != nil {
		return err
	}
	return os.Remove(filepath.Join(d.Folder, intentFile))
}

func writeVoids(file *os.File, data []byte, places []place) error {
	overwriting.Lock()
	defer overwriting.Unlock()
	c := checkerOf(file.Name())
	for _, p := range places {
		r := raw(data[min(p.Offset, len(data)):])
		if !r.complete() || r.size() != p.Size || r.seq() != p.Seq {
			continue
		}
		c.void(r)
		if _, err := file.WriteAt(r[:p.Size], int64(p.Offset)); err != nil {
			return err
		}
	}
	return nil
}

// resume finishes an overwrite that a crash or an error has interrupted. The caller holds the folder.
func (d Disk) resume() error {
	path := filepath.Join(d.Folder, intentFile)
	text, err := os.ReadFile(path)
	if err != nil {
		return unlessGone(err)
	}
	var unfinished intent
	if err := json.Unmarshal(text, &unfinished); err != nil {
		return fmt.Errorf("read %s: %w", path, err)
	}
	file, err := os.OpenFile(filepath.Join(d.Folder, unfinished.Block), os.O_RDWR, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return os.Remove(path)
	}
	if err != nil {
		return err
	}
	defer file.Close()
	data, err := io.ReadAll(file)
	if err != nil {
		return err
	}
	return d.carryOut(file, data, unfinished.Records)
}

// removeLeftovers removes the copies of blocks and reports that a crash has left half written.
// No server may have the files open.
func (d Disk) removeLeftovers() (err error) {
	for _, pattern := range []string{"jetstream/*/*/*/msgs/*.new", "jetstream/*/*/*/msgs/*.tmp", filepath.Base(d.Reports) + "/*.tmp"} {
		names, _ := fs.Glob(os.DirFS(d.Folder), pattern) // the pattern is valid
		for _, name := range names {
			err = errors.Join(err, os.Remove(filepath.Join(d.Folder, name)))
		}
	}
	return err
}
