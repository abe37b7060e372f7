package main

import (
	"encoding/binary"
	"encoding/json"

	bolt "go.etcd.io/bbolt"

	"github.com/turnpipe/turnpipe/engine"
)

// book is one session's bucket, within a transaction.
type book struct {
	// root holds the bookmark, and its sequence counts the truncations.
	root *bolt.Bucket
	// commits holds the advancement keys. They outlive every reset.
	commits *bolt.Bucket
	// entries holds the current branch, by position.
	entries *bolt.Bucket
	// notes holds each version of the notes, by the number of entries it covers.
	// The earlier ones are for a session that branches back.
	notes *bolt.Bucket
}

var commitsName, entriesName, notesName = []byte("commits"), []byte("entries"), []byte("notes")

func bookOf(root *bolt.Bucket) book {
	return book{root, root.Bucket(commitsName), root.Bucket(entriesName), root.Bucket(notesName)}
}

// update makes the session's book if there is none.
func (l *ledger) update(sessionID string, change func(book) error) error {
	return l.db.Update(func(tx *bolt.Tx) error {
		root, err := tx.CreateBucketIfNotExists([]byte(sessionID))
		for _, name := range [][]byte{commitsName, entriesName, notesName} {
			if err == nil {
				_, err = root.CreateBucketIfNotExists(name)
			}
		}
		if err != nil {
			return err
		}
		return change(bookOf(root))
	})
}

// ifStored returns a transaction's body that does nothing for a session with no book.
func ifStored(sessionID string, use func(book) error) func(*bolt.Tx) error {
	return func(tx *bolt.Tx) error {
		if root := tx.Bucket([]byte(sessionID)); root != nil {
			return use(bookOf(root))
		}
		return nil
	}
}

// keyOf makes keys that sort as their numbers do.
func keyOf(n int) []byte { return binary.BigEndian.AppendUint64(nil, uint64(n)) }

func numberOf(key []byte) int { return int(binary.BigEndian.Uint64(key)) }

func (b book) length() int { return int(b.entries.Sequence()) }

// entry is the zero entry where there is none.
func (b book) entry(position int) (e engine.Entry, err error) {
	if text := b.entries.Get(keyOf(position)); text != nil {
		err = json.Unmarshal(text, &e)
	}
	return e, err
}

// latestNotes returns the notes, and how many entries they cover.
func (b book) latestNotes() (notes string, covered int) {
	key, text := b.notes.Cursor().Last()
	if key == nil {
		return "", 0
	}
	return string(text), numberOf(key)
}

// write puts entries at a position. Those that are there already stay, and with them
// their notes. The first that differs starts a new branch.
func (b book) write(position int, entries []engine.Entry) error {
	for i, e := range entries {
		stored, err := b.entry(position + i)
		if err == nil && stored.ID != e.ID {
			err = b.replaceFrom(position+i, e)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (b book) replaceFrom(position int, e engine.Entry) error {
	text, err := json.Marshal(e)
	if err == nil {
		err = b.truncate(position)
	}
	if err == nil {
		err = b.entries.Put(keyOf(position), text)
	}
	if err != nil {
		return err
	}
	return b.entries.SetSequence(uint64(position + 1))
}

// truncate keeps the first length entries, and the notes that cover no others.
func (b book) truncate(length int) error {
	if length >= b.length() {
		return nil
	}
	for position := length; position < b.length(); position++ {
		if err := b.entries.Delete(keyOf(position)); err != nil {
			return err
		}
		if err := b.notes.Delete(keyOf(position + 1)); err != nil {
			return err
		}
	}
	if _, err := b.root.NextSequence(); err != nil {
		return err
	}
	return b.entries.SetSequence(uint64(length))
}
