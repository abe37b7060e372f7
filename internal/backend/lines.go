package backend

import (
	"bufio"
	"bytes"
	"errors"
)

// A line of an event stream ends in CR, in LF, or in both.

func indexLineEnd(text []byte) int {
	end := bytes.IndexByte(text, '\n')
	if end >= 0 {
		text = text[:end]
	}
	if cr := bytes.IndexByte(text, '\r'); cr >= 0 {
		return cr
	}
	return end
}

// cutLine returns the first line of text, and what follows from the next one that is not empty.
func cutLine(text []byte) (line, rest []byte) {
	end := indexLineEnd(text)
	if end < 0 {
		return text, nil
	}
	return text[:end], bytes.TrimLeft(text[end:], "\r\n")
}

// readLine is like [bufio.Reader.ReadSlice], up to a CR or an LF. It does not wait to see whether
// an LF follows a CR, since the next byte may be long in coming.
func readLine(r *bufio.Reader) ([]byte, error) {
	for searched := 0; ; {
		_, err := r.Peek(searched + 1)
		waiting, _ := r.Peek(r.Buffered())
		if end := indexLineEnd(waiting[searched:]); end >= 0 {
			waiting, err = waiting[:searched+end+1], nil
		} else if err == nil {
			searched = len(waiting)
			continue
		}
		_, _ = r.Discard(len(waiting)) // they are in the buffer
		return waiting, err
	}
}

// lineReader reads lines of any length.
type lineReader struct {
	*bufio.Reader
	afterCR bool
}

// next returns a copy of the next line, with the first byte of its end.
func (r *lineReader) next() (line []byte, _ error) {
	for {
		piece, err := readLine(r.Reader)
		endsLastLine := r.afterCR && string(piece) == "\n"
		r.afterCR = bytes.HasSuffix(piece, []byte("\r"))
		if endsLastLine {
			continue
		}
		line = append(line, piece...)
		if !errors.Is(err, bufio.ErrBufferFull) {
			return line, err
		}
	}
}
