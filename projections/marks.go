package projections

import (
	"bytes"
	"encoding/binary"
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
			if session := key[len(prefix):]; len(session) == sessionKeyBytes {
				subjects = append(subjects, events.SubjectID(session).Subject())
			}
			key, _ = cursor.Next()
		}
		return nil
	})
	slices.Sort(subjects)
	return slices.Compact(subjects), err
}

func trailOf(e events.Event) []string {
	switch d := e.Data.(type) {
	case *events.Created:
		return d.Marks
	case *events.Replied:
		return slices.Concat(d.Marks.Trail, d.Marks.Names)
	}
	return nil
}

// trailFrames is how many frames share a value of the trails' bucket, which has them only for [wipeTrail].
const trailFrames = 64

func (c *change) writeMarks(tx *bolt.Tx, subject []byte) error {
	var errs []error
	session := sessionKey(string(subject))
	for _, tip := range c.tipsBefore {
		errs = append(errs, remove(tx, marksBucket, markKey(tip, session)))
	}
	for _, mark := range slices.Concat(c.head.Tips, slices.Sorted(slices.Values(c.trail))) {
		errs = append(errs, put(tx, marksBucket, markKey(mark, session), nil))
	}
	if len(c.trail) == 0 {
		return errors.Join(errs...)
	}
	key := binary.BigEndian.AppendUint64(session, c.head.Version/trailFrames)
	trail := bytes.Clone(get(tx, trailsBucket, key))
	for _, mark := range c.trail {
		trail = appendBytes(trail, mark)
	}
	return errors.Join(append(errs, put(tx, trailsBucket, key, trail))...)
}

func markKey(mark string, session []byte) []byte { return append([]byte(mark), session...) }

// wipeTrail takes a deleted session out of the index.
func wipeTrail(tx *bolt.Tx, session []byte) (err error) {
	cursor := tx.Bucket(trailsBucket).Cursor()
	for key, value := cursor.Seek(session); err == nil && bytes.HasPrefix(key, session); key, value = cursor.Next() {
		value, _ = unseal(key, value)
		for trail := fields(value); err == nil && len(trail) > 0; {
			err = remove(tx, marksBucket, markKey(trail.text(), session))
		}
	}
	return err
}
