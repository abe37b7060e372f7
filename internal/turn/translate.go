package turn

import (
	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/tokens"
	"github.com/turnpipe/turnpipe/engine/transcript"
	"github.com/turnpipe/turnpipe/internal/openai"
)

// Translate returns the body of a request that has no session, for its model's backend.
// Its messages are repaired, and never trimmed.
func Translate(chat *openai.Request, l Limits) ([]byte, error) {
	messages := make([]engine.Entry, len(chat.Messages))
	for i, m := range chat.Messages {
		messages[i] = tokens.Entry(m)
	}
	if messages, _ = transcript.Repair(messages, tokens.Message); len(messages) == 0 {
		return nil, Refuse(CodeInvalid, "messages", "messages must hold a user message")
	}
	prompt := openai.Prompt{Fields: l.Target.address(chat.Fields, chat.Model), System: chat.System, Tools: chat.Tools, Messages: pointers(messages)}
	l.capOutput(&prompt, chat.MaxOutput, engine.TotalTokens(messages)+tokens.Text(string(chat.System+chat.Tools)))
	return l.Target.renderer().Body(prompt), nil
}
