package turn

import (
	"slices"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/wire"
)

// Memo holds the work of a session's previous step, so that only what is new in the next is compared,
// rendered and hashed. It changes no outcome. Its zero value is ready, for one step at a time.
type Memo struct {
	echoes   echoes
	rendered wire.Memo
	hasher   events.Hasher
	// values holds the latest settings, system prompts and tools, which most steps repeat.
	values []hashedValue
}

// Bytes is about how much memory the memo takes.
func (m *Memo) Bytes() int {
	const echoBytes = 16
	bytes := m.rendered.Bytes() + len(m.echoes)*echoBytes
	for _, v := range m.values {
		bytes += len(v.value)
	}
	return bytes
}

type hashedValue struct {
	value engine.JSON
	hash  string
}

// valueHash is like the function. The memo may be nil.
func (m *Memo) valueHash(j engine.JSON) string {
	const minBytes, maxValues = 1 << 10, 3
	if m == nil || len(j) < minBytes {
		return valueHash(j)
	}
	at := slices.IndexFunc(m.values, func(v hashedValue) bool { return v.value == j })
	if at < 0 {
		m.values = slices.Insert(m.values[:min(len(m.values), maxValues-1)], 0, hashedValue{engine.JSON(strings.Clone(string(j))), valueHash(j)})
	}
	return m.values[max(at, 0)].hash
}

// echoes holds, for each message of a request, the two that were found to be the same: the client's, and the form
// in which the session has it. Neither ever changes, and each has blocks of its own, so their addresses stand for them.
type echoes []echo

type echo struct{ sent, form *engine.Block }

func (e *echoes) resize(messages int) {
	*e = append((*e)[:min(len(*e), messages)], make(echoes, max(0, messages-len(*e)))...)
}

func (e echoes) note(i int, sent, form *engine.Message) {
	if len(sent.Content) > 0 && len(form.Content) > 0 {
		e[i] = echo{&sent.Content[0], &form.Content[0]}
	}
}

func (e echoes) has(i int, sent, form *engine.Message) bool {
	return len(sent.Content) > 0 && len(form.Content) > 0 && e[i] == echo{&sent.Content[0], &form.Content[0]}
}
