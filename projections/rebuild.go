package projections

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/work"
)

const (
	scratchPattern = "scratch-*"
	maxCatchUp     = 2 * time.Second
	headsPerPage   = 256
)

// Scratch returns empty projections beside these, for the caller to [DB.Discard].
func (db *DB) Scratch() (*DB, error) {
	file, err := os.CreateTemp(db.Dir(), scratchPattern)
	if err != nil {
		return nil, err
	}
	_ = file.Close() // nothing was written
	scratch, err := openFile(file.Name(), db.source, 0)
	if err != nil {
		return nil, errors.Join(err, os.Remove(file.Name()))
	}
	scratch.file.NoSync = true // nothing of it outlasts a crash before [DB.exchange]
	scratch.shrunk.Store(true)
	return scratch, nil
}

// Discard closes the file and removes it.
func (db *DB) Discard() {
	_, _ = db.file.Close(), os.Remove(db.path) // the next Open removes what is left
}

// Dir is the folder of the projections. Its files named scratch-* are removed by [Open].
func (db *DB) Dir() string { return filepath.Dir(db.path) }

// Rebuild replaces the file with one made from the log, while reads go on. Each call
// of fill must bring fresh up to the log's present end. [DB.Apply] waits for the last.
func (db *DB) Rebuild(fill func(fresh *DB) error) error { return db.replace(fill, db.passOnFinished) }

func (db *DB) replace(fill, begin func(fresh *DB) error) error {
	db.rebuildMu.Lock()
	defer db.rebuildMu.Unlock()
	fresh, err := db.Scratch()
	if err != nil {
		return err
	}
	defer fresh.Discard()
	// The sync spares the one that Apply has to wait for nearly all its work.
	for _, step := range []func(*DB) error{begin, whileFlushing(fill), db.passOnLosses, (*DB).sync, fill} {
		if err := step(fresh); err != nil {
			return err
		}
	}
	db.applyMu.Lock()
	defer db.applyMu.Unlock()
	// These may have followed a replica that is a moment ahead of its leader.
	for start := time.Now(); fresh.Applied() < db.position().furthest; {
		if time.Since(start) > maxCatchUp {
			return errors.New("the projections are ahead of the log: restart the gateway")
		}
		if err := fill(fresh); err != nil {
			return err
		}
	}
	return db.exchange(fresh)
}

// whileFlushing has the file written beside the filling, and not in pauses of it.
func whileFlushing(fill func(*DB) error) func(*DB) error {
	const every = 100 * time.Millisecond
	return func(db *DB) error {
		stop := work.Start(func(ctx context.Context) {
			for range work.Every(ctx, every) {
				_ = db.Flush() // the tail is kept, and the last flush reports the error
			}
		})
		defer stop()
		return fill(db)
	}
}

func (db *DB) sync() error {
	if err := db.Flush(); err != nil {
		return err
	}
	return db.file.Sync()
}

// exchange leaves fresh with the old file, to close.
func (db *DB) exchange(fresh *DB) error {
	if err := fresh.sync(); err != nil {
		return err
	}
	fresh.file.NoSync = false
	db.flushMu.Lock()
	defer db.flushMu.Unlock()
	db.mu.Lock()
	defer db.mu.Unlock()
	db.fileMu.Lock()
	defer db.fileMu.Unlock()
	if err := os.Rename(fresh.path, db.path); err != nil {
		return err
	}
	db.file, fresh.file = fresh.file, db.file
	db.flushing, db.open, db.saved = newBatch(), newBatch(), nil
	db.broken.Store(false)
	db.erased.Store(false)
	db.shrunk.Store(fresh.shrunk.Load()) // it may have had deletions since it was begun
	db.at = position{furthest: fresh.at.furthest}
	db.advance(fresh.at.seen)
	return nil
}

// passOnLosses stops the sessions of which the log has fewer frames than it once had.
// Nothing else remembers whose a lost last frame was.
func (db *DB) passOnLosses(fresh *DB) error {
	reached := fresh.Applied()
	err := db.EachHead(func(old Head) error {
		head, err := fresh.Head(old.Subject)
		if err == nil && old.Seq <= reached && old.Frames() > head.Frames() {
			head.Subject, head.ID, head.Key, head.Tenant = old.Subject, old.ID, old.Key, old.Tenant
			head.lose(old.Frames())
			fresh.add(events.Record{Subject: old.Subject, Seq: reached}, &change{head: head, receipts: map[string]Receipt{}})
		}
		return err
	})
	if errors.Is(err, ErrFileDamaged) && !fresh.Broken() {
		return nil // what cannot be read cannot be passed on
	}
	return err
}

func (h *Head) lose(frame uint64) {
	if h.Seen = frame; h.Damage == "" {
		h.Damage = fmt.Sprintf("its last frame, number %d, is missing", frame)
	}
}

// Ahead reports whether the file was opened past the log's end, and that end. If the log
// will give those sequences out again, [DB.Rewind] or [DB.Reset] must precede [DB.Apply].
func (db *DB) Ahead() (end uint64, ahead bool) { return db.end, db.ahead }

// Reset empties the projections.
func (db *DB) Reset() error {
	db.rebuildMu.Lock()
	defer db.rebuildMu.Unlock()
	fresh, err := db.Scratch()
	if err != nil {
		return err
	}
	defer fresh.Discard()
	db.applyMu.Lock()
	defer db.applyMu.Unlock()
	return db.exchange(fresh)
}

// Rewind takes the projections back to a log that has lost its end, and stops the
// sessions that had frames there.
func (db *DB) Rewind(end uint64) error {
	db.rebuildMu.Lock()
	defer db.rebuildMu.Unlock()
	db.applyMu.Lock()
	defer db.applyMu.Unlock()
	if err := db.Flush(); err != nil || db.position().furthest <= end {
		return err
	}
	db.flushMu.Lock()
	defer db.flushMu.Unlock()
	db.mu.Lock()
	defer db.mu.Unlock()
	err := db.update(func(tx *bolt.Tx) error { return rewind(tx, end) })
	if err == nil {
		db.at, db.saved = position{seen: min(db.at.seen, end), furthest: end}, nil
	}
	return err
}

func rewind(tx *bolt.Tx, end uint64) error {
	lost := newBatch()
	err := tx.Bucket(headsBucket).ForEach(func(subject, _ []byte) error {
		head, err := storedHead(tx, subject)
		if err == nil && head.Seq > end {
			head.lose(head.Frames())
			head.Seq = end
			lost.sessions[head.Subject] = &change{head: head}
		}
		return err
	})
	if err != nil {
		return err
	}
	lost.seq, lost.furthest = min(end, number(tx, checkpointKey)), end
	return errors.Join(lost.write(tx), put(tx, metaBucket, finishedKey, encodeNumber(min(end, number(tx, finishedKey)))))
}

// EachHead visits every subject's head, those of deleted sessions included. No
// transaction is open while visit runs.
func (db *DB) EachHead(visit func(Head) error) error {
	for after := ""; ; {
		heads, err := db.scan(bySubject, "", after+"\x00", headsPerPage)
		for i := 0; err == nil && i < len(heads); i++ {
			after, err = heads[i].Subject, visit(heads[i])
		}
		if err != nil || len(heads) < headsPerPage {
			return err
		}
	}
}
