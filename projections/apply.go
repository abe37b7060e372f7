package projections

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	bolt "go.etcd.io/bbolt"

	"github.com/turnpipe/turnpipe/events"
)

// A tail past either bound is flushed before anything more is applied. Large bodies are
// counted apart, so that only another large frame waits for them to be written.
const (
	maxTailRecords = 8192
	maxTailBytes   = 32 << 20
)

// Up to maxDecodedBytes of a tail, other hosts' records are kept decoded, for a session whose next turn comes here.
const maxDecodedBytes = 1 << 20

// maxSavedHeads bounds [DB.saved].
const maxSavedHeads = 1024

// batch is a stretch of the log that the file does not hold yet.
type batch struct {
	sessions map[string]*change
	// marked holds the subjects that have been given each mark.
	marked map[string][]string
	// expected holds each subject's record from [DB.Expect]. One that never comes goes with the batch.
	expected map[string]events.Record
	// seq is the checkpoint after the batch, and furthest is as in [position].
	seq, furthest uint64
	// bytes counts the records without their large bodies, and bodyBytes those.
	records, bytes, bodyBytes int
}

func newBatch() *batch {
	return &batch{sessions: map[string]*change{}, marked: map[string][]string{}, expected: map[string]events.Record{}}
}

// change is what a batch does to one session.
type change struct {
	head Head
	// wiped says that all that was known of the session before is void, by the record at wipedAt.
	wiped   bool
	wipedAt uint64
	// created says that the session is new to the list of sessions.
	created bool
	// records holds the frames that end with head.Version.
	records  []events.Record
	receipts map[string]Receipt
	trail    []string
	// tipsBefore are those of the head that this one replaces in the file. A wipe finds them by itself.
	tipsBefore []string
}

// Expect takes a decoded record that this process is about to write. If the log then
// gives the same bytes, [DB.Apply] need not decode them again.
func (db *DB) Expect(r events.Record) {
	db.mu.Lock()
	defer db.mu.Unlock()
	db.open.expected[r.Subject] = r
}

// Apply adds the log's next record, or a subject's first held one. An error of which [IsStopped] is true concerns
// that record's session alone, and the record counts as applied. After any other
// error it does not. A record that a rebuild has applied already is ignored.
func (db *DB) Apply(r events.Record) error {
	db.applyMu.RLock()
	defer db.applyMu.RUnlock()
	if r.Seq <= db.AppliedOf(r.Subject) {
		return nil
	}
	db.mu.RLock()
	full := db.open.records >= maxTailRecords || db.open.bytes >= maxTailBytes || len(r.Body) > 0 && db.open.bodyBytes >= maxTailBytes
	roomy := db.open.bytes < maxDecodedBytes && len(r.Body) == 0
	folded, seenBefore := db.open.expected[r.Subject], r.Seq <= db.at.furthest
	db.mu.RUnlock()
	if folded.Subject == "" || !bytes.Equal(folded.Data, r.Data) || !bytes.Equal(folded.Body, r.Body) {
		if roomy {
			r = r.Decoded()
		}
		folded = r
	}
	folded.Seq = r.Seq
	if full {
		if err := db.Flush(); err != nil {
			return err
		}
	}
	head, err := db.Head(r.Subject)
	if err != nil {
		return err
	}
	if seenBefore && r.Seq <= head.Seq { // before a crash, it had passed a held record
		db.add(r, nil)
		return nil
	}
	next := change{receipts: map[string]Receipt{}, tipsBefore: head.Tips}
	var readErr error
	damage := head.fold(folded, func(frame events.Frame, e events.Event) error {
		next.wiped, next.created = frame.IsTombstone(), !head.Exists() || next.created
		next.trail = append(next.trail, trailOf(e)...)
		key, update := receiptUpdate(&head, frame, e)
		if key == "" {
			return nil
		}
		receipt, seen := next.receipts[key]
		if !seen && readErr == nil {
			receipt, readErr = db.Receipt(r.Subject, key)
		}
		next.receipts[key] = Receipt{
			Turn: cmp.Or(update.Turn, receipt.Turn), Request: cmp.Or(update.Request, receipt.Request),
			Reply: cmp.Or(update.Reply, receipt.Reply), Commit: cmp.Or(update.Commit, receipt.Commit),
		}
		return nil
	})
	if readErr != nil {
		return readErr
	}
	next.head, next.records, next.wipedAt = head, []events.Record{r}, r.Seq
	if damage != nil {
		next = change{head: head, receipts: map[string]Receipt{}}
	}
	db.add(r, &next)
	return damage
}

// add counts a record as applied, with the change that it makes, if any.
func (db *DB) add(r events.Record, next *change) {
	db.mu.Lock()
	defer db.mu.Unlock()
	if next != nil {
		db.open.add(r.Subject, next)
		db.open.bytes += len(r.Data)
		db.open.bodyBytes += len(r.Body)
	}
	db.at.release(r.Subject, r.Seq)
	db.advance(r.Seq)
}

