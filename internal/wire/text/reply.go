package text

import (
	"bytes"
	"errors"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire"
)

// ErrOutputCap is from writing more to a [Reply] than it takes.
var ErrOutputCap = errors.New("the output has reached its cap")

// Reply makes a reply of the bytes that are written to it.
type Reply struct {
	out  *wire.Outlet
	text strings.Builder
	// room is how many more bytes are taken.
	room int
	// partial is the start of a character whose end has yet to come.
	partial []byte
	// HasText says that more than white space has been written.
	HasText bool
}

// NewReply returns a reply that takes up to maxBytes.
func NewReply(model string, maxBytes int, out *wire.Outlet) *Reply {
	out.Head = wire.Head{Model: model, Created: time.Now()}
	return &Reply{out: out, room: maxBytes}
}

func (r *Reply) Write(data []byte) (int, error) {
	taken := min(len(data), r.room)
	r.room -= taken
	r.partial = append(r.partial, data[:taken]...)
	whole := wholeCharacters(r.partial)
	r.HasText = r.HasText || len(bytes.TrimSpace(r.partial[:whole])) > 0
	r.say(r.partial[:whole])
	r.partial = r.partial[whole:]
	if r.out.Err == nil && taken < len(data) {
		r.partial = nil
		return taken, ErrOutputCap
	}
	return taken, r.out.Err
}

func (r *Reply) say(data []byte) {
	text := strings.ToValidUTF8(string(data), "\uFFFD")
	r.text.WriteString(text)
	r.out.Say(wire.DeltaText, text)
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
func (r *Reply) Finish(reason string) (wire.Reply, error) {
	r.say(r.partial)
	return r.out.Finish(wire.Reply{Head: r.out.Head, Message: engine.NewMessage(engine.RoleAssistant, r.text.String()), FinishReason: reason}, nil)
}
