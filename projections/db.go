package projections

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/turnpipe/turnpipe/events"
)

// schema changes whenever the buckets' contents do, or what can be read from the log. A
// file with another schema is rebuilt. So it needs no migration, and a session that was too
// new for the release before is served after the upgrade.
var schema = "9 " + events.Dialect()

var (
	metaBucket      = []byte("meta")      // the keys below
	headsBucket     = []byte("heads")     // subject: Head
	runsBucket      = []byte("runs")      // session key, last version: run
	openRunsBucket  = []byte("open runs") // session key: the run after those
	receiptsBucket  = []byte("receipts")  // session key, hash of the key: Receipt
	orderBucket     = []byte("order")     // session id: subject
	tenantsBucket   = []byte("tenants")   // hash of the tenant, session id: subject
	unsettledBucket = []byte("unsettled") // subject: nothing
	marksBucket     = []byte("marks")     // mark, session key: nothing
	trailsBucket    = []byte("trails")    // session key, stretch of versions: the marks of its trail
	snapshotsBucket = []byte("snapshots") // session key: a packed snapshot
	deletionsBucket = []byte("deletions") // sequence of a tombstone after finishedKey's: subject

	buckets = [][]byte{
		metaBucket, headsBucket, runsBucket, openRunsBucket, receiptsBucket, orderBucket, tenantsBucket, unsettledBucket,
		marksBucket, trailsBucket, snapshotsBucket, deletionsBucket,
	}

	sourceKey     = []byte("source")
	checkpointKey = []byte("checkpoint")
	furthestKey   = []byte("furthest")
	finishedKey   = []byte("finished")
)

// DB indexes the log in a bbolt file. Records are applied to a tail in memory,
// which every read sees at once, and flushed many to a transaction, so no turn
// waits for the file.
//
// One goroutine gives it the log's records, and others may apply those that it has held. Everything else is safe for concurrent use.
type DB struct {
	path, source string
	// ahead says that the file was opened past the end of the log.
	ahead  bool
	end    uint64
	broken atomic.Bool
	// deferred is the condition given to [DB.DeferFlushes].
	deferred atomic.Pointer[func() bool]
	// erased says that the file's free pages hold nothing of a deleted session, and shrunk
	// that none has been deleted since the file was made.
	erased, shrunk atomic.Bool
	// The locks are taken in the order in which they are declared. One rebuild and one flush
	// run at a time. applyMu is read-locked while a record is applied, for a rebuild to wait on.
	rebuildMu sync.Mutex
	applyMu   sync.RWMutex
	flushMu   sync.Mutex

	mu sync.RWMutex
	// flushing is the batch being written, or one whose write failed. open is
	// the one after it.
	flushing, open *batch
	at             position
	// saved has heads that recent flushes wrote. A busy session's next record then need not decode its own.
	saved map[string]*Head
	// advanced is closed, and replaced, whenever that changes.
	advanced chan struct{}

	// fileMu is read-locked while file is in use, since a rebuild replaces it.
	fileMu sync.RWMutex
	file   *bolt.DB // nil if db is in memory
}

// Open opens the projections of the log named source, whose last sequence is end.
// A file that is damaged, or that describes any other log, is replaced by an empty
// one. One that is ahead of the log is kept as evidence, for the caller to settle: see
// [DB.Ahead]. A file that is in use is an error.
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
	entries, _ := os.ReadDir(dir) // leftovers cost only space
	for _, entry := range entries {
		if left, _ := filepath.Match(scratchPattern, entry.Name()); left {
			_ = os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
	return db, nil
}

// InMemory returns projections with no file, whose tail is never flushed.
func InMemory() *DB {
	return &DB{flushing: newBatch(), open: newBatch(), advanced: make(chan struct{})}
}

func openFile(path, source string, end uint64) (*DB, error) {
	db := &DB{path: path, source: source, flushing: newBatch(), open: newBatch(), advanced: make(chan struct{})}
	err := db.guard(func() (err error) {
		// Without NoGrowSync, bbolt doubles the file ahead of its use, with a further sync.
		db.file, err = bolt.Open(path, 0o600, &bolt.Options{Timeout: time.Second, FreelistType: bolt.FreelistMapType, NoGrowSync: true})
		return err
	})
	if err != nil {
		return nil, err
	}
	if err := db.prepare(end); err != nil {
		_ = db.file.Close()
		return nil, err
	}
	return db, nil
}

// prepare lays out a new file, or checks an old one. It only reads that, since the disk may be full.
func (db *DB) prepare(end uint64) error {
	isNew := false
	err := db.view(func(tx *bolt.Tx) error {
		first, _ := tx.Cursor().First()
		if isNew = first == nil; isNew {
			return nil
		}
		return db.resume(tx, end)
	})
	if err != nil || !isNew {
		return err
	}
	return db.update(func(tx *bolt.Tx) error {
		for _, name := range buckets {
			if _, err := tx.CreateBucket(name); err != nil {
				return err
			}
		}
		return put(tx, metaBucket, sourceKey, []byte(db.source))
	})
}

func (db *DB) resume(tx *bolt.Tx, end uint64) error {
	if string(get(tx, metaBucket, sourceKey)) != db.source {
		return errors.New("the file describes another log")
	}
	if err := checkAtOpen(tx); err != nil {
		return err
	}
	db.at = storedPosition(tx)
	db.end, db.ahead = end, db.at.furthest > end
	return nil
}

// Close flushes the tail and closes the file.
func (db *DB) Close() error { return errors.Join(db.Flush(), db.file.Close()) }

func (db *DB) inMemory() bool { return db.path == "" }
