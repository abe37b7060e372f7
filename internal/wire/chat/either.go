package chat

import (
	"fmt"
	"strconv"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire"
)

// ParseEither reads an array of messages, each in OpenAI's shape or the engine's.
// System and developer messages are passed over: they belong to no transcript.
func ParseEither(list engine.JSON, maxMessages int) ([]engine.Message, *wire.FieldError) {
	if err := wire.CheckCount("messages", list, maxMessages); err != nil {
		return nil, err
	}
	var messages []engine.Message
	index := 0
	for element := range list.Elements() {
		if !IsSystem(element) {
			m, err := ParseEitherMessage(element)
			if err != nil {
				return nil, err.Under(fmt.Sprintf("messages[%d]", index))
			}
			messages = append(messages, m)
		}
		index++
	}
	if len(messages) == 0 {
		return nil, &wire.FieldError{Param: "messages", Problem: "must hold more than system messages"}
	}
	return messages, nil
}

// ParseEitherMessage is [ParseEither] for one message, of any role.
func ParseEitherMessage(j engine.JSON) (m engine.Message, fieldErr *wire.FieldError) {
	var timestamp int64
	if text := j.Get("timestamp"); !wire.IsBlank(text) {
		ms, err := strconv.ParseFloat(string(text), 64)
		if err != nil || ms < -1<<53 || ms > 1<<53 {
			return m, &wire.FieldError{Param: "timestamp", Problem: "must be a number of milliseconds since 1970"}
		}
		timestamp = int64(ms)
	}
	if !hasEngineShape(j) {
		m, fieldErr = ParseMessage(j.With("timestamp", ""))
		m.Timestamp = timestamp
		return m, fieldErr
	}
	// Engines get a reply as blocks, as they do when it comes through chat.
	if text, isText := j.Get("content").Text(); isText && j.Get("role") == `"assistant"` {
		j = j.With("content", wire.Array([]engine.JSON{formatPart(engine.Text(text))}))
	}
	if err := m.UnmarshalJSON([]byte(j)); err != nil {
		return m, &wire.FieldError{Param: "role", Problem: "must be a string, such as user, assistant or toolResult"}
	}
	switch known := m.Role == engine.RoleUser || m.Role == engine.RoleAssistant || m.Role == engine.RoleToolResult; {
	case known && m.Content == nil:
		return m, &wire.FieldError{Param: "content", Problem: "must be a string or an array of blocks, each with a type"}
	case m.Role == engine.RoleToolResult && m.ToolCallID == "":
		return m, &wire.FieldError{Param: "toolCallId", Problem: "must be the id of the call that this message answers"}
	}
	return m, nil
}

// hasEngineShape is true of a message that shows no sign of being OpenAI's. Plain
// text means the same in both, but only the engine's shape keeps a host's own
// fields from being sent to a model.
func hasEngineShape(j engine.JSON) bool {
	role, content := j.Get("role"), j.Get("content")
	if !j.IsObject() || role == `"tool"` || role == `"function"` {
		return false
	}
	if role != `"user"` && role != `"assistant"` {
		return true
	}
	for _, name := range append([]string{"tool_calls", "refusal", "reasoning_details", "extra_content"}, reasoningFields...) {
		if j.Get(name) != "" {
			return false
		}
	}
	for part := range content.Elements() {
		switch part.Get("type") {
		case `"image_url"`, `"input_audio"`, `"file"`, `"refusal"`:
			return false
		}
	}
	return content != "" && content != "null"
}
