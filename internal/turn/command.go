package turn

import (
	"slices"
	"strings"
	"unicode"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/projections"
)

// answerPrefix starts every answer to a command, so that it can be told from a
// model's reply when a client sends it back.
const answerPrefix = "[turnpipe] "

// Command is a user message that is meant for the host.
type Command struct {
	// Reset is true for /new and /reset, and false for /compact.
	Reset bool
	// Focus is what follows /compact.
	Focus string

	req    Request
	digest string
}

func parseCommand(m engine.Message) *Command {
	if m.Role != engine.RoleUser || len(m.Content) != 1 {
		return nil
	}
	word, rest := strings.TrimSpace(m.Text()), ""
	if space := strings.IndexFunc(word, unicode.IsSpace); space >= 0 {
		word, rest = word[:space], strings.TrimSpace(word[space:])
	}
	switch {
	case word == "/compact":
		return &Command{Focus: rest}
	case (word == "/new" || word == "/reset") && rest == "":
		return &Command{Reset: true}
	}
	return nil
}

// Command returns the command that the request ends with, or nil.
func (r Request) Command() *Command {
	if r.Chat.Previous != "" { // the next request would name the answer, which is in no transcript
		return nil
	}
	c := parseCommand(r.Chat.Messages[len(r.Chat.Messages)-1])
	if c != nil {
		c.req = r.Read()
		c.digest = c.req.history.digest
	}
	return c
}

// Stored returns the version of the frame that holds the command's answer, or 0
// if it has yet to run.
func (c *Command) Stored(s *projections.Session, receipt projections.Receipt) (uint64, error) {
	return checkKey(s, c.req.Key, c.digest, receipt)
}

// Answer records the command with its outcome. The last event holds the answer.
func (c *Command) Answer(s *projections.Session, env Env, outcome, owes string) []events.Event {
	messages := c.req.Chat.Messages
	if len(messages) > 1 && messages[len(messages)-2].Role != engine.RoleAssistant {
		outcome += " The unanswered messages before this command were not stored."
	}
	batch := env.Create(s, c.req.Name, c.req.FirstMarks()...)
	if c.Reset {
		batch = append(batch, Reset(s, env, owes)...)
	}
	return append(batch, env.Event(&events.CommandAnswered{
		Key: c.req.Key, Digest: c.digest, Command: messages[len(messages)-1].Text(), Answer: answerPrefix + outcome,
	}))
}

// dropCommands drops the answered commands that a client sends back with its
// history, since the transcript never held them, and all that a reset put away.
func (h *history) dropCommands() {
	all, indexes, ids := h.messages, h.indexes, h.ids
	if len(all) == 0 || !slices.ContainsFunc(all[:len(all)-1], isAnswer) {
		return
	}
	h.messages, h.indexes, h.ids = nil, nil, nil
	for i := 0; i < len(all); i++ {
		switch command := parseCommand(all[i]); {
		case i == 0 && isAnswer(all[0]): // a tail that starts between a command and its answer
		case command != nil && i+2 < len(all) && isAnswer(all[i+1]):
			i++
			if command.Reset {
				h.messages, h.indexes, h.ids = nil, nil, nil
			}
		default:
			h.messages, h.indexes, h.ids = append(h.messages, all[i]), append(h.indexes, indexes[i]), append(h.ids, ids[i])
		}
	}
}

func isAnswer(m engine.Message) bool {
	return m.Role == engine.RoleAssistant && len(m.Content) == 1 && strings.HasPrefix(m.Text(), answerPrefix)
}
