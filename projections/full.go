package projections

import "errors"

var errDeferred = errors.New("the disk's last room is being left to the log")

// DeferFlushes fails each flush until one finds the condition false. On a full disk, one would take whatever comes free.
func (db *DB) DeferFlushes(while func() bool) { db.deferred.Store(&while) }

func (db *DB) isDeferred() bool {
	while := db.deferred.Load()
	if while == nil {
		return false
	}
	if (*while)() {
		return true
	}
	db.deferred.CompareAndSwap(while, nil)
	return false
}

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
