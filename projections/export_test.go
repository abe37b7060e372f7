package projections

import (
	"bytes"

	bolt "go.etcd.io/bbolt"
)

// LoseRecord takes the run that has a frame out of the file, as damage to a page could.
func (db *DB) LoseRecord(subject string, version uint64) error {
	return db.update(func(tx *bolt.Tx) error {
		if key, _ := tx.Bucket(runsBucket).Cursor().Seek(runKey(subject, version)); bytes.HasPrefix(key, sessionKey(subject)) {
			return tx.Bucket(runsBucket).Delete(key)
		}
		return tx.Bucket(openRunsBucket).Delete(sessionKey(subject))
	})
}

// Marks counts those in the file.
func (db *DB) Marks() (n int, _ error) {
	err := db.view(func(tx *bolt.Tx) error {
		n = tx.Bucket(marksBucket).Stats().KeyN
		return nil
	})
	return n, err
}

// AsAnotherRelease runs use with the schema of a release that reads other events.
func AsAnotherRelease(use func()) {
	defer func(own string) { schema = own }(schema)
	schema += " another"
	use()
}
