package chat

import (
	"cmp"
	"slices"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire"
)

// These stand in for what providers refuse in a history.
const (
	unshownImage      = "[An image cannot be shown in this message.]"
	unshownAttachment = "[An attachment cannot be shown in this message.]"
	unnamedTool       = "unnamed_tool"
)

// FormatMessage returns m as a chat message, the way it was received if it was
// one. The result is absent for a role that OpenAI has no place for.
func FormatMessage(m engine.Message) engine.JSON { return format(m, false) }

// format gives up some faithfulness when strict, for what a provider would refuse.
func format(m engine.Message, strict bool) engine.JSON {
	return engine.JSON(appendMessage(nil, &m, strict))
}

// isPlainText is true of most messages, which have a role and one text and nothing else.
func isPlainText(m *engine.Message) bool {
	return (m.Role == engine.RoleUser || m.Role == engine.RoleAssistant) && m.Name == "" && m.Extra == "" &&
		len(m.Content) == 1 && m.Content[0].Type == engine.BlockText
}

// appendMessage writes straight into a prompt's body, which is most of a long session's turn.
func appendMessage(dst []byte, m *engine.Message, strict bool) []byte {
	if isPlainText(m) {
		dst = append(append(append(dst, `{"role":"`...), m.Role...), `","content":`...)
		return append(engine.AppendJSONString(dst, m.Content[0].Text), '}')
	}
	m = new(wire.Joined(*m))
	out := engine.Object(append(dst, '{'))
	name := m.Name
	switch m.Role {
	case engine.RoleCompactionSummary:
		out.AddText("role", "user")
		out.AddText("content", wire.FramedSummary(m.Summary))
		return append(out, '}')
	case engine.RoleToolResult:
		out.AddText("role", "tool")
		out.AddText("tool_call_id", m.ToolCallID)
		name = m.ToolName
	case engine.RoleUser, engine.RoleAssistant:
		out.AddText("role", string(m.Role))
	case wire.RoleSystem:
		if !strict { // a host's transcript can have the role, and no client is given those
			return dst
		}
		out.Add("role", cmp.Or(m.Extra.Get(extraKey).Get("role"), `"system"`))
	default:
		return dst
	}
	if name != "" && strict {
		name = strings.Map(safeNameRune, name)
	}
	if name != "" {
		out.AddText("name", name)
	}
	var calls []engine.JSON
	written := []string{"role", "content"}
	for i := range m.Content {
		switch b := &m.Content[i]; {
		case m.Role != engine.RoleAssistant:
		case b.Type == engine.BlockToolCall:
			calls = append(calls, formatToolCall(*b, strict))
		case b.Type == engine.BlockThinking && slices.Contains(reasoningFields, b.ThinkingSignature) &&
			!slices.Contains(written, b.ThinkingSignature):
			out.AddText(b.ThinkingSignature, b.Thinking)
			written = append(written, b.ThinkingSignature)
		}
	}
	extra := m.Extra.Get(extraKey)
	spelling := m.Extra.Get(spellingKey)
	if form := extra.Get("content"); form == "" && len(m.Content) == 1 && m.Content[0].Type == engine.BlockText {
		out.AddText("content", m.Content[0].Text)
	} else if content := formatContent(*m, form, len(calls) > 0, strict); content != "null" || spelling.Get("noContent") == "" {
		out.Add("content", content)
	}
	if len(calls) > 0 {
		out.Add("tool_calls", wire.Array(calls))
	}
	for name, value := range extra.Members() {
		refused := strict && (wire.IsBlank(value) || name == "tool_calls" || name == "tool_call_id" || name == "name")
		if spelling.Get("blanks") != "" && isValidBlank(name, value) {
			refused = false
		}
		if !refused && !slices.Contains(written, name) {
			out.Add(name, value)
		}
	}
	return append(out, '}')
}

func safeNameRune(r rune) rune {
	if r <= ' ' || strings.ContainsRune(`<|\/>`, r) {
		return '_'
	}
	return r
}

func formatContent(m engine.Message, form engine.JSON, hasCalls, strict bool) engine.JSON {
	hasImage := slices.ContainsFunc(m.Content, func(b engine.Block) bool { return b.Type == engine.BlockImage })
	if form == "[]" || hasImage && m.Role == engine.RoleUser {
		var parts []engine.JSON
		for _, b := range m.Content {
			if strict && m.Role != engine.RoleUser {
				b = withoutMedia(b)
			}
			if part := formatPart(b); part != "" {
				parts = append(parts, part)
			}
		}
		if len(parts) > 0 || !strict {
			return wire.Array(parts)
		}
	}
	text := m.Text()
	if hasImage {
		text += "\n" + unshownImage
	}
	if text == "" && (hasCalls && form != `""` || form == "null" && (!strict || m.Extra.Get(spellingKey).Get("noText") != "")) {
		return "null"
	}
	return engine.JSONString(text)
}

// withoutMedia replaces a part that only a user message may hold.
func withoutMedia(b engine.Block) engine.Block {
	switch b.Type {
	case engine.BlockImage:
		return engine.Text(unshownImage)
	case extraKey + ":input_audio", extraKey + ":file":
		return engine.Text(unshownAttachment)
	default:
		return b
	}
}

func formatPart(b engine.Block) engine.JSON {
	var out engine.Object
	extra := b.Extra.Get(extraKey)
	switch b.Type {
	case engine.BlockText:
		out.AddText("type", "text")
		out.AddText("text", b.Text)
	case engine.BlockImage:
		var image engine.Object
		image.AddText("url", ImageURL(b))
		image.AddAll(extra.Get("image_url"))
		out.AddText("type", "image_url")
		out.Add("image_url", image.JSON())
	case engine.BlockThinking, engine.BlockToolCall:
		return ""
	default:
		return extra
	}
	out.AddAll(extra, "image_url")
	return out.JSON()
}

func formatToolCall(b engine.Block, strict bool) engine.JSON {
	var out, body engine.Object
	extra := b.Extra.Get(extraKey)
	out.AddText("id", b.ID)
	if strict && b.Name == "" {
		b.Name = unnamedTool
	}
	body.AddText("name", b.Name)
	if extra.Get("type") == `"custom"` {
		body.AddAll(b.Arguments)
		out.AddText("type", "custom")
		out.Add("custom", body.JSON())
	} else {
		body.AddText("arguments", argumentsText(b, extra.Get("function").Get("arguments"), strict))
		body.AddAll(extra.Get("function"), "arguments")
		out.AddText("type", "function")
		out.Add("function", body.JSON())
	}
	out.AddAll(b.Extra.Get(spellingKey))
	out.AddAll(extra, "type", "function")
	return out.JSON()
}

// argumentsText prefers the arguments as the model wrote them, unless an engine
// has changed them since.
func argumentsText(b engine.Block, written engine.JSON, strict bool) string {
	if text, ok := written.Text(); ok {
		if parsed, err := engine.ParseJSON([]byte(text)); err == nil && parsed == b.Arguments ||
			!strict && parseArguments(text) == b.Arguments {
			return text
		}
	}
	return string(cmp.Or(b.Arguments, "{}"))
}
