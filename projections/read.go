package projections

import (
	"bytes"
	"encoding/binary"
	"errors"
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
	err = db.view(func(tx *bolt.Tx) error {
		head, err = storedHead(tx, []byte(subject))
		return err
	})
	return head, err
}

// Receipt returns what became of a client's key, which is zero for a new key.
func (db *DB) Receipt(subject, key string) (receipt Receipt, err error) {
	db.mu.RLock()
	defer db.mu.RUnlock()
	for _, c := range db.tail(subject) {
		if receipt, found := c.receipts[key]; found || c.wiped {
			return receipt, nil
		}
	}
	err = db.view(func(tx *bolt.Tx) error {
		if text := get(tx, receiptsBucket, receiptKey(subject, key)); text != nil {
			return jsonv1.Unmarshal(text, &receipt)
		}
		return nil
	})
	return receipt, err
}

// Records returns the subject's next records after the frame with version after:
// at least one if there are any, and no more once they pass maxBytes.
func (db *DB) Records(subject string, after uint64, maxBytes int) (records []events.Record, err error) {
	err = db.eachRecord(subject, after, maxBytes, func(r events.Record, isMapped bool) {
		if isMapped {
			r.Data, r.Body = bytes.Clone(r.Data), bytes.Clone(r.Body)
		}
		records = append(records, r)
	})
	return records, err
}

// RecordBytes returns the size of what [DB.Records] would, and copies none of it.
func (db *DB) RecordBytes(subject string, after uint64, maxBytes int) (size int, err error) {
	err = db.eachRecord(subject, after, maxBytes, func(r events.Record, _ bool) { size += len(r.Data) + len(r.Body) })
	return size, err
}

// eachRecord tells visit if a record's bytes are the file's, which are valid only during that call.
func (db *DB) eachRecord(subject string, after uint64, maxBytes int, visit func(r events.Record, isMapped bool)) (err error) {
	db.mu.RLock()
	defer db.mu.RUnlock()
	wantsMore := true
	take := func(version uint64, r events.Record, isMapped bool) {
		if version > after && wantsMore {
			visit(r, isMapped)
			after, maxBytes = version, maxBytes-len(r.Data)-len(r.Body)
			wantsMore = maxBytes > 0
		}
	}
	tail := db.tail(subject)
	if wiped := slices.IndexFunc(tail, func(c *change) bool { return c.wiped }); wiped >= 0 {
		tail = tail[:wiped+1]
	} else {
		err = db.view(func(tx *bolt.Tx) error {
			head, err := storedHead(tx, []byte(subject))
			first := max(after+1, head.Base)
			cursor := tx.Bucket(recordsBucket).Cursor()
			key, value := cursor.Seek(recordKey(subject, first))
			for version := first; err == nil && version <= head.Version && wantsMore; version++ {
				if !bytes.Equal(key, recordKey(subject, version)) {
					panic("a record is missing")
				}
				value, _ = unseal(key, value)
				var r events.Record
				if r, err = decodeRecord(subject, value); err == nil {
					take(version, r, true)
				}
				key, value = cursor.Next()
			}
			return err
		})
	}
	for _, c := range slices.Backward(tail) {
		for i, r := range c.records {
			take(c.head.Version-uint64(len(c.records)-1-i), r, false)
		}
	}
	return err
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

// Subjects all have one length, so none is a prefix of another.
func recordKey(subject string, version uint64) []byte {
	return binary.BigEndian.AppendUint64([]byte(subject), version)
}

func receiptKey(subject, key string) []byte { return []byte(subject + events.HashStrings(key)) }

// A stored record is its sequence, the length of its data, its data and its body.
const recordHeaderBytes = 8 + 4

func encodeRecord(r events.Record) []byte {
	header := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(nil, r.Seq), uint32(len(r.Data)))
	return slices.Concat(header, r.Data, r.Body)
}

func decodeRecord(subject string, value []byte) (events.Record, error) {
	if len(value) < recordHeaderBytes || len(value)-recordHeaderBytes < int(binary.BigEndian.Uint32(value[8:])) {
		return events.Record{}, errors.New("a record in the projections is cut short")
	}
	content, split := value[recordHeaderBytes:], binary.BigEndian.Uint32(value[8:])
	r := events.Record{Subject: subject, Seq: binary.BigEndian.Uint64(value), Data: content[:split:split]}
	if int(split) < len(content) {
		r.Body = content[split:]
	}
	return r, nil
}
