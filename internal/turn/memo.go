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
	bytes := m.rendered.Bytes() + len(m.echoes.latest)*echoBytes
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

// own returns a value that is no slice of its request's body, which the rendered prompt's memo would otherwise keep whole.
func (m *Memo) own(j engine.JSON) engine.JSON {
	if at := slices.IndexFunc(m.values, func(v hashedValue) bool { return v.value == j }); at >= 0 {
		return m.values[at].value
	}
	return engine.JSON(strings.Clone(string(j)))
}

// echo is a message of a request and the form in which the session has it, which were found to be the same.
// The message is known by its serial, since a pointer would keep its whole request in memory. The form
// never changes and has blocks of its own, so their address stands for it.
type echo struct {
	sent uint64
	form *engine.Block
}

// echoOf is zero if the form has no blocks.
func echoOf(sent Identity, form *engine.Message) echo {
	if len(form.Content) == 0 {
		return echo{}
	}
	return echo{sent.serial, &form.Content[0]}
}

// echoes holds those of a request and of the one before it, by message. Each lasts only while it is found again.
type echoes struct{ latest, earlier []echo }

// begin is for a request with that many messages.
func (e *echoes) begin(messages int) { e.latest, e.earlier = make([]echo, messages), e.latest }

func (e *echoes) end() { e.earlier = nil }

func (e *echoes) note(i int, found echo) { e.latest[i] = found }

// recurs reports whether the request before had the same echo, and if so notes it again.
func (e *echoes) recurs(i int, found echo) bool {
	if found == (echo{}) || i >= len(e.earlier) || e.earlier[i] != found {
		return false
	}
	e.note(i, found)
	return true
}
