package whatif

import (
	"errors"
	"slices"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/tokens"
	"github.com/turnpipe/turnpipe/engine/transcript"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/internal/wire/chat"
)

// ErrNoStep is for a conversation that makes no script.
var ErrNoStep = errors.New("the conversation has no reply to a message, so there is no step to measure")

// Script is a conversation as a client that keeps all of it would send it, whichever tool recorded it.
type Script struct {
	messages []engine.Message
	// tools declares those that the conversation calls, by name alone.
	tools engine.JSON
	// everything is the prompt that has the tools and then each of the messages.
	everything []engine.Entry
}

// NewScript takes a conversation's messages. With oneTurn the user speaks only at the start, so
// that the rest is a single tool loop.
func NewScript(recorded []engine.Message, oneTurn bool) (*Script, error) {
	var entries []engine.Entry
	replied := false
	for _, m := range withoutEngineRounds(recorded) {
		if !transcript.Sendable(m) {
			continue
		}
		m = portable(m)
		if !transcript.Sendable(m) || isCommand(m) || oneTurn && replied && m.Role == engine.RoleUser {
			continue
		}
		replied = replied || m.Role == engine.RoleAssistant
		entries = append(entries, engine.Entry{Message: m})
	}
	entries, _ = transcript.Repair(entries, tokens.Message)
	entries = joinReplies(entries)

	s := &Script{tools: declareTools("", entries)}
	for _, e := range entries {
		s.messages = append(s.messages, e.Message)
	}
	if len(s.messages) == 0 || !slices.ContainsFunc(s.messages[1:], isReply) {
		return nil, ErrNoStep
	}
	var err error
	s.everything, err = decoder{}.decode(s.tools, chat.FormatHistory(entries))
	return s, err
}

// withoutEngineRounds leaves out the calls to the recorded engine's tools, which are no part of the client's history.
func withoutEngineRounds(recorded []engine.Message) (messages []engine.Message) {
	type call struct{ id, name string }
	hidden := map[call]bool{}
	for _, m := range recorded {
		if m.IsHidden() && m.Role == engine.RoleToolResult {
			hidden[call{m.ToolCallID, m.ToolName}] = true
		}
	}
	for _, m := range recorded {
		if !m.IsHidden() {
			m.Content = slices.DeleteFunc(slices.Clone(m.Content), func(b engine.Block) bool { return hidden[call{b.ID, b.Name}] })
			messages = append(messages, m)
		}
	}
	return messages
}

func isReply(m engine.Message) bool { return m.Role == engine.RoleAssistant }

// isCommand is true of a message that the host would answer itself.
func isCommand(m engine.Message) bool {
	return turn.Request{Chat: &wire.Request{API: chat.API, Messages: []engine.Message{m}}}.Command() != nil
}

// portable leaves out reasoning and all else that only the recorded provider would be sent.
func portable(m engine.Message) engine.Message {
	if m.Role == engine.RoleCompactionSummary {
		return engine.NewMessage(engine.RoleUser, wire.FramedSummary(m.Summary))
	}
	p := engine.Message{Role: m.Role, Content: []engine.Block{}, ToolCallID: m.ToolCallID, IsError: m.IsError, Timestamp: m.Timestamp}
	for _, b := range m.Content {
		if b.Type == engine.BlockText || b.Type == engine.BlockToolCall || b.Type == engine.BlockImage {
			b.Extra = ""
			p.Content = append(p.Content, b)
		}
	}
	return p
}

// joinReplies makes one of replies in a row, since no request came between them.
func joinReplies(entries []engine.Entry) (joined []engine.Entry) {
	for _, e := range entries {
		if last := len(joined) - 1; last >= 0 && isReply(joined[last].Message) && isReply(e.Message) {
			joined[last].Content = append(joined[last].Content, e.Content...)
		} else {
			joined = append(joined, e)
		}
	}
	return joined
}

// declareTools adds those that the entries call. Engines treat a client with tools as an agent, and
// the host offers an engine's tools only beside a client's.
func declareTools(declared engine.JSON, entries []engine.Entry) engine.JSON {
	tools := slices.Collect(declared.Elements())
	for _, e := range entries {
		for _, call := range e.ToolCalls() {
			function := engine.ObjectOf("name", engine.JSONString(call.Name), "parameters", `{"type":"object"}`)
			tools = append(tools, engine.ObjectOf("type", `"function"`, "function", function))
		}
	}
	slices.Sort(tools)
	return wire.ArrayOrAbsent(slices.Compact(tools))
}

// decoder reads prompts in chat's form. It holds each part that it has read, since most come again.
type decoder map[engine.JSON]engine.Entry

func (d decoder) decode(tools engine.JSON, messages []engine.JSON) ([]engine.Entry, error) {
	prompt := make([]engine.Entry, 0, 1+len(messages))
	for i, part := range slices.Concat([]engine.JSON{tools}, messages) {
		e, known := d[part]
		if !known {
			part = engine.JSON(strings.Clone(string(part))) // so that the whole body is not kept
			m, err := decodePart(part, i == 0)
			if err != nil {
				return nil, err
			}
			e = tokens.Entry(m)
			d[part] = e
		}
		prompt = append(prompt, e)
	}
	return prompt, nil
}

func decodePart(part engine.JSON, isTools bool) (engine.Message, error) {
	switch {
	case isTools:
		return engine.NewMessage(roleRequest, string(part)), nil
	case chat.IsSystem(part):
		return engine.NewMessage(roleSystem, wire.TextOf(part.Get("content"))), nil
	}
	m, problem := chat.ParseMessage(part)
	if problem != nil {
		return m, problem
	}
	return m, nil
}
