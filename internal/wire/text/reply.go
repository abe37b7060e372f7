package text

import (
	"bytes"
	"crypto/rand"
	"errors"
	"unicode/utf8"

	"github.com/turnpipe/turnpipe/internal/wire/chat"
)

// ErrOutputCap is from writing more to a [Reply] than it takes.
var ErrOutputCap = errors.New("the output has reached its cap")

// Reply makes a completion, and its chunks, of the bytes that are written to it.
type Reply struct {
	chunks chat.Recaster
	// room is how many more bytes are taken.
	room int
	// partial is the start of a character whose end has yet to come.
	partial []byte
	// HasText says that more than white space has been written.
	HasText bool
}

// NewReply returns a reply that takes up to maxBytes.
func NewReply(model string, maxBytes int, out *chat.Outlet) *Reply {
	return &Reply{chunks: chat.Recaster{Out: out, Envelope: chat.ChunkEnvelope("chatcmpl-"+rand.Text(), model)}, room: maxBytes}
}

func (r *Reply) Write(data []byte) (int, error) {
	taken := min(len(data), r.room)
	r.room -= taken
	r.partial = append(r.partial, data[:taken]...)
	whole := wholeCharacters(r.partial)
	r.HasText = r.HasText || len(bytes.TrimSpace(r.partial[:whole])) > 0
	r.chunks.Say("content", string(r.partial[:whole]))
	r.partial = r.partial[whole:]
	if r.chunks.Err == nil && taken < len(data) {
		r.partial = nil
		return taken, ErrOutputCap
	}
	return taken, r.chunks.Err
}

// wholeCharacters returns the length of data without a last character that is cut short.
func wholeCharacters(data []byte) int {
	for i := len(data) - 1; i >= max(0, len(data)-utf8.UTFMax); i-- {
		if utf8.RuneStart(data[i]) && !utf8.FullRune(data[i:]) {
			return i
		}
	}
	return len(data)
}

// Finish ends the reply with that finish reason.
func (r *Reply) Finish(reason string) (*chat.Reply, error) {
	r.chunks.Say("content", string(r.partial))
	r.chunks.Finish(reason, "")
	return r.chunks.End(true)
}
