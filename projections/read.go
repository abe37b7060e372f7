package projections

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"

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
	db.mu.RLock()
	defer db.mu.RUnlock()
	take := func(version uint64, r events.Record) {
		if version > after && (maxBytes > 0 || len(records) == 0) {
			records, after, maxBytes = append(records, r), version, maxBytes-len(r.Data)-len(r.Body)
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
			for version := first; err == nil && version <= head.Version && (maxBytes > 0 || len(records) == 0); version++ {
				if !bytes.Equal(key, recordKey(subject, version)) {
					panic("a record is missing")
				}
				value, _ = unseal(key, value)
				var r events.Record
				if r, err = decodeRecord(subject, value); err == nil {
					take(version, r)
				}
				key, value = cursor.Next()
			}
			return err
		})
	}
	for _, c := range slices.Backward(tail) {
		for i, r := range c.records {
			take(c.head.Version-uint64(len(c.records)-1-i), r)
		}
	}
	return records, err
}

// List returns up to limit sessions that were created after the one with id after,
// oldest first.
func (db *DB) List(after string, limit int) (heads []Head, err error) {
	err = db.scan(orderBucket, after, limit, func(tx *bolt.Tx, _, subject []byte) error {
		head, err := storedHead(tx, subject)
		heads = append(heads, head)
		return err
	})
	return heads, err
}

// ListTenant is [DB.List] for one tenant's sessions.
func (db *DB) ListTenant(tenant, after string, limit int) (heads []Head, err error) {
	prefix := tenantPrefix(tenant)
	err = db.scan(tenantsBucket, prefix+after, limit, func(tx *bolt.Tx, key, subject []byte) error {
		if !bytes.HasPrefix(key, []byte(prefix)) {
			return nil
		}
		head, err := storedHead(tx, subject)
		heads = append(heads, head)
		return err
	})
	return heads, err
}

func tenantPrefix(tenant string) string { return events.HashStrings(tenant) }

// Knows reports whether a session has that id.
func (db *DB) Knows(id string) (known bool, err error) {
	if err := db.Flush(); err != nil {
		return false, err
	}
	err = db.view(func(tx *bolt.Tx) error {
		known = get(tx, orderBucket, []byte(id)) != nil
		return nil
	})
	return known, err
}

// Unsettled returns up to limit sessions that have work outstanding, in the order
// of their subjects, from the one after the subject after.
func (db *DB) Unsettled(after string, limit int) (heads []Head, err error) {
	err = db.scan(unsettledBucket, after, limit, func(tx *bolt.Tx, subject, _ []byte) error {
		head, err := storedHead(tx, subject)
		heads = append(heads, head)
		return err
	})
	return heads, err
}

// scan flushes first, which is simpler than merging the tail, and off any turn's path.
func (db *DB) scan(bucket []byte, after string, limit int, visit func(tx *bolt.Tx, key, value []byte) error) error {
	if err := db.Flush(); err != nil {
		return err
	}
	return db.view(func(tx *bolt.Tx) error {
		cursor := tx.Bucket(bucket).Cursor()
		for key, value := cursor.Seek([]byte(after + "\x00")); key != nil && limit > 0; key, value = cursor.Next() {
			value, _ = unseal(key, value)
			if err := visit(tx, key, value); err != nil {
				return err
			}
			limit--
		}
		return nil
	})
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
	content, split := bytes.Clone(value[recordHeaderBytes:]), binary.BigEndian.Uint32(value[8:])
	r := events.Record{Subject: subject, Seq: binary.BigEndian.Uint64(value), Data: content[:split:split]}
	if int(split) < len(content) {
		r.Body = content[split:]
	}
	return r, nil
}
