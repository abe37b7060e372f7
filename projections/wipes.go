package projections

// FlushDeletions is [DB.Flush] if the file still has a session that the tail has deleted.
func (db *DB) FlushDeletions() error {
	if !db.tailWipes() {
		return nil
	}
	return db.Flush()
}

func (db *DB) tailWipes() bool {
	db.mu.RLock()
	defer db.mu.RUnlock()
	for _, b := range []*batch{db.flushing, db.open} {
		for _, c := range b.sessions {
			if c.wiped {
				return true
			}
		}
	}
	return false
}
