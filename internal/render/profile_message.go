package render

import (
	"cmp"
	"slices"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
)

// These stand in for content that a provider refuses.
const (
	chatUnshown = "[An attachment was left out here, since this model cannot read it.]"
	chatEmpty   = "[This message is empty.]"
)

// chatMessage is all that any profile keeps of a message.
type chatMessage struct {
	role  string
	parts []chatPart
	calls []chatCall
	// name, callID, reasoning and signature are JSON strings, or absent.
	name, callID, reasoning, signature engine.JSON
}

// chatPart is text, unless it has media: a whole content part.
type chatPart struct {
	text  string
	media engine.JSON
}

func (p profile) read(message engine.JSON) (m chatMessage) {
	var speaker, content engine.JSON
	for name, value := range message.Members() {
		switch name {
		case "role":
			m.role, _ = value.Text()
		case "name":
			speaker = chatString(value)
		case "content":
			content = value
		case "tool_call_id":
			m.callID = value
		case "tool_calls":
			for call := range value.Elements() {
				m.calls = append(m.calls, p.readCall(call))
			}
		case "reasoning_content":
			m.reasoning = chatString(value)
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
		m.parts = slices.Insert(m.parts, 0, chatPart{text: name + ":"})
	}
	return m
}

func (p profile) readContent(role string, content engine.JSON) (parts []chatPart) {
	add := func(value engine.JSON) {
		if text, _ := value.Text(); text != "" {
			parts = append(parts, chatPart{text: text})
		}
	}
	add(content)
	for part := range content.Elements() {
		switch kind, _ := part.Get("type").Text(); {
		case kind == "text" || kind == "refusal":
			add(part.Get(kind))
		case role == "assistant": // one provider's form of reasoning, or of a citation
		case role == "user" && slices.Contains(p.media, kind):
			parts = append(parts, chatPart{media: chatObject("type", part.Get("type"), engine.JSON(kind), part.Get(kind))})
		default:
			parts = append(parts, chatPart{text: chatUnshown})
		}
	}
	return parts
}

// join adds the next message. Only that one can have calls, since results follow calls.
func (m *chatMessage) join(next chatMessage) {
	m.parts, m.calls = append(m.parts, next.parts...), next.calls
	m.reasoning, m.signature = cmp.Or(next.reasoning, m.reasoning), cmp.Or(next.signature, m.signature)
}

func (p profile) write(m chatMessage) engine.JSON {
	var reasoning, signature engine.JSON
	if m.role == "assistant" && p.reasons {
		reasoning = cmp.Or(m.reasoning, p.noReasoning)
	}
	if m.role == "assistant" && p.signs {
		signature = signatureField(m.signature)
	}
	return chatObject("role", engine.JSONString(m.role), "tool_call_id", m.callID, "name", m.name, "reasoning_content", reasoning,
		"content", m.content(), "tool_calls", p.writeCalls(m.calls), "extra_content", signature)
}

// content is a string where it can be, since that is the form that every role takes.
func (m chatMessage) content() engine.JSON {
	switch {
	case len(m.parts) == 0 && len(m.calls) > 0:
		return "null"
	case len(m.parts) == 0 && m.role != "tool":
		return engine.JSONString(chatEmpty)
	case !slices.ContainsFunc(m.parts, func(part chatPart) bool { return part.media != "" }):
		texts := make([]string, len(m.parts))
		for i, part := range m.parts {
			texts[i] = part.text
		}
		return engine.JSONString(strings.Join(texts, "\n\n"))
	}
	parts := make([]engine.JSON, len(m.parts))
	for i, part := range m.parts {
		parts[i] = cmp.Or(part.media, chatObject("type", `"text"`, "text", engine.JSONString(part.text)))
	}
	return chatArray(parts)
}

// chatString returns value if it is a string that is not empty.
func chatString(value engine.JSON) engine.JSON {
	if len(value) <= len(`""`) || value[0] != '"' {
		return ""
	}
	return value
}
