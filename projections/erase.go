package projections

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"slices"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/turnpipe/turnpipe/internal/work"
)

const (
	// erasePages is how many pages are cleared while flushes wait.
	erasePages = 512
	readerPoll = 5 * time.Millisecond

	// A file with less to gain than minShrinkBytes is left as it is.
	minShrinkBytes = 256 << 10
	copyBytes      = 16 << 20
)

var errReaders = errors.New("a reader may still use freed pages")

// Erase zeroes the file's free pages, if a deletion may have left anything in them. bbolt
// never changes a page in place, so they hold earlier copies of any value. It needs no space.
func (db *DB) Erase(ctx context.Context) (err error) {
	if db.erased.Swap(true) {
		return nil
	}
	defer func() {
		if err != nil {
			db.erased.Store(false)
		}
	}()
	var pages []int
	err = db.withFreePages(ctx, func(tx *bolt.Tx, file *os.File) (err error) {
		pages, err = unusedPages(tx, file)
		return err
	})
	for some := range slices.Chunk(pages, erasePages) {
		if err == nil {
			err = db.withFreePages(ctx, func(tx *bolt.Tx, file *os.File) error { return zero(tx, file, some) })
		}
	}
	if err != nil {
		return err
	}
	return db.guard(func() error { return db.file.Sync() })
}

// withFreePages calls use at a moment when no transaction can read or take a free page.
func (db *DB) withFreePages(ctx context.Context, use func(*bolt.Tx, *os.File) error) error {
	for {
		if err := db.tryFreePages(use); !errors.Is(err, errReaders) {
			return errors.Join(err, ctx.Err())
		}
		if err := work.Sleep(ctx, readerPoll); err != nil {
			return err
		}
	}
}

func (db *DB) tryFreePages(use func(*bolt.Tx, *os.File) error) error {
	db.flushMu.Lock()
	defer db.flushMu.Unlock()
	return db.guard(func() error {
		// A write releases the pages that no reader has when it begins, and counts the rest when it ends.
		tx, err := db.file.Begin(true)
		if err != nil {
			return err
		}
		_ = tx.Rollback() // it is open
		if db.file.Stats().PendingPageN > 0 {
			return errReaders
		}
		file, err := os.OpenFile(db.path, os.O_RDWR, 0)
		if err != nil {
			return err
		}
		defer file.Close()
		if tx, err = db.file.Begin(true); err != nil {
			return err
		}
		defer func() { _ = tx.Rollback() }()
		return use(tx, file)
	})
}

// unusedPages lists the free pages, and those past the last one in use, where a write that failed
// leaves its own. It reads bbolt's list, since to ask about every page would read the whole file.
func unusedPages(tx *bolt.Tx, file *os.File) (pages []int, _ error) {
	// A page's header has its count, and a meta page the number of the list's page. A count
	// that does not fit is the list's first item.
	const countAt, headerBytes, listAt, overflowing = 10, 16, 48, 0xFFFF
	size, native := tx.DB().Info().PageSize, binary.NativeEndian
	var errs []error
	read := func(at, n int) []byte {
		data := make([]byte, n)
		_, err := file.ReadAt(data, int64(at))
		errs = append(errs, err)
		return data
	}
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	all, committedMeta := int(info.Size())/size, (tx.ID()-1)%2
	list := size * int(native.Uint64(read(committedMeta*size+listAt, 8)))
	items, count := list+headerBytes, int(native.Uint16(read(list+countAt, 2)))
	if count == overflowing {
		items, count = items+8, int(native.Uint64(read(items, 8)))
	}
	for item := range slices.Chunk(read(items, 8*min(count, all)), 8) {
		pages = append(pages, int(native.Uint64(item)))
	}
	for page := int(tx.Size()) / size; page < all; page++ {
		pages = append(pages, page)
	}
	return pages, errors.Join(errs...)
}

// zero passes over a page that has been taken since it was listed, and so was overwritten.
func zero(tx *bolt.Tx, file *os.File, pages []int) error {
	size := tx.DB().Info().PageSize
	content, zeros := make([]byte, size), make([]byte, size)
	for _, page := range pages {
		at := int64(page) * int64(size)
		if _, err := file.ReadAt(content, at); errors.Is(err, io.EOF) || err == nil && bytes.Equal(content, zeros) {
			continue // a rebuild may have left a shorter file
		}
		info, err := tx.Page(page)
		if err == nil && (info == nil || info.Type == "free") {
			_, err = file.WriteAt(zeros, at)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Sparse reports whether deletions have left more of the file free than used. A copy then costs
// less than what has been deleted since the last one.
func (db *DB) Sparse() (usedBytes int64, sparse bool) {
	_ = db.view(func(tx *bolt.Tx) error { // a damaged file is rebuilt
		free := int64(db.file.Stats().FreeAlloc)
		usedBytes = tx.Size() - free
		sparse = !db.shrunk.Load() && free > max(usedBytes, minShrinkBytes)
		return nil
	})
	return usedBytes, sparse
}

// Shrink is like [DB.Rebuild], but begins with a copy of what the file holds.
func (db *DB) Shrink(ctx context.Context, fill func(fresh *DB) error) error {
	return db.replace(fill, func(fresh *DB) error {
		err := fresh.update(func(tx *bolt.Tx) (err error) {
			for _, name := range buckets { // the copy makes its own
				err = errors.Join(err, tx.DeleteBucket(name))
			}
			return err
		})
		if err != nil {
			return err
		}
		target := fresh.file
		defer context.AfterFunc(ctx, func() { _ = target.Close() })() // which ends the copying
		if err := db.guard(func() error { return bolt.Compact(target, db.file, copyBytes) }); err != nil {
			return err
		}
		return fresh.view(func(tx *bolt.Tx) error {
			fresh.at = storedPosition(tx)
			return nil
		})
	})
}
