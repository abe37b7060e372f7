package projections

import bolt "go.etcd.io/bbolt"

// LoseRecord takes a frame out of the file, as damage to a page could.
func (db *DB) LoseRecord(subject string, version uint64) error {
	return db.update(func(tx *bolt.Tx) error { return tx.Bucket(recordsBucket).Delete(recordKey(subject, version)) })
}

// AsAnotherRelease runs use with the schema of a release that reads other events.
func AsAnotherRelease(use func()) {
	defer func(own string) { schema = own }(schema)
	schema += " another"
	use()
}
