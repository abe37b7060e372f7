package wire

import (
	"bytes"
	"slices"

	"github.com/turnpipe/turnpipe/engine"
)

// Series spares a reader of a log the passes over each whole prompt that a [Memo] still takes. It is for prompts
// that all have one memo, whose entries never change, and whose bodies are each done with before the next
// is rendered. Its zero value is ready, and a nil one spares nothing.
type Series struct {
	// plain holds the previous prompt's messages up to the first that was foreign to kept.
	plain []*engine.Entry
	kept  API
	// listed holds those that the memo has had last.
	listed []*engine.Entry
	// body is the previous one that ended with an array. It has start bytes, and then settled bytes of the memo's text.
	body           []byte
	start, settled int
	// unchanged is how many of its first bytes it has kept of the one before.
	unchanged int
}

// Unchanged reports whether body is in the series' own memory, and if so how many of its first bytes
// are those of the last body that was.
func (s *Series) Unchanged(body []byte) (n int, isOwn bool) {
	if len(body) == 0 || len(body) != len(s.body) || &body[0] != &s.body[0] {
		return 0, false
	}
	return s.unchanged, true
}

// carry is [Carrier.messages].
func (s *Series) carry(c *Carrier, messages []*engine.Entry) []*engine.Entry {
	if s == nil {
		return c.messages(messages)
	}
	known := 0
	if s.kept == c.kept {
		known = commonStart(s.plain, messages)
	}
	s.plain, s.kept = messages, c.kept
	if first := slices.IndexFunc(messages[known:], c.isForeign); first >= 0 {
		s.plain = messages[:known+first]
		return c.messages(messages)
	}
	return messages
}

// list notes the messages that the memo is given, and returns how many of the first it was given last time too.
func (s *Series) list(messages []*engine.Entry) (known int) {
	if s != nil {
		known, s.listed = commonStart(s.listed, messages), messages
	}
	return known
}

// restart is for when the memo drops its text.
func (s *Series) restart() {
	if s != nil {
		s.settled = 0
	}
}

func commonStart(a, b []*engine.Entry) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}

// join returns its parts as one, of which settled is the memo's text.
func (s *Series) join(start, settled, end []byte) []byte {
	if s == nil {
		return bytes.Join([][]byte{start, settled, end}, nil)
	}
	s.unchanged = len(start) + s.settled
	if !bytes.Equal(start, s.body[:s.start]) {
		s.body, s.start, s.settled, s.unchanged = append(s.body[:0], start...), len(start), 0, 0
	}
	s.body = append(append(s.body[:s.start+s.settled], settled[s.settled:]...), end...)
	s.settled = len(settled)
	return s.body
}
