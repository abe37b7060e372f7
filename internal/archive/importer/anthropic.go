package importer

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/turnpipe/turnpipe/engine"
)

// isAnthropic is true of a message with a block that only Anthropic's have. Text is the same everywhere.
func isAnthropic(message engine.JSON) bool {
	for block := range message.Get("content").Elements() {
		switch textOf(block.Get("type")) {
		case "tool_use", "tool_result", "redacted_thinking", "server_tool_use":
			return true
		}
		if block.Get("source") != "" || block.Get("signature") != "" {
			return true
		}
	}
	return false
}

// parseAnthropic gives each tool result a message of its own, before what else the user says.
func parseAnthropic(j engine.JSON) (messages []engine.Message, _ error) {
	m := engine.Message{Role: engine.Role(textOf(j.Get("role"))), Name: textOf(j.Get("name"))}
	if m.Role != engine.RoleUser && m.Role != engine.RoleAssistant || j.Get("tool_calls").IsArray() {
		return nil, errors.New("the message mixes Anthropic's blocks with OpenAI's tool calls")
	}
	index := 0
	for part := range j.Get("content").Elements() {
		var err error
		if part.Get("type") == `"tool_result"` {
			var result engine.Message
			result, err = parseResult(part)
			messages = append(messages, result)
		} else {
			var block engine.Block
			block, err = parseBlock(part)
			m.Content = append(m.Content, block)
		}
		if err != nil {
			return nil, fmt.Errorf("content[%d]: %w", index, err)
		}
		index++
	}
	if len(m.Content) > 0 {
		messages = append(messages, m)
	}
	return messages, nil
}

func parseResult(j engine.JSON) (engine.Message, error) {
	m := engine.Message{
		Role: engine.RoleToolResult, ToolCallID: textOf(j.Get("tool_use_id")), IsError: j.Get("is_error") == "true",
		Content: []engine.Block{}, Extra: engine.ObjectOf(anthropic, j.Without("type", "tool_use_id", "is_error", "content")),
	}
	content := j.Get("content")
	switch text, isText := content.Text(); {
	case m.ToolCallID == "":
		return m, errors.New("tool_use_id must be the id of the call that this block answers")
	case isText:
		m.Content = append(m.Content, engine.Text(text))
	case !content.IsArray() && content != "" && content != "null":
		return m, errors.New("a result's content must be a string or an array of blocks")
	}
	for part := range content.Elements() {
		block, err := parseBlock(part)
		if err != nil {
			return m, err
		}
		m.Content = append(m.Content, block)
	}
	return m, nil
}

// parseBlock renames a block's fields to the engine's, and keeps the others.
func parseBlock(j engine.JSON) (b engine.Block, _ error) {
	source := j.Get("source")
	switch kind := textOf(j.Get("type")); {
	case kind == "tool_use":
		input := cmp.Or(j.Get("input"), "{}")
		if textOf(j.Get("id")) == "" || textOf(j.Get("name")) == "" || !input.IsObject() {
			return b, errors.New("a tool_use block needs an id, a name and an object as its input")
		}
		j = j.Without("input").With("type", `"toolCall"`).With("arguments", input)
	case kind == "thinking":
		j = j.Without("signature").With("thinkingSignature", j.Get("signature"))
	case kind == "redacted_thinking":
		j = j.Without("data").With("type", `"thinking"`).With("thinkingSignature", j.Get("data")).With("redacted", "true")
	case kind == "image" && textOf(cmp.Or(source.Get("data"), source.Get("url"))) == "":
		j = j.With("type", `"anthropic:image"`) // it is a file that only Anthropic has
	case kind == "image":
		j = j.Without("source").With("data", source.Get("data")).With("mimeType", source.Get("media_type")).With("url", source.Get("url"))
	}
	err := b.UnmarshalJSON([]byte(j))
	return b, err
}
