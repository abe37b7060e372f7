package projections

import (
	"bytes"
	"errors"
	"slices"

	bolt "go.etcd.io/bbolt"

	"github.com/turnpipe/turnpipe/events"
)

// maxMarked bounds the sessions that one mark gives, since a reply such as "OK" is in many.
const maxMarked = 256

// Marked returns the heads of sessions that have had a mark of [events.Marks]. A tip may
// have been replaced since, which the head shows.
func (db *DB) Marked(mark string) (heads []Head, err error) {
	subjects, err := db.markedSubjects(mark)
	for i := 0; err == nil && i < len(subjects); i++ {
		var head Head
		if head, err = db.Head(subjects[i]); head.Exists() && head.Damage == "" {
			heads = append(heads, head)
		}
	}
	return heads, err
}

func (db *DB) markedSubjects(mark string) (subjects []string, err error) {
	db.mu.RLock()
	defer db.mu.RUnlock()
	subjects = slices.Concat(db.flushing.marked[mark], db.open.marked[mark])
	subjects = subjects[max(0, len(subjects)-maxMarked):]
	err = db.view(func(tx *bolt.Tx) error {
		cursor, prefix := tx.Bucket(marksBucket).Cursor(), []byte(mark)
		key, _ := cursor.Seek(prefix)
		for found := 0; bytes.HasPrefix(key, prefix) && found < maxMarked; found++ {
			subjects = append(subjects, string(key[len(prefix):]))
			key, _ = cursor.Next()
		}
		return nil
	})
	slices.Sort(subjects)
	return slices.Compact(subjects), err
}

func trailOf(e events.Event) []string {
	if replied, is := e.Data.(*events.Replied); is {
		return slices.Concat(replied.Marks.Trail, replied.Marks.Names)
	}
	return nil
}

// writeMarks comes before the head is replaced, which has the tips that are in the file.
func (c *change) writeMarks(tx *bolt.Tx, subject []byte) error {
	old, err := storedHead(tx, subject)
	errs := []error{err}
	for _, tip := range old.Tips {
		errs = append(errs, remove(tx, marksBucket, append([]byte(tip), subject...)))
	}
	trail := slices.Sorted(slices.Values(c.trail))
	for _, mark := range slices.Concat(c.head.Tips, trail) {
		errs = append(errs, put(tx, marksBucket, append([]byte(mark), subject...), nil))
	}
	for _, mark := range trail {
		errs = append(errs, put(tx, trailsBucket, []byte(string(subject)+mark), nil))
	}
	return errors.Join(errs...)
}

// wipeTrail takes a deleted session out of the index.
func wipeTrail(tx *bolt.Tx, subject []byte) (err error) {
	cursor := tx.Bucket(trailsBucket).Cursor()
	for key, _ := cursor.Seek(subject); err == nil && bytes.HasPrefix(key, subject); key, _ = cursor.Next() {
		err = remove(tx, marksBucket, slices.Concat(key[len(subject):], subject))
	}
	return err
}
