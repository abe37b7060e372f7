package projections

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"maps"
	"slices"

	bolt "go.etcd.io/bbolt"

	"github.com/turnpipe/turnpipe/events"
)

// Receipt is what became of a client's key.
type Receipt struct {
	Turn string
	// Request is the digest of the chat request that used the key, and Reply the
	// version of the frame that holds its answer.
	Request string
	Reply   uint64
	// Commit is the digest of the turn that was committed under the key.
	Commit string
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
		if f := fields(get(tx, receiptsBucket, receiptKey(subject, key))); f != nil {
			receipt = Receipt{Reply: f.number(), Turn: f.text(), Request: f.text(), Commit: f.text()}
		}
		return nil
	})
	return receipt, err
}

// receiptUpdate returns the key that e concerns, if any, and what e adds to its receipt.
func receiptUpdate(before *Head, frame events.Frame, e events.Event) (string, Receipt) {
	turn := cmp.Or(before.Turn.ID, e.ID)
	switch d := e.Data.(type) {
	case *events.Admitted:
		return d.Key, Receipt{Turn: turn, Request: d.Digest}
	case *events.Replied:
		if d.Prompt == "" && !d.Hidden {
			return before.Step.Key, Receipt{Reply: frame.Version}
		}
		return d.Key, Receipt{Request: d.Digest, Reply: frame.Version}
	case *events.Committed:
		return d.Key, Receipt{Turn: turn, Commit: d.Digest}
	case *events.CommandAnswered:
		return d.Key, Receipt{Request: d.Digest, Reply: frame.Version}
	}
	return "", Receipt{}
}

func receiptKey(subject, key string) []byte {
	sum := sha256.Sum256([]byte(key))
	return append(sessionKey(subject), sum[:16]...)
}

func writeReceipts(tx *bolt.Tx, subject string, receipts map[string]Receipt) (err error) {
	values := make(map[string][]byte, len(receipts))
	for key, r := range receipts {
		value := appendNumbers(nil, r.Reply)
		for _, field := range []string{r.Turn, r.Request, r.Commit} {
			value = appendBytes(value, field)
		}
		values[string(receiptKey(subject, key))] = value
	}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		err = errors.Join(err, put(tx, receiptsBucket, []byte(key), values[key]))
	}
	return err
}
