package projections

import (
	"encoding/binary"
	"errors"

	bolt "go.etcd.io/bbolt"
)

// Tombstone is where a deletion stands in the log.
type Tombstone struct {
	Subject string
	Seq     uint64
}

// Unfinished returns the first tombstones that [DB.Finish] has not been told of. It stops at
// the checkpoint, since an earlier tombstone than those beyond it may still be held.
func (db *DB) Unfinished(limit int) (tombstones []Tombstone, err error) {
	err = db.view(func(tx *bolt.Tx) error {
		cursor := tx.Bucket(deletionsBucket).Cursor()
		for key, value := cursor.First(); key != nil && len(tombstones) < limit; key, value = cursor.Next() {
			if binary.BigEndian.Uint64(key) > number(tx, checkpointKey) {
				break
			}
			subject, _ := unseal(key, value)
			tombstones = append(tombstones, Tombstone{string(subject), binary.BigEndian.Uint64(key)})
		}
		return nil
	})
	return tombstones, err
}

// Finish notes that the log holds nothing more of what these tombstones have replaced.
func (db *DB) Finish(tombstones []Tombstone) error {
	db.flushMu.Lock()
	defer db.flushMu.Unlock()
	return db.update(func(tx *bolt.Tx) (err error) {
		for _, t := range tombstones {
			err = errors.Join(err, remove(tx, deletionsBucket, encodeNumber(t.Seq)), put(tx, metaBucket, finishedKey, encodeNumber(t.Seq)))
		}
		return err
	})
}

// passOnFinished spares a rebuild from finishing every deletion again.
func (db *DB) passOnFinished(fresh *DB) error {
	var finished uint64
	_ = db.view(func(tx *bolt.Tx) error { // what cannot be read is done again
		finished = number(tx, finishedKey)
		return nil
	})
	return fresh.update(func(tx *bolt.Tx) error { return put(tx, metaBucket, finishedKey, encodeNumber(finished)) })
}

func noteDeletion(tx *bolt.Tx, subject []byte, seq uint64) error {
	if seq <= number(tx, finishedKey) {
		return nil
	}
	return put(tx, deletionsBucket, encodeNumber(seq), subject)
}

func encodeNumber(n uint64) []byte { return binary.BigEndian.AppendUint64(nil, n) }

// number returns a value of the meta bucket, or 0.
func number(tx *bolt.Tx, key []byte) uint64 {
	if value := get(tx, metaBucket, key); value != nil {
		return binary.BigEndian.Uint64(value)
	}
	return 0
}
