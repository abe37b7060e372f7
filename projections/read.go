package projections

import (
	"bytes"
	"slices"
	"strings"

	jsonv1 "github.com/go-json-experiment/json/v1"
	bolt "go.etcd.io/bbolt"

	"github.com/turnpipe/turnpipe/events"
)

// Head returns the subject's head, which is zero if it has no log.
func (db *DB) Head(subject string) (head Head, err error) {
	db.mu.RLock()
	defer db.mu.RUnlock()
	if tail := db.tail(subject); len(tail) > 0 {
		return tail[0].head, nil
	}
	if saved := db.saved[subject]; saved != nil {
		return *saved, nil
	}
	err = db.view(func(tx *bolt.Tx) error {
		head, err = storedHead(tx, []byte(subject))
		return err
	})
	return head, err
}

// index orders some of the sessions. Key returns a session's key in its bucket, or "" if that lacks it.
type index struct {
	bucket []byte
	key    func(*Head) string
	// keyIsSubject is false if the bucket has the subject as its value.
	keyIsSubject bool
}

var (
	byAge     = index{orderBucket, func(h *Head) string { return h.ID }, false}
	bySubject = index{headsBucket, func(h *Head) string { return h.Subject }, true}
	byTenant  = index{tenantsBucket, func(h *Head) string {
		if !h.Exists() {
			return ""
		}
		return tenantPrefix(h.Tenant) + h.ID
	}, false}
	unsettled = index{unsettledBucket, func(h *Head) string {
		if !h.Unsettled() {
			return ""
		}
		return h.Subject
	}, true}
)

// List returns up to limit sessions that were created after the one with id after, oldest first.
func (db *DB) List(after string, limit int) ([]Head, error) {
	return db.scan(byAge, "", after+"\x00", limit)
}

// ListTenant is [DB.List] for one tenant's sessions.
func (db *DB) ListTenant(tenant, after string, limit int) ([]Head, error) {
	return db.scan(byTenant, tenantPrefix(tenant), after+"\x00", limit)
}

func tenantPrefix(tenant string) string { return events.HashStrings(tenant) }

// Knows reports whether a session has that id.
func (db *DB) Knows(id string) (bool, error) {
	heads, err := db.scan(byAge, id, "", 1)
	return len(heads) > 0 && heads[0].ID == id, err
}

// Unsettled returns up to limit sessions that have work outstanding, in the order
// of their subjects, from the one after the subject after.
func (db *DB) Unsettled(after string, limit int) ([]Head, error) {
	return db.scan(unsettled, "", after+"\x00", limit)
}

// scan returns the sessions whose keys have a prefix, from the one that goes on with from. It
// flushes first, which is simpler than merging the tail, and off any turn's path.
func (db *DB) scan(x index, prefix, from string, limit int) (heads []Head, err error) {
	if db.inMemory() {
		return db.scanTail(x, prefix, from, limit), nil
	}
	if err := db.Flush(); err != nil {
		return nil, err
	}
	err = db.view(func(tx *bolt.Tx) error {
		cursor := tx.Bucket(x.bucket).Cursor()
		for key, value := cursor.Seek([]byte(prefix + from)); key != nil && len(heads) < limit && bytes.HasPrefix(key, []byte(prefix)); key, value = cursor.Next() {
			subject, _ := unseal(key, value)
			if x.keyIsSubject {
				subject = key
			}
			head, err := storedHead(tx, subject)
			if err != nil {
				return err
			}
			heads = append(heads, head)
		}
		return nil
	})
	return heads, err
}

func (db *DB) scanTail(x index, prefix, from string, limit int) (heads []Head) {
	db.mu.RLock()
	defer db.mu.RUnlock()
	for _, c := range db.open.sessions {
		if key := x.key(&c.head); key != "" && strings.HasPrefix(key, prefix) && key >= prefix+from {
			heads = append(heads, c.head)
		}
	}
	slices.SortFunc(heads, func(a, b Head) int { return strings.Compare(x.key(&a), x.key(&b)) })
	return heads[:min(limit, len(heads))]
}

// tail returns the subject's unflushed changes, newest first. The caller holds mu.
func (db *DB) tail(subject string) (changes []*change) {
	for _, b := range [...]*batch{db.open, db.flushing} {
		if c := b.sessions[subject]; c != nil {
			changes = append(changes, c)
		}
	}
	return changes
}

func storedHead(tx *bolt.Tx, subject []byte) (head Head, err error) {
	if text := get(tx, headsBucket, subject); text != nil {
		err = jsonv1.Unmarshal(text, &head)
	}
	return head, err
}
