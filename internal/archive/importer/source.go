package importer

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"unicode/utf8"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/archive/textfile"
	"github.com/turnpipe/turnpipe/internal/wire"
)

// place is where something begins in the file. Path tells apart what shares a line.
type place struct {
	line int
	path string
}

func (p place) String() string {
	if p.path == "" {
		return fmt.Sprintf("line %d", p.line)
	}
	return fmt.Sprintf("line %d, %s", p.line, p.path)
}

func (p place) wrap(err error) error { return fmt.Errorf("%s: %w", p, err) }

func (p place) errorf(format string, args ...any) error { return p.wrap(fmt.Errorf(format, args...)) }

// after returns the place that follows text, which begins at p.
func (p place) after(text []byte) place { return place{line: p.line + bytes.Count(text, []byte("\n"))} }

// value is a JSON value of the file, and raw is how the file spells it.
type value struct {
	engine.JSON
	place
	raw []byte
}

// values ends with its first error.
type values = iter.Seq2[value, error]

// source gives a file's outermost values. JSON lines are read one at a time. A file
// whose first line is not a whole value is read at once.
type source struct {
	text     *textfile.Reader
	maxDepth int
	begun    bool
	whole    *cursor
	// torn is the number of a last line that was left out.
	torn int
}

// next returns the next value, or [io.EOF].
func (s *source) next() (value, error) {
	if s.whole != nil {
		return s.checked(s.whole.next())
	}
	line, err := s.text.Next()
	if err != nil {
		return value{}, err
	}
	at, first := place{line: line.Number}, !s.begun
	s.begun = true
	j, invalid := engine.ParseJSON(line.Text)
	switch {
	case invalid == nil:
		return s.checked(value{j, at, line.Text}, nil)
	case first:
		all := bytes.NewBuffer(append(line.Text, '\n'))
		if _, err := all.ReadFrom(s.text); err != nil {
			return value{}, err
		}
		s.whole = newCursor(bytes.TrimRight(all.Bytes(), " \t\r\n"), at)
		return s.next()
	}
	// A crash can leave zeros where the rest of a line should be.
	_, cause := newCursor(bytes.TrimRight(line.Text, "\x00"), at).next()
	if _, err := s.text.Next(); errors.Is(err, io.EOF) && (errors.Is(cause, errCutShort) || errors.Is(cause, io.EOF)) {
		s.torn = line.Number
		return value{}, io.EOF
	}
	return value{}, at.errorf("this is not valid JSON: %w", invalid)
}

// checked refuses what parsing has let through: it would replace bad bytes silently.
func (s *source) checked(v value, err error) (value, error) {
	if err != nil {
		return v, err
	}
	if !utf8.Valid(v.raw) {
		at := v.place
		for line := range bytes.Lines(v.raw) {
			if !utf8.Valid(line) {
				break
			}
			at.line++
		}
		return v, at.errorf("the text is not valid UTF-8: save the file as UTF-8")
	}
	if wire.Depth(v.raw) > s.maxDepth {
		return v, v.errorf("the JSON nests deeper than the limit of %d levels (max-json-depth)", s.maxDepth)
	}
	return v, nil
}

// from yields first, and then the rest of the file.
func (s *source) from(first value) values {
	return func(yield func(value, error) bool) {
		for v, err := first, error(nil); !errors.Is(err, io.EOF) && yield(v, err) && err == nil; {
			v, err = s.next()
		}
	}
}

// end refuses a file that has another value.
func (s *source) end() error {
	switch v, err := s.next(); {
	case errors.Is(err, io.EOF):
		return nil
	case err != nil:
		return err
	default:
		return v.errorf("there is more after the end of the document")
	}
}

var errCutShort = errors.New("the file ends before this JSON value does")

// cursor reads the values of a text that is in memory, and counts its lines.
type cursor struct {
	*json.Decoder
	text  []byte
	start place
	// at is the place of the byte at offset.
	at     place
	offset int
}

func newCursor(text []byte, start place) *cursor {
	return &cursor{Decoder: json.NewDecoder(bytes.NewReader(text)), text: text, start: start, at: start}
}

func (c *cursor) next() (value, error) {
	begin := len(c.text) - len(bytes.TrimLeft(c.text[c.InputOffset():], " \t\r\n,:"))
	c.at, c.offset = c.at.after(c.text[c.offset:begin]), begin
	var j engine.JSON
	switch err := c.Decode(&j); {
	case err == nil:
		return value{j, c.at, c.text[begin:c.InputOffset()]}, nil
	case errors.Is(err, io.EOF):
		return value{}, io.EOF
	case errors.Is(err, io.ErrUnexpectedEOF):
		return value{}, c.at.errorf("%w, at line %d", errCutShort, c.start.after(c.text).line)
	default:
		at, rest := c.at, c.text[begin:]
		// A decoder's own offset leaves out the white space between values.
		if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(rest, new(json.RawMessage))); ok {
			at = at.after(rest[:max(0, min(int(syntax.Offset)-1, len(rest)))])
		}
		return value{}, at.errorf("this is not valid JSON: %w", err)
	}
}

// elements yields those of the array v, or of its member with that name.
func (v value) elements(member string) values {
	return func(yield func(value, error) bool) {
		list := v
		if member != "" {
			list = v.member(member)
		}
		if !list.IsArray() {
			yield(value{}, v.errorf("%s must be an array", member))
			return
		}
		c := newCursor(list.raw, list.place)
		_, _ = c.Token() // the text has been parsed before
		for i := 0; c.More(); i++ {
			element, err := c.next()
			if element.path = fmt.Sprintf("%s%s[%d]", v.path, member, i); !yield(element, err) || err != nil {
				return
			}
		}
	}
}

func (v value) member(name string) (found value) {
	c := newCursor(v.raw, v.place)
	for _, err := c.Token(); v.IsObject() && err == nil && c.More(); {
		key, _ := c.Token() // the text has been parsed before
		var m value
		if m, err = c.next(); key == name {
			found = m
		}
	}
	return found
}

func textOf(j engine.JSON) string {
	text, _ := j.Text()
	return text
}
