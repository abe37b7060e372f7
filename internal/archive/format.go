package archive

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"strconv"
	"strings"

	"github.com/turnpipe/turnpipe/events"
)

// A backup is the line "turnpipe backup <version>", and then items. An item is a byte
// for its kind, and fields, each after its length as 4 big-endian bytes.
const (
	magic         = "turnpipe backup "
	formatVersion = 1

	kindRecord  = 'R' // subject, frame, large body
	kindControl = 'C' // the control log's last record
	kindTrailer = 'T' // the SHA-256 of all before this field's length
)

// Summary describes a backup.
type Summary struct {
	Records uint64 `json:"records"`
	// Hash is the trailer's.
	Hash string `json:"hash"`
}

// writer keeps its first error for the flush, as [bufio.Writer] does.
type writer struct {
	out  *bufio.Writer
	hash hash.Hash
}

func newWriter(out io.Writer) writer {
	w := writer{bufio.NewWriterSize(out, 64<<10), sha256.New()}
	_ = w.write(fmt.Appendf(nil, "%s%d\n", magic, formatVersion))
	return w
}

func (w writer) write(data []byte) error {
	w.hash.Write(data)
	_, err := w.out.Write(data)
	return err
}

func (w writer) fields(fields ...[]byte) (err error) {
	for _, field := range fields {
		_ = w.write(binary.BigEndian.AppendUint32(nil, uint32(len(field))))
		err = w.write(field)
	}
	return err
}

func (w writer) item(kind byte, fields ...[]byte) error {
	_ = w.write([]byte{kind})
	return w.fields(fields...)
}

func (w writer) finish() error {
	_ = w.item(kindTrailer)
	_ = w.fields(w.hash.Sum(nil))
	return w.out.Flush()
}

// reader keeps its first error, and reads nothing after it.
type reader struct {
	in     *bufio.Reader
	hash   hash.Hash
	offset int64
	err    error
}

func (r *reader) fail(format string, args ...any) {
	if r.err == nil {
		r.err = fmt.Errorf("%w: %s", ErrBadBackup, fmt.Sprintf(format, args...))
	}
}

// take allocates only as bytes arrive, since a damaged length can be anything.
func (r *reader) take(n int64) []byte {
	if r.err != nil {
		return nil
	}
	data, err := io.ReadAll(io.LimitReader(r.in, n))
	r.hash.Write(data)
	if r.offset += int64(len(data)); err != nil && !errors.Is(err, io.ErrUnexpectedEOF) {
		r.err = err
	}
	if int64(len(data)) < n {
		r.fail("it is cut short, or a length in it is damaged: it ends after %d bytes, before its trailer", r.offset)
	}
	return data
}

func (r *reader) field() []byte {
	const maxFieldBytes = 1 << 30
	length := r.take(4)
	if r.err != nil {
		return nil
	}
	n := binary.BigEndian.Uint32(length)
	if n > maxFieldBytes {
		r.fail("it is damaged before byte %d: a length is impossible", r.offset)
	}
	return r.take(int64(n))
}

func (r *reader) header() {
	start, _ := r.in.Peek(len(magic) + 8) // a short file fails below
	line, _, _ := strings.Cut(string(start), "\n")
	number, found := strings.CutPrefix(line, magic)
	switch version, _ := strconv.Atoi(number); {
	case !found || version < 1:
		r.fail("it does not begin as a backup does")
	case version > formatVersion:
		r.fail("it has format version %d, and this release reads up to %d", version, formatVersion)
	}
	r.take(int64(len(line)) + 1)
}

// scan visits a backup's records with their places, which count from 1. Nothing that
// it has visited can be trusted until it returns nil.
func scan(in io.Reader, visit func(place uint64, r events.Record) error) (summary Summary, control []byte, err error) {
	r := &reader{in: bufio.NewReaderSize(in, 64<<10), hash: sha256.New()}
	for r.header(); r.err == nil && summary.Hash == ""; {
		switch string(r.take(1)) {
		case string(kindRecord):
			record := events.Record{Subject: string(r.field()), Data: r.field(), Body: r.field()}
			if summary.Records++; !frameSubject.MatchString(record.Subject) {
				r.fail("it is damaged before byte %d: record %d has no session's subject", r.offset, summary.Records)
			}
			if r.err == nil {
				r.err = visit(summary.Records, record)
			}
		case string(kindControl):
			control = r.field()
		case string(kindTrailer):
			sum := r.hash.Sum(nil)
			if summary.Hash = hex.EncodeToString(sum); !bytes.Equal(sum, r.field()) {
				r.fail("it is damaged: its content does not match the hash in its trailer")
			}
			if _, err := r.in.Peek(1); err == nil {
				r.fail("something follows its trailer")
			}
		default:
			r.fail("it is damaged at byte %d: no item begins that way", r.offset)
		}
	}
	return summary, control, r.err
}

// Check reads a backup to its end. Its error matches [ErrBadBackup] if that is not whole.
func Check(in io.Reader) (Summary, error) {
	summary, _, err := scan(in, func(uint64, events.Record) error { return nil })
	return summary, err
}
