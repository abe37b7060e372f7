package logfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/archive/textfile"
)

// ErrTorn marks an export that stops in the middle of a line.
var ErrTorn = errors.New("the file stops in the middle of this line")

// Detect reports whether text begins as an export does. It consumes nothing.
func Detect(text *textfile.Reader) bool {
	start, _ := text.Peek(textfile.PeekBytes) // a shorter file is as good
	return bytes.HasPrefix(bytes.TrimSpace(start), []byte(`{"type":"`+headerType+`"`))
}

// Reader reads an export. It checks the file's own hash, and leaves the chain of
// frames to whoever folds them. Its errors name their line.
type Reader struct {
	Header Header
	// Line is where the latest record begins.
	Line int

	text *textfile.Reader
	seal seal
	// next and err are the outcome of reading one line ahead, and last is the line before.
	next textfile.Line
	err  error
	last int
}

// NewReader reads the header.
func NewReader(text *textfile.Reader) (*Reader, error) {
	if _, err := text.Peek(1); errors.Is(err, io.EOF) {
		return nil, errors.New("the file is empty")
	}
	r := &Reader{text: text, seal: newSeal()}
	if r.next, r.err = text.Next(); r.err != nil && !errors.Is(r.err, io.EOF) {
		return nil, r.err
	}
	var header wireHeader
	line := r.take()
	switch err := json.Unmarshal(line.Text, &header); {
	case header.Type == headerType && header.Version > Version:
		return nil, fmt.Errorf("the export has format version %d, and this release reads up to %d", header.Version, Version)
	case err != nil || header.Type != headerType || header.Version < 1:
		return nil, fmt.Errorf("line %d is not the header that `pipeline export` writes", max(1, line.Number))
	}
	r.Header = header.Header
	return r, nil
}

func (r *Reader) take() textfile.Line {
	line := r.next
	r.seal.add(line.Text)
	r.last = line.Number
	r.next, r.err = r.text.Next()
	return line
}

func (r *Reader) nextIs(prefix string) bool {
	return r.err == nil && bytes.HasPrefix(r.next.Text, []byte(prefix))
}

// Next returns the next record, or [io.EOF] after a trailer that is right.
func (r *Reader) Next() (record events.Record, err error) {
	if err := r.whole(); err != nil {
		return record, err
	}
	if r.nextIs(`{"type":"` + trailerType + `"`) {
		return record, r.end()
	}
	line := r.take()
	r.Line, record.Data = line.Number, line.Text
	r.seal.frames++
	if bytes.Contains(record.Data, []byte(`"events":`)) {
		return record, nil
	}
	var large [][]byte
	for err = r.whole(); err == nil && r.nextIs(`{"id":`); err = r.whole() {
		large = append(large, r.take().Text)
	}
	record.Body = append(append([]byte("["), bytes.Join(large, []byte(","))...), ']')
	if _, damage := record.Decode(); damage == nil {
		err = nil // it concerns what follows this frame
	}
	return record, err
}

// whole returns why the next line cannot be used, if it cannot.
func (r *Reader) whole() error {
	switch {
	case errors.Is(r.err, io.EOF):
		return fmt.Errorf("the file ends after line %d with no trailer, so it has been cut short", r.last)
	case r.err == nil && r.next.Last && isTorn(r.next.Text):
		return fmt.Errorf("line %d: %w", r.next.Number, ErrTorn)
	}
	return r.err
}

// isTorn allows for the zeros that a crash can leave where the rest of a line should be.
func isTorn(line []byte) bool {
	err := json.NewDecoder(bytes.NewReader(bytes.TrimRight(line, "\x00"))).Decode(&struct{}{})
	return errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF)
}

func (r *Reader) end() error {
	want := r.seal.trailer()
	switch trailer := r.take(); {
	case !bytes.Equal(trailer.Text, want):
		return fmt.Errorf("line %d: the trailer does not match the file, so it, the header or the last frame (line %d) has been changed", trailer.Number, r.Line)
	case r.err == nil:
		return fmt.Errorf("line %d: there is more after the trailer", r.next.Number)
	}
	return r.err
}