func (b *batch) add(subject string, next *change) {
	if c := b.sessions[subject]; c != nil && !next.wiped {
		c.head, c.records, c.created = next.head, append(c.records, next.records...), c.created || next.created
		c.trail = append(c.trail, next.trail...)
		maps.Copy(c.receipts, next.receipts)
	} else {
		b.sessions[subject] = next
	}
	for _, mark := range slices.Concat(next.head.Tips, next.trail) {
		b.marked[mark] = append(b.marked[mark], subject)
	}
}

// Flush writes all that has been applied to the file, with its checkpoint in the
// same transaction. After an error the tail is kept, and Flush can be called again.
func (db *DB) Flush() error {
	if db.inMemory() {
		return nil
	}
	if db.isDeferred() {
		return errDeferred
	}
	db.flushMu.Lock()
	defer db.flushMu.Unlock()
	if err := db.writeFlushing(); err != nil { // left by a flush that failed
		return err
	}
	db.mu.Lock()
	db.flushing, db.open = db.open, newBatch()
	db.mu.Unlock()
	return db.writeFlushing()
}

func (db *DB) writeFlushing() error {
	if db.flushing.records == 0 {
		return nil
	}
	if err := db.update(db.flushing.write); err != nil {
		return fmt.Errorf("write the projections: %w", err)
	}
	for _, c := range db.flushing.sessions {
		if c.wiped {
			db.erased.Store(false)
			db.shrunk.Store(false)
		}
	}
	db.mu.Lock()
	defer db.mu.Unlock()
	db.keepHeads(db.flushing)
	db.flushing = newBatch()
	return nil
}

// keepHeads updates [DB.saved] with a batch that has been written. The caller holds mu.
func (db *DB) keepHeads(written *batch) {
	if db.saved == nil || len(db.saved)+len(written.sessions) > maxSavedHeads {
		db.saved = map[string]*Head{}
	}
	if len(written.sessions) > maxSavedHeads {
		return
	}
	for subject, c := range written.sessions {
		db.saved[subject] = new(c.head)
	}
}

func (b *batch) write(tx *bolt.Tx) error {
	tx.Bucket(runsBucket).FillPercent = 1 // a session's frames are only ever added at its end
	runs := &runWriter{tx: tx}
	// bbolt splits a page only at the commit, so keys in any other order move many others.
	for _, subject := range slices.Sorted(maps.Keys(b.sessions)) {
		if err := b.sessions[subject].write(tx, runs, []byte(subject)); err != nil {
			return err
		}
	}
	return errors.Join(put(tx, metaBucket, checkpointKey, encodeNumber(b.seq)), put(tx, metaBucket, furthestKey, encodeNumber(b.furthest)))
}

func (c *change) write(tx *bolt.Tx, runs *runWriter, subject []byte) error {
	var errs []error
	if c.wiped {
		errs = append(errs, wipe(tx, subject), noteDeletion(tx, subject, c.wipedAt))
	}
	head, err := json.Marshal(c.head)
	errs = append(errs, err, c.writeMarks(tx, subject), put(tx, headsBucket, subject, head),
		writeReceipts(tx, string(subject), c.receipts), runs.write(string(subject), c.records, c.head.Version))
	if c.head.Exists() && c.created {
		errs = append(errs, put(tx, orderBucket, []byte(c.head.ID), subject),
			put(tx, tenantsBucket, []byte(tenantPrefix(c.head.Tenant)+c.head.ID), subject))
	}
	if c.head.Unsettled() {
		errs = append(errs, put(tx, unsettledBucket, subject, nil))
	} else {
		errs = append(errs, remove(tx, unsettledBucket, subject))
	}
	return errors.Join(errs...)
}

func wipe(tx *bolt.Tx, subject []byte) error {
	old, err := storedHead(tx, subject)
	if err == nil && old.Exists() {
		err = errors.Join(remove(tx, orderBucket, []byte(old.ID)), remove(tx, tenantsBucket, []byte(tenantPrefix(old.Tenant)+old.ID)))
	}
	session := sessionKey(string(subject))
	for _, tip := range old.Tips {
		err = errors.Join(err, remove(tx, marksBucket, markKey(tip, session)))
	}
	err = errors.Join(err, wipeTrail(tx, session))
	for _, name := range [][]byte{runsBucket, openRunsBucket, receiptsBucket, trailsBucket, snapshotsBucket} {
		cursor := tx.Bucket(name).Cursor()
		for key, _ := cursor.Seek(session); err == nil && bytes.HasPrefix(key, session); key, _ = cursor.Seek(key) {
			key = bytes.Clone(key)
			err = remove(tx, name, key)
		}
	}
	return err
}
