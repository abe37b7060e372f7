package projections

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"

	bolt "go.etcd.io/bbolt"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/compress"
)

const (
	// A run is closed once it has runBytes. A longer one would be smaller, and slower to take one frame from.
	runBytes = 32 << 10
	// Each flush adds a pack to a session's open run. When that has more than maxPacks they are made into one.
	maxPacks = 8
)

// run holds consecutive records of one session. They are compressed together, since they say much the same.
type run struct {
	// last is the version of the last of its count records, which unpack to size bytes.
	last, count, size uint64
	packs             uint64
	packed            []byte
}

func (r run) first() uint64 { return r.last + 1 - r.count }

// bytesAfter returns the least that its records after a version can have, without unpacking them.
func (r run) bytesAfter(version uint64) int {
	const maxOverhead = binary.MaxVarintLen64 + 2*binary.MaxVarintLen32 // a sequence and two lengths
	if r.first() <= version {
		return 0
	}
	return int(r.size) - int(r.count)*maxOverhead
}

// appendHeader appends what a stored run has before its packs.
func (r run) appendHeader(dst []byte) []byte {
	return appendNumbers(dst, r.last, r.count, r.size, r.packs)
}

// decodeRun returns a run that shares value's bytes, and an empty one for no value.
func decodeRun(value []byte) run {
	if value == nil {
		return run{}
	}
	f := fields(value)
	r := run{last: f.number(), count: f.number(), size: f.number(), packs: f.number()}
	r.packed = f
	return r
}

// unpack uses the buffer's memory if that is enough. It panics as [unseal] does.
func (r run) unpack(buffer []byte) []byte {
	content, err := compress.Unpack(slices.Grow(buffer[:0], int(r.size)), r.packed)
	if err != nil || uint64(len(content)) != r.size {
		panic("a run of records cannot be unpacked")
	}
	return content
}

func (r run) records(subject string) []events.Record {
	records, f := make([]events.Record, r.count), fields(r.unpack(nil))
	for i := range records {
		records[i] = events.Record{Subject: subject, Seq: f.number(), Data: f.bytes(), Body: f.bytes()}
	}
	return records
}

func runKey(subject string, last uint64) []byte {
	return binary.BigEndian.AppendUint64(sessionKey(subject), last)
}

// runWriter adds records to the runs of one session after another. An open run has a bucket of its own,
// since bbolt writes a value's neighbours again whenever that changes.
type runWriter struct {
	tx      *bolt.Tx
	subject string
	// open counts the records in added too, which are not packed yet.
	open  run
	added []byte
	// whole and value only save allocations.
	whole, value []byte
}

// write adds the subject's records that end with that version.
func (w *runWriter) write(subject string, records []events.Record, last uint64) (err error) {
	if len(records) == 0 {
		return nil
	}
	w.subject, w.added = subject, w.added[:0]
	w.open = decodeRun(get(w.tx, openRunsBucket, sessionKey(subject)))
	version := last - uint64(len(records))
	if w.open.count > 0 && w.open.last != version {
		panic("a record is missing")
	}
	for _, r := range records {
		if len(r.Data)+len(r.Body) >= runBytes { // so that its neighbours can be read without it
			err = errors.Join(err, w.closeRun())
		}
		version++
		w.add(r, version)
		if w.open.size >= runBytes {
			err = errors.Join(err, w.closeRun())
		}
	}
	return errors.Join(err, w.saveOpenRun())
}

func (w *runWriter) add(r events.Record, version uint64) {
	before := len(w.added)
	w.added = appendBytes(appendBytes(appendNumbers(w.added, r.Seq), r.Data), r.Body)
	w.open.last = version
	w.open.count++
	w.open.size += uint64(len(w.added) - before)
}

// asOnePack returns the open run as it is stored, with all of it packed afresh.
func (w *runWriter) asOnePack() []byte {
	content := w.added
	if w.open.packs > 0 {
		earlier := run{size: w.open.size - uint64(len(w.added)), packed: w.open.packed}
		w.whole = append(earlier.unpack(w.whole), w.added...)
		content = w.whole
	}
	w.open.packs = 1
	w.value = compress.Pack(w.open.appendHeader(w.value[:0]), content)
	return w.value
}

// withAnotherPack returns the open run as it is stored, with what was added packed apart.
func (w *runWriter) withAnotherPack() []byte {
	w.open.packs++
	w.value = compress.Pack(append(w.open.appendHeader(w.value[:0]), w.open.packed...), w.added)
	return w.value
}

func (w *runWriter) closeRun() error {
	if w.open.count == 0 {
		return nil
	}
	err := put(w.tx, runsBucket, runKey(w.subject, w.open.last), w.asOnePack())
	w.open, w.added = run{}, w.added[:0]
	return err
}

func (w *runWriter) saveOpenRun() error {
	key := sessionKey(w.subject)
	switch {
	case w.open.count == 0:
		return remove(w.tx, openRunsBucket, key)
	case w.open.packs >= maxPacks:
		return put(w.tx, openRunsBucket, key, w.asOnePack())
	}
	return put(w.tx, openRunsBucket, key, w.withAnotherPack())
}

// readRuns visits the runs that have the subject's records after a version: at least one if there are
// any, and enough for those records to pass maxBytes. It reports whether it came to the last.
func readRuns(tx *bolt.Tx, subject string, after uint64, maxBytes int, visit func(run)) (complete bool, _ error) {
	head, err := storedHead(tx, []byte(subject))
	if err != nil || after >= head.Version {
		return true, err
	}
	next, session := max(after+1, head.Base), sessionKey(subject)
	cursor := tx.Bucket(runsBucket).Cursor()
	for key, value := cursor.Seek(runKey(subject, next)); ; key, value = cursor.Next() {
		if bytes.HasPrefix(key, session) {
			value, _ = unseal(key, value)
		} else {
			value = get(tx, openRunsBucket, session)
		}
		r := decodeRun(value)
		if r.first() > next || r.last < next {
			panic("a record is missing")
		}
		visit(r)
		maxBytes -= r.bytesAfter(after)
		if r.last >= head.Version || maxBytes <= 0 {
			return r.last >= head.Version, nil
		}
		next = r.last + 1
	}
}
