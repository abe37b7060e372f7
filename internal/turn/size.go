package turn

import (
	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/tokens"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/projections"
)

// requestSize holds the tokens of a request's parts other than its conversation.
type requestSize struct{ system, fields, tools, engineTools int }

// measure takes a memo or nil.
func measure(s *projections.Session, memo *Memo, chat *wire.Request) requestSize {
	return requestSize{
		system: countOnce(s, memo, chat.System, func() (count int) {
			for _, text := range chat.API.SystemTexts(chat.System) {
				count += tokens.Message(engine.NewMessage(engine.RoleUser, text))
			}
			return count
		}),
		// Other fields can hold schemas too, such as a response format.
		fields: countOnce(s, memo, chat.Fields, func() int { return tokens.Text(string(chat.Fields)) }),
		tools:  countOnce(s, memo, chat.Tools, func() int { return tokens.Text(string(chat.Tools)) }),
	}
}

func (r requestSize) fixed() int { return r.system + r.allTools() }

// allTools also counts the other fields, which can hold schemas too.
func (r requestSize) allTools() int { return r.fields + r.tools + r.engineTools }

func (r requestSize) leavesNoRoom(l Limits) error {
	return Refuse(CodeOverflow, "messages",
		"the system prompt (%d tokens) and the tools (%d tokens) leave no room in the model's context window of %d tokens",
		r.system, r.allTools(), l.Window)
}

// countOnce uses the count that was stored with a literal, if there is one.
func countOnce(s *projections.Session, memo *Memo, j engine.JSON, count func() int) int {
	if j == "" {
		return 0
	}
	if literal := s.Literal(memo.valueHash(j)); literal != nil {
		return literal.Tokens
	}
	return count()
}

// countedOnce is [countOnce] for a message that is no entry.
func countedOnce(s *projections.Session, m engine.Message, sources ...engine.Source) engine.Entry {
	e := engine.Entry{Message: m, Sources: sources}
	if literal := s.Literal(messageHash(&e)); literal != nil {
		e.Tokens = literal.Tokens
	} else {
		e.Tokens = tokens.Message(m)
	}
	return e
}
