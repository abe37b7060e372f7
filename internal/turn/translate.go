package turn

import (
	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/tokens"
	"github.com/turnpipe/turnpipe/engine/transcript"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/projections"
)

// Translate returns the body of a request that has no session, for its model's backend.
// Its messages are repaired, and never trimmed.
func Translate(chat *wire.Request, l Limits) ([]byte, Losses, error) {
	h := &history{messages: chat.Messages, indexes: chat.Indexes, instructions: chat.Instructions}
	h.takePrefill()
	messages, ids := make([]engine.Entry, len(h.messages)), make([]string, len(h.messages))
	for i, m := range h.messages {
		ids[i] = placeholderID(nil, i)
		messages[i] = engine.Entry{ID: ids[i], Message: m, Tokens: tokens.Message(m)}
	}
	x := extrasOf(&projections.Session{}, h, ids)
	if messages, _ = transcript.Repair(messages, tokens.Message); len(messages) == 0 {
		return nil, Losses{}, Refuse(CodeInvalid, "messages", "messages must hold a user message")
	}
	prompt := wire.Prompt{
		API: chat.API, Fields: addressed(chat, l).Fields, System: chat.System, Tools: chat.Tools,
		Messages: x.weave(pointers(messages)), Prefill: x.prefill != nil,
	}
	l.capOutput(&prompt, chat, engine.TotalTokens(messages)+tokens.Text(string(chat.System+chat.Tools)))
	var plan events.Planned
	body := l.render(prompt, &plan)
	return body, LossesOf(&plan), nil
}

// Count estimates the tokens of a request as it was sent.
func Count(chat *wire.Request) int {
	size := measure(&projections.Session{}, nil, chat)
	count := size.system + size.tools
	for _, m := range chat.Messages {
		count += tokens.Message(m)
	}
	for _, in := range chat.Instructions {
		count += tokens.Message(in.Message)
	}
	return count
}
