package projections

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"sync"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// schema changes whenever the buckets' contents do. A file with another schema
// is rebuilt, so it needs no migration.
const schema = "2"

var (
	metaBucket      = []byte("meta")      // the two keys below
	headsBucket     = []byte("heads")     // subject: Head
	recordsBucket   = []byte("records")   // subject, version: the record
	receiptsBucket  = []byte("receipts")  // subject, hash of the key: Receipt
	orderBucket     = []byte("order")     // session id: subject
	tenantsBucket   = []byte("tenants")   // hash of the tenant, session id: subject
	unsettledBucket = []byte("unsettled") // subject: nothing

	sourceKey     = []byte("source")
	checkpointKey = []byte("checkpoint")
)

// DB indexes the log in a bbolt file. Records are applied to a tail in memory,
// which every read sees at once, and flushed many to a transaction, so no turn
// waits for the file.
//
// One goroutine calls [DB.Apply]. Everything else is safe for concurrent use.
type DB struct {
	file *bolt.DB
	// flushMu lets one flush run at a time.
	flushMu sync.Mutex

	mu sync.RWMutex
	// flushing is the batch being written, or one whose write failed. open is
	// the one after it.
	flushing, open *batch
	applied        uint64
	// advanced is closed, and replaced, whenever applied grows.
	advanced chan struct{}
}

// Open opens the projections of the log named source, whose last sequence is end.
// A file that is unreadable, or that describes any other log, is replaced by an
// empty one. A file that is in use is an error.
func Open(dir, source string, end uint64) (*DB, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	path := filepath.Join(dir, "sessions.db")
	db, err := openFile(path, schema+" "+source, end)
	if errors.Is(err, bolterrors.ErrTimeout) {
		return nil, fmt.Errorf("open %s: another process is using it: %w", path, err)
	}
	if err != nil && !errors.Is(err, os.ErrPermission) && os.Remove(path) == nil {
		db, err = openFile(path, schema+" "+source, end)
	}
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	return db, nil
}

func openFile(path, source string, end uint64) (db *DB, err error) {
	db = &DB{flushing: newBatch(), open: newBatch(), advanced: make(chan struct{})}
	// bbolt panics or faults on some kinds of damage.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("damaged file: %v", cause)
		}
		if err != nil && db.file != nil {
			_ = db.file.Close()
		}
	}()
	db.file, err = bolt.Open(path, 0o600, &bolt.Options{Timeout: time.Second, FreelistType: bolt.FreelistMapType})
	if err != nil {
		return db, err
	}
	return db, db.file.Update(func(tx *bolt.Tx) error {
		for _, name := range [][]byte{metaBucket, headsBucket, recordsBucket, receiptsBucket, orderBucket, tenantsBucket, unsettledBucket} {
			if _, err := tx.CreateBucketIfNotExists(name); err != nil {
				return err
			}
		}
		meta := tx.Bucket(metaBucket)
		if checkpoint := meta.Get(checkpointKey); checkpoint != nil {
			db.applied = binary.BigEndian.Uint64(checkpoint)
			if string(meta.Get(sourceKey)) != source || db.applied > end {
				return errors.New("the file describes another log")
			}
		}
		return meta.Put(sourceKey, []byte(source))
	})
}

// Close flushes the tail and closes the file.
func (db *DB) Close() error { return errors.Join(db.Flush(), db.file.Close()) }

// Applied returns the sequence of the last record applied.
func (db *DB) Applied() uint64 {
	db.mu.RLock()
	defer db.mu.RUnlock()
	return db.applied
}

// Await returns once the record at seq has been applied.
func (db *DB) Await(ctx context.Context, seq uint64) error {
	for {
		db.mu.RLock()
		applied, advanced := db.applied, db.advanced
		db.mu.RUnlock()
		if applied >= seq {
			return nil
		}
		select {
		case <-advanced:
		case <-ctx.Done():
			return fmt.Errorf("the projections are at record %d of %d: %w", applied, seq, context.Cause(ctx))
		}
	}
}
