package chat

import (
	"cmp"
	"slices"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire"
)

// These stand in for content that a provider refuses.
const (
	unreadableText = "[An attachment was left out here, since this model cannot read it.]"
	emptyText      = "[This message is empty.]"
)

// profileMessage is all that any profile keeps of a message.
type profileMessage struct {
	role  string
	parts []profilePart
	calls []profileCall
	// name, callID, reasoning and signature are JSON strings, or absent.
	name, callID, reasoning, signature engine.JSON
}

// profilePart is text, unless it has media: a whole content part.
type profilePart struct {
	text  string
	media engine.JSON
}

func (p profile) read(message engine.JSON) (m profileMessage) {
	var speaker, content engine.JSON
	for name, value := range message.Members() {
		switch name {
		case "role":
			m.role, _ = value.Text()
		case "name":
			speaker = nonEmptyString(value)
		case "content":
			content = value
		case "tool_call_id":
			m.callID = value
		case "tool_calls":
			for call := range value.Elements() {
				m.calls = append(m.calls, p.readCall(call))
			}
		case "reasoning_content":
			m.reasoning = cmp.Or(nonEmptyString(value), m.reasoning)
		case "reasoning":
			if !p.oneReasoningName {
				m.reasoning = cmp.Or(m.reasoning, nonEmptyString(value))
			}
		case "extra_content":
			m.signature = thoughtSignature(value)
		}
	}
	if m.role == "developer" && !p.native {
		m.role = "system"
	}
	m.parts = p.readContent(m.role, content)
	switch name, named := speaker.Text(); {
	case p.native && m.role != "tool":
		m.name = speaker
	case named && m.role == "user": // the model still has to know who spoke
		m.parts = slices.Insert(m.parts, 0, profilePart{text: name + ":"})
	}
	return m
}

func (p profile) readContent(role string, content engine.JSON) (parts []profilePart) {
	add := func(value engine.JSON) {
		if text, _ := value.Text(); text != "" {
			parts = append(parts, profilePart{text: text})
		}
	}
	add(content)
	for part := range content.Elements() {
		switch kind, _ := part.Get("type").Text(); {
		case kind == "text" || kind == "refusal":
			add(part.Get(kind))
		case role == "assistant": // one provider's form of reasoning, or of a citation
		case role == "user" && slices.Contains(p.media, kind):
			parts = append(parts, profilePart{media: engine.ObjectOf("type", part.Get("type"), engine.JSON(kind), part.Get(kind))})
		default:
			parts = append(parts, profilePart{text: unreadableText})
		}
	}
	return parts
}

// join adds the next message. Only that one can have calls, since results follow calls.
func (m *profileMessage) join(next profileMessage) {
	m.parts = append(m.parts, next.parts...)
	m.calls = next.calls
	m.reasoning = cmp.Or(next.reasoning, m.reasoning)
	m.signature = cmp.Or(next.signature, m.signature)
}

func (p profile) write(m profileMessage) engine.JSON {
	var reasoning, signature engine.JSON
	if m.role == "assistant" && p.reasons {
		reasoning = cmp.Or(m.reasoning, p.noReasoning)
	}
	if m.role == "assistant" && p.signs {
		signature = signatureField(m.signature)
	}
	return engine.ObjectOf("role", engine.JSONString(m.role), "tool_call_id", m.callID, "name", m.name, "reasoning_content", reasoning,
		"content", m.content(), "tool_calls", p.writeCalls(m.calls), "extra_content", signature)
}

// content is a string where it can be, since that is the form that every role takes.
func (m profileMessage) content() engine.JSON {
	switch {
	case len(m.parts) == 0 && len(m.calls) > 0:
		return "null"
	case len(m.parts) == 0 && m.role != "tool":
		return engine.JSONString(emptyText)
	case !slices.ContainsFunc(m.parts, func(part profilePart) bool { return part.media != "" }):
		texts := make([]string, len(m.parts))
		for i, part := range m.parts {
			texts[i] = part.text
		}
		return engine.JSONString(strings.Join(texts, "\n\n"))
	}
	parts := make([]engine.JSON, len(m.parts))
	for i, part := range m.parts {
		parts[i] = cmp.Or(part.media, engine.ObjectOf("type", `"text"`, "text", engine.JSONString(part.text)))
	}
	return wire.ArrayOrAbsent(parts)
}

// nonEmptyString returns value if it is a string that is not empty.
func nonEmptyString(value engine.JSON) engine.JSON {
	if len(value) <= len(`""`) || value[0] != '"' {
		return ""
	}
	return value
}
