package turn

import (
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/wire"
)

// Memo holds the work on a session's previous prompt, so that only what is new in the next is rendered
// and hashed. It changes no outcome. Its zero value is ready, for one prompt at a time.
type Memo struct {
	rendered wire.Memo
	hasher   events.Hasher
}

// Bytes is about how much memory the memo takes.
func (m *Memo) Bytes() int { return m.rendered.Bytes() }
