// Package textfile reads a text file the same, however it was saved: compressed
// with gzip or zstd, with a byte-order mark, as UTF-16, with CRLF or with blank lines.
package textfile

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// PeekBytes is the most that [Reader.Peek] can return.
const PeekBytes = 64 << 10

// ErrTooLarge marks a file whose text is longer than its reader's limit.
var ErrTooLarge = errors.New("the file is too large")

// Reader gives a file's text as UTF-8.
type Reader struct {
	*bufio.Reader
	// lines counts those that Next has passed.
	lines int
	close func()
}

// Open returns the text of r, of which at most maxBytes can be read. The caller closes it.
func Open(r io.Reader, maxBytes int) (*Reader, error) {
	plain, closer, err := decompress(bufio.NewReader(r))
	if err != nil {
		return nil, err
	}
	text := Decode(&bounded{plain, maxBytes, maxBytes})
	return &Reader{Reader: bufio.NewReaderSize(text, PeekBytes), close: closer}, nil
}

// Close frees what the reader holds. It does not close the file.
func (r *Reader) Close() { r.close() }

func startsWith(r *bufio.Reader, magic string) bool {
	start, _ := r.Peek(len(magic)) // a later read meets the error again
	return string(start) == magic
}

func decompress(r *bufio.Reader) (_ io.Reader, closer func(), _ error) {
	const maxWindowBytes = 128 << 20 // as zstd's own program allows
	switch {
	case startsWith(r, "\x1f\x8b"):
		unzipped, err := gzip.NewReader(r)
		if err != nil {
			return nil, nil, fmt.Errorf("the file's gzip data is damaged: %w", err)
		}
		return compressed{unzipped, "gzip"}, func() {}, nil
	case startsWith(r, "\x28\xb5\x2f\xfd"), startsWith(r, "\x50\x2a\x4d\x18"):
		unzipped, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindowBytes))
		if err != nil {
			return nil, nil, err
		}
		return compressed{unzipped, "zstd"}, unzipped.Close, nil
	}
	return r, func() {}, nil
}

// compressed names the format in its errors.
type compressed struct {
	io.Reader
	format string
}

func (c compressed) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = fmt.Errorf("the file's %s data is damaged or cut short: %w", c.format, err)
	}
	return n, err
}

// Decode drops the byte-order mark that r may start with, and turns UTF-16 that has one into UTF-8.
func Decode(r io.Reader) io.Reader { return transform.NewReader(r, unicode.BOMOverride(transform.Nop)) }

type bounded struct {
	io.Reader
	left, limit int
}

func (b *bounded) Read(p []byte) (n int, err error) {
	if b.left >= 0 {
		n, err = b.Reader.Read(p)
	}
	b.left -= n
	if b.left < 0 {
		return 0, fmt.Errorf("%w: the limit is %d bytes of text", ErrTooLarge, b.limit)
	}
	return n, err
}

// Line is a line that is not blank.
type Line struct {
	// Number counts from 1, blank lines included.
	Number int
	Text   []byte
	// Last says that only white space follows, so the line may be torn.
	Last bool
}

// Next returns the next line that is not blank, without its ending, or [io.EOF].
func (r *Reader) Next() (Line, error) {
	for {
		text, err := r.ReadBytes('\n')
		r.lines++
		if err != nil && !errors.Is(err, io.EOF) {
			return Line{}, fmt.Errorf("line %d: %w", r.lines, err)
		}
		switch {
		case len(bytes.TrimSpace(text)) == 0 && err != nil:
			return Line{}, io.EOF
		case len(bytes.TrimSpace(text)) == 0:
		case err != nil:
			return Line{Number: r.lines, Text: text, Last: true}, nil //nolint:nilerr // the next call reports the end
		default:
			return Line{Number: r.lines, Text: bytes.TrimRight(text, "\r\n"), Last: r.restIsBlank()}, nil
		}
	}
}

func (r *Reader) restIsBlank() bool {
	const maxBlankBytes = 1024
	rest, err := r.Peek(maxBlankBytes) // a later read meets any other error again
	return errors.Is(err, io.EOF) && len(bytes.TrimSpace(rest)) == 0
}
