package projections

import (
	"bytes"
	"slices"

	bolt "go.etcd.io/bbolt"

	"github.com/turnpipe/turnpipe/events"
)

// Records returns the subject's next records after the frame with version after:
// at least one if there are any, and no more once they pass maxBytes.
func (db *DB) Records(subject string, after uint64, maxBytes int) ([]events.Record, error) {
	records, err := db.RecordsToApply(subject, after, maxBytes)
	for i, r := range records {
		records[i] = events.Record{Subject: r.Subject, Seq: r.Seq, Data: r.Data, Body: r.Body}
	}
	return records, err
}

// RecordsToApply is [DB.Records] for a caller that changes no event. The latest may be decoded already, and share their events.
func (db *DB) RecordsToApply(subject string, after uint64, maxBytes int) (records []events.Record, err error) {
	var runs []run
	tail, err := db.locate(subject, after, maxBytes, func(r run) {
		r.packed = bytes.Clone(r.packed)
		runs = append(runs, r)
	})
	if err != nil {
		return nil, err
	}
	wantsMore := func() bool { return len(records) == 0 || maxBytes > 0 }
	take := func(some []events.Record, last uint64) {
		for i, r := range some {
			if version := last - uint64(len(some)-1-i); version > after && wantsMore() {
				records = append(records, r)
				after, maxBytes = version, maxBytes-len(r.Data)-len(r.Body)
			}
		}
	}
	// The runs are unpacked with no lock held, so that the follower does not wait for that.
	err = db.catchDamage(func() error {
		for i := 0; i < len(runs) && wantsMore(); i++ {
			take(runs[i].records(subject), runs[i].last)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	for _, s := range tail {
		take(s.records, s.last)
	}
	return records, nil
}

// RecordBytes returns about how much memory [DB.Records] would take, and takes none of it.
func (db *DB) RecordBytes(subject string, after uint64, maxBytes int) (size int, err error) {
	reached, certain := after, 0
	tail, err := db.locate(subject, after, maxBytes, func(r run) {
		size += int(r.size)
		certain += r.bytesAfter(after)
		reached = r.last
	})
	for _, s := range tail {
		for i, r := range s.records {
			if version := s.last - uint64(len(s.records)-1-i); version > reached && (size == 0 || certain < maxBytes) {
				size += len(r.Data) + len(r.Body)
				certain += len(r.Data) + len(r.Body)
				reached = version
			}
		}
	}
	return size, err
}

// stretch is a session's records in one batch, which end with the version last.
type stretch struct {
	records []events.Record
	last    uint64
}

// locate shows visit the runs of [readRuns], whose bytes are valid only during that call. If those reach
// the end of the file's, it returns the tail's records, which may begin with the same ones.
func (db *DB) locate(subject string, after uint64, maxBytes int, visit func(run)) (tail []stretch, err error) {
	db.mu.RLock()
	defer db.mu.RUnlock()
	changes, reachesTail := db.tail(subject), true
	if wiped := slices.IndexFunc(changes, func(c *change) bool { return c.wiped }); wiped >= 0 {
		changes = changes[:wiped+1]
	} else {
		err = db.view(func(tx *bolt.Tx) (err error) {
			reachesTail, err = readRuns(tx, subject, after, maxBytes, visit)
			return err
		})
	}
	if err != nil || !reachesTail {
		return nil, err
	}
	for _, c := range slices.Backward(changes) {
		tail = append(tail, stretch{c.records, c.head.Version})
	}
	return tail, nil
}
