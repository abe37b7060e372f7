package projections

import (
	"os"
	"syscall"

	bolt "go.etcd.io/bbolt"
)

// unmapPages takes the file's pages out of the process's resident size, which would else
// grow to the file's. They stay in the system's cache. The mapping cannot move while tx is open.
func (db *DB) unmapPages(tx *bolt.Tx) error {
	// A file that was cut short claims more than is mapped, and what lies beyond is not ours to drop.
	if file, err := os.Stat(db.path); err == nil && file.Size() >= tx.Size() {
		_, _, _ = syscall.Syscall(syscall.SYS_MADVISE, tx.DB().Info().Data, uintptr(tx.Size()), syscall.MADV_DONTNEED) // it is only advice
	}
	return nil
}
