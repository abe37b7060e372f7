// Package logfile is the export format: one session's whole log, as JSON lines.
//
// A header comes first. Each frame is then a line, exactly as it is stored, and the
// events of a large frame follow it on a line each. A trailer holds the hash of all
// the lines before it. What has been written must be readable for good.
package logfile

import (
	"bufio"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"hash"
	"io"

	"github.com/turnpipe/turnpipe/events"
)

// Version is that of the exports that this release writes.
const Version = 1

const (
	headerType  = "turnpipe.export"
	trailerType = "turnpipe.end"
)

// Header describes an export.
type Header struct {
	Key       string `json:"key"`
	SessionID string `json:"sessionId"`
	// Inheritance is what a fork began with, which its own log may not hold.
	Inheritance events.Inheritance `json:"inheritance,omitzero"`
}

type wireHeader struct {
	Type    string `json:"type"`
	Version int    `json:"version"`
	Header
}

// seal hashes lines without their endings, so that it holds however the file is saved.
type seal struct {
	sum    hash.Hash
	frames int
}

func newSeal() seal { return seal{sum: sha256.New()} }

func (s *seal) add(line []byte) {
	s.sum.Write(line)
	s.sum.Write([]byte("\n"))
}

func (s *seal) trailer() []byte {
	return fmt.Appendf(nil, `{"type":%q,"frames":%d,"sha256":"%x"}`, trailerType, s.frames, s.sum.Sum(nil))
}

// Writer writes an export.
type Writer struct {
	out  *bufio.Writer
	seal seal
}

// NewWriter begins an export, which is whole only after [Writer.Close].
func NewWriter(out io.Writer, h Header) (*Writer, error) {
	w := &Writer{out: bufio.NewWriter(out), seal: newSeal()}
	header, err := json.Marshal(wireHeader{headerType, Version, h})
	if err != nil {
		return nil, err
	}
	return w, w.line(header)
}

// Write adds the log's next record.
func (w *Writer) Write(r events.Record) error {
	var large []json.RawMessage
	if r.Body != nil {
		if err := json.Unmarshal(r.Body, &large); err != nil {
			return fmt.Errorf("read a large frame: %w", err)
		}
	}
	w.seal.frames++
	err := w.line(r.Data)
	for i := 0; err == nil && i < len(large); i++ {
		err = w.line(large[i])
	}
	return err
}

// Close writes the trailer.
func (w *Writer) Close() error {
	if err := w.line(w.seal.trailer()); err != nil {
		return err
	}
	return w.out.Flush()
}

func (w *Writer) line(text []byte) error {
	w.seal.add(text)
	_, _ = w.out.Write(text) // an error stays with the buffer
	return w.out.WriteByte('\n')
}
