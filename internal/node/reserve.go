package node

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"time"
)

const (
	reserveFile = "reserve"
	// unmeasured stands for a disk that cannot be measured. The write that fails finds it full.
	unmeasured = 1 << 60

	// The reserve is a quarter of the disk, up to maxReserve. A loan has to cover JetStream's copy of
	// half a block. While more than plentyBytes are free it is no larger than such a copy of this log
	// calls for, from minReserve, so that a small data folder stays small.
	minReserve, maxReserve = 1 << 20, 16 << 20
	reserveShare           = 4
	plentyBytes            = 4 << 30

	// A loan is left for loanTerm, since the projections follow a deletion a moment later.
	loanTerm = 3 * time.Second
	// The reserve grows by refillStep, and leaves floorBytes for the small writes that any node makes.
	refillStep, floorBytes = 1 << 20, 128 << 10
)

// reserve is a file that holds space for deletions and starts, which must write before they free
// anything. Another program can take all that is free, but not this. Space is lent only when it is
// needed and taken back soon after, since that program may still be writing.
type reserve struct {
	dir string

	mu           sync.Mutex
	held, wanted int64
	// promised is how much the reserve leaves free until loanTerm after lent.
	promised int64
	lent     time.Time
}

func openReserve(dir string) *reserve {
	r := &reserve{dir: dir}
	r.remeasure()
	return r
}

func (r *reserve) path() string { return filepath.Join(r.dir, reserveFile) }

// remeasure believes the file, which an operator may have deleted and a write may have left short.
func (r *reserve) remeasure() {
	r.held = 0
	if info, err := os.Stat(r.path()); err == nil {
		r.held = info.Size()
	}
}

// spare returns what would be free with the reserve whole, and the size of the disk. So a loan
// makes no room for turns.
func (r *reserve) spare() (spare, size int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	free, size := measureDisk(r.dir)
	return free + r.held - r.wanted, size
}

// lend tries to have that many bytes free, and returns how many are. It keeps back a quarter of
// what there is, in case another program takes the loan.
func (r *reserve) lend(bytes int64) (free int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.remeasure()
	r.promised, r.lent = max(bytes, r.owed()), time.Now()
	free, _ = measureDisk(r.dir)
	if loan := min(bytes, (free+r.held)/4*3) - free; loan > 0 && os.Truncate(r.path(), r.held-loan) == nil {
		r.held -= loan
		free += loan
	}
	return free
}

// owed is what recent loans may still need.
func (r *reserve) owed() int64 {
	if time.Since(r.lent) > loanTerm {
		return 0
	}
	return r.promised
}

// canLend reports whether a loan would leave that many bytes free, and a quarter of the reserve held.
// Work that is tried again and again asks first, so that it cannot use up what deletions need.
func (r *reserve) canLend(bytes int64) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	free, _ := measureDisk(r.dir)
	return free+max(0, r.held-r.wanted/4) >= bytes
}

// lendToErase reports whether it has made room where there was next to none. Erasing overwrites
// in place, but first notes where, and the projections write new pages to give up old ones.
func (r *reserve) lendToErase() bool {
	free, _ := measureDisk(r.dir)
	for bytes := int64(refillStep); bytes >= floorBytes && bytes > free; bytes /= 2 {
		if r.canLend(bytes) {
			return r.lend(bytes) > free
		}
	}
	return false
}

// establish makes a reserve where the start had no room for one. An upgrade has just discarded the
// old projections, and the new ones would otherwise take all that space again.
func (r *reserve) establish() {
	r.mu.Lock()
	isMissing := r.held == 0
	if isMissing {
		r.promised = 0
	}
	r.mu.Unlock()
	if isMissing {
		r.refill(0)
	}
}

// refill brings the reserve to its size for a log of logBytes, as far as there is room.
func (r *reserve) refill(logBytes int64) {
	for r.refillOnce(logBytes) {
	}
}

// refillOnce takes one step, so that no write waits long for the lock. It reports whether to go on.
func (r *reserve) refillOnce(logBytes int64) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.remeasure()
	free, size := measureDisk(r.dir)
	r.wanted = min(size/reserveShare, maxReserve)
	if free+r.held > plentyBytes {
		r.wanted = max(minReserve, min(logBytes*3/2, blockBytes))
	}
	r.wanted -= r.wanted % floorBytes
	step := min(r.wanted-r.held, free-max(floorBytes, r.owed()), refillStep)
	switch {
	case r.held > r.wanted:
		_ = os.Truncate(r.path(), r.wanted) // one that stays larger does no harm
	case step > 0:
		err := r.grow(step)
		r.remeasure()
		return err == nil
	}
	r.remeasure()
	return false
}

// grow writes random bytes, which a file system cannot compress or share.
func (r *reserve) grow(bytes int64) error {
	file, err := os.OpenFile(r.path(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	filling := make([]byte, bytes)
	_, _ = rand.Read(filling) // it cannot fail
	_, err = file.Write(filling)
	return errors.Join(err, file.Close())
}
