package projections

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"runtime/debug"
	"slices"

	bolt "go.etcd.io/bbolt"
)

// bbolt checks only its two header pages. So each value ends with a checksum of itself
// and its key, and the file holds the total of those, which shows a key that has gone.
const checksumBytes = 4

// ErrFileDamaged means that the projections' file has to be rebuilt. The log is not affected.
var ErrFileDamaged = errors.New("the projections' file is damaged")

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksum(key, value []byte) uint32 {
	return crc32.Update(crc32.Checksum(key, castagnoli), castagnoli, value)
}

// unseal returns a stored value without its checksum. It panics if that is wrong, as
// bbolt does on other damage, and [DB.catchDamage] makes an error of both.
func unseal(key, stored []byte) (value []byte, sum uint32) {
	if stored == nil {
		return nil, 0
	}
	split := len(stored) - checksumBytes
	if split < 0 || checksum(key, stored[:split]) != binary.BigEndian.Uint32(stored[split:]) {
		panic("a value does not match its checksum")
	}
	return stored[:split], binary.BigEndian.Uint32(stored[split:])
}

// get returns nil for a key that is not there.
func get(tx *bolt.Tx, bucket, key []byte) []byte {
	value, _ := unseal(key, tx.Bucket(bucket).Get(key))
	return value
}

// The total is kept as each bucket's sequence number.
func put(tx *bolt.Tx, bucket, key, value []byte) error {
	b, sum := tx.Bucket(bucket), checksum(key, value)
	_, old := unseal(key, b.Get(key))
	return errors.Join(b.SetSequence(b.Sequence()-uint64(old)+uint64(sum)), b.Put(key, slices.Concat(value, binary.BigEndian.AppendUint32(nil, sum))))
}

func remove(tx *bolt.Tx, bucket, key []byte) error {
	b := tx.Bucket(bucket)
	stored := b.Get(key)
	if stored == nil {
		return nil
	}
	_, old := unseal(key, stored)
	return errors.Join(b.SetSequence(b.Sequence()-uint64(old)), b.Delete(key))
}

// checkAtOpen leaves out the records and snapshots of a large file, which are most of it. Each of those
// is checked when it is read, and so is that no record is missing.
func checkAtOpen(tx *bolt.Tx) error {
	const largeFileBytes = 128 << 20
	if tx.Size() <= largeFileBytes {
		return checkBuckets(tx, buckets)
	}
	isLarge := func(name []byte) bool { return bytes.Equal(name, runsBucket) || bytes.Equal(name, snapshotsBucket) }
	return checkBuckets(tx, slices.DeleteFunc(slices.Clone(buckets), isLarge))
}

// checkBuckets reads everything in them, both in order and by its key.
func checkBuckets(tx *bolt.Tx, names [][]byte) error {
	for _, name := range names {
		b, total := tx.Bucket(name), uint64(0)
		var previous []byte
		cursor := b.Cursor()
		for key, stored := cursor.First(); key != nil; key, stored = cursor.Next() {
			if bytes.Compare(key, previous) <= 0 || b.Get(key) == nil {
				panic("a key is out of place")
			}
			_, sum := unseal(key, stored)
			total, previous = total+uint64(sum), key
		}
		if total != b.Sequence() {
			panic("a key is missing")
		}
	}
	return nil
}

// guard is [DB.catchDamage] while the file cannot be replaced.
func (db *DB) guard(use func() error) error {
	db.fileMu.RLock()
	defer db.fileMu.RUnlock()
	return db.catchDamage(use)
}

// catchDamage turns the panics and faults that a damaged file causes into an error.
func (db *DB) catchDamage(use func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			db.broken.Store(true)
			err = fmt.Errorf("%w: %v", ErrFileDamaged, cause)
		}
	}()
	return use()
}

func (db *DB) view(read func(*bolt.Tx) error) error {
	if db.inMemory() {
		return nil
	}
	return db.guard(func() error { return db.file.View(read) })
}

func (db *DB) update(write func(*bolt.Tx) error) error {
	return db.guard(func() error { return db.file.Update(write) })
}

// Check reads the whole file, and returns an error that matches [ErrFileDamaged], or nil.
func (db *DB) Check() error {
	return db.view(func(tx *bolt.Tx) error { return checkBuckets(tx, buckets) })
}

// Broken reports whether the file has been found damaged since it was last rebuilt.
func (db *DB) Broken() bool { return db.broken.Load() }
