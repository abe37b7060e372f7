package anthropic

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire"
)

// A parsed message always has the member "anthropic" in its Extra, with any of these in it.
const (
	// stringKey says that the content was a string, and absentKey that a tool's result had none.
	stringKey, absentKey = "string", "absent"
	// restKey holds the message's other members, and resultKey those of a tool_result block.
	restKey, resultKey = "rest", "result"
	// markersKey holds the cache markers by the index of their block. They move with every request,
	// so they are kept out of the blocks, which a fingerprint covers.
	markersKey = "markers"
	// One message of the API becomes several if it has tool results. joinsKey marks what followed
	// results in their message, and apartKey a result that followed another in a message of its own.
	joinsKey, apartKey = "joins", "apart"
	// splitsKey lists the blocks of a reply with which the client began another message.
	splitsKey = "splits"
	// foreignKey marks the echo of a reply that another API's model gave.
	foreignKey = "foreign"
)

// ownSignature is on thinking that the gateway gives a client from another API's model.
const ownSignature = "turnpipe"

func (a api) Parse(body engine.JSON, maxMessages int) (*wire.Request, *wire.FieldError) {
	var messages, system, tools engine.JSON
	fields, err := wire.Take(body, map[string]*engine.JSON{"messages": &messages, "system": &system, "tools": &tools})
	if err != nil {
		return nil, err
	}
	r, err := a.ParseFields(fields)
	if err != nil {
		return nil, err
	}
	if !wire.IsBlank(system) {
		if _, _, err := parseContent("system", system); err != nil {
			return nil, err
		}
	}
	r.System, r.Tools = system, tools
	if err := wire.CheckCount("messages", messages, maxMessages); err != nil {
		return nil, err
	}
	all := slices.Collect(messages.Elements())
	for index := 0; index < len(all); {
		message, splits := joinReplies(all[index:])
		if err := addMessage(r, message, index); err != nil {
			return nil, err.Under(fmt.Sprintf("messages[%d]", index))
		}
		if len(r.Messages) > maxMessages {
			return nil, wire.TooManyMessages("messages", maxMessages)
		}
		if len(splits) > 0 {
			note(&r.Messages[len(r.Messages)-1], splitsKey, wire.Array(splits))
		}
		index += 1 + len(splits)
	}
	if len(r.Messages) == 0 {
		return nil, &wire.FieldError{Param: "messages", Problem: "must hold a user message"}
	}
	return r, nil
}

func (api) HistoryName() string { return "messages" }

func (a api) ParseFields(fields engine.JSON) (*wire.Request, *wire.FieldError) {
	r, err := wire.NewRequest(a, fields, "max_tokens")
	if err == nil {
		r.NoCalls = fields.Get("tool_choice").Get("type") == `"none"`
		r.Structured = wire.IsStructured(fields.Get("output_config").Get("format")) || wire.IsStructured(fields.Get("output_format"))
	}
	return r, err
}

// joinReplies returns the first of messages. As for the API, replies that follow each other are one, such
// as the parts of a turn that was paused. Splits has the number of blocks before each later part.
func joinReplies(messages []engine.JSON) (message engine.JSON, splits []engine.JSON) {
	isPart := func(m engine.JSON) bool {
		return m.Get("role") == `"assistant"` && m.Get("content").IsArray() && m.Without("role", "content") == ""
	}
	if len(messages) < 2 || !strings.Contains(string(messages[1]), `"role":"assistant"`) || !isPart(messages[0]) {
		return messages[0], nil
	}
	blocks := slices.Collect(messages[0].Get("content").Elements())
	for i := 1; i < len(messages) && isPart(messages[i]); i++ {
		splits, blocks = append(splits, wire.Number(len(blocks))), slices.AppendSeq(blocks, messages[i].Get("content").Elements())
	}
	return messages[0].With("content", wire.Array(blocks)), splits
}

func addMessage(r *wire.Request, message engine.JSON, index int) *wire.FieldError {
	var role, content engine.JSON
	rest, err := wire.Take(message, map[string]*engine.JSON{"role": &role, "content": &content})
	if err != nil {
		return &wire.FieldError{Problem: "must be an object"}
	}
	var parsed []engine.Message
	switch role {
	case `"user"`:
		follows := len(r.Messages) > 0 && r.Messages[len(r.Messages)-1].Role == engine.RoleToolResult
		parsed, err = parseUser(content, follows)
	case `"assistant"`:
		parsed = make([]engine.Message, 1)
		parsed[0], err = parseReply(content)
	case `"system"`:
		parsed = make([]engine.Message, 1)
		parsed[0], err = parseMessage(wire.RoleSystem, content)
	default:
		err = &wire.FieldError{Param: "role", Problem: "must be one of user, assistant and system"}
	}
	if err != nil {
		return err
	}
	note(&parsed[0], restKey, rest)
	for _, m := range parsed {
		if m.Role == wire.RoleSystem {
			r.Instructions = append(r.Instructions, wire.Instruction{Message: m, Index: index})
		} else {
			r.Messages, r.Indexes = append(r.Messages, m), append(r.Indexes, index)
		}
	}
	return nil
}

// note adds a member to what a message keeps for this API.
func note(m *engine.Message, name string, value engine.JSON) {
	if value != "" {
		m.Extra = m.Extra.With(extraKey, m.Extra.Get(extraKey).With(name, value))
	}
}

// parseUser returns each tool result as a message, and then the rest as one. Follows says that
// the message before ended with a result.
func parseUser(content engine.JSON, follows bool) (messages []engine.Message, _ *wire.FieldError) {
	var others []engine.JSON
	for block := range content.Elements() {
		if block.Get("type") != `"tool_result"` {
			others = append(others, block)
			continue
		}
		result, err := parseResult(block)
		if err != nil {
			return nil, err.Under(fmt.Sprintf("content[%d]", len(messages)+len(others)))
		}
		note(&result, apartKey, wire.Flag(follows && len(messages) == 0))
		messages = append(messages, result)
	}
	if len(messages) > 0 {
		if len(others) == 0 {
			return messages, nil
		}
		content = wire.Array(others)
	}
	m, err := parseMessage(engine.RoleUser, content)
	note(&m, joinsKey, wire.Flag(len(messages) > 0))
	return append(messages, m), err
}

func parseResult(block engine.JSON) (engine.Message, *wire.FieldError) {
	var kind, id, content engine.JSON
	rest, _ := wire.Take(block, map[string]*engine.JSON{"type": &kind, "tool_use_id": &id, "content": &content})
	absent := content == "" || content == "null"
	if absent {
		rest, content = rest.With("content", content), "[]"
	}
	m, err := parseMessage(engine.RoleToolResult, content)
	m.ToolCallID, m.IsError = wire.TextOf(id), rest.Get("is_error") == "true"
	if m.ToolCallID == "" {
		return m, &wire.FieldError{Param: "tool_use_id", Problem: "must be the id of the call that this block answers"}
	}
	if m.IsError {
		rest = rest.Without("is_error")
	}
	note(&m, absentKey, wire.Flag(absent))
	note(&m, resultKey, rest)
	return m, err
}

func parseMessage(role engine.Role, content engine.JSON) (engine.Message, *wire.FieldError) {
	blocks, notes, err := parseContent("content", content)
	return engine.Message{Role: role, Content: blocks, Extra: engine.ObjectOf(extraKey, notes)}, err
}

// parseReply notes on thinking how much came before it, which a chat client's copy does not show.
func parseReply(content engine.JSON) (engine.Message, *wire.FieldError) {
	blocks, notes, err := parseContent("content", content)
	textBytes, calls := 0, 0
	for i, b := range blocks {
		textBytes += len(b.Text)
		if wire.IsToolCall(b) {
			calls++
		}
		if isSigned(b) && textBytes+calls > 0 {
			placed := b.Extra.Get(extraKey).With("text_offset", positive(textBytes)).With("call_offset", positive(calls))
			blocks[i].Extra = b.Extra.With(extraKey, placed)
		}
	}
	m := wire.NewReply(extraKey, blocks)
	m.Extra = m.Extra.With(extraKey, notes)
	return m, err
}

func positive(n int) engine.JSON {
	if n == 0 {
		return ""
	}
	return wire.Number(n)
}

// parseContent also returns what a message is to keep of its content's form.
func parseContent(name string, content engine.JSON) (blocks []engine.Block, notes engine.JSON, err *wire.FieldError) {
	if text, isText := content.Text(); isText {
		return []engine.Block{engine.Text(text)}, `{"` + stringKey + `":true}`, nil
	}
	if !content.IsArray() {
		return nil, "", &wire.FieldError{Param: name, Problem: "must be a string or an array of content blocks"}
	}
	var markers engine.Object
	index := 0
	blocks, err = wire.ParseList(name, content, func(block engine.JSON) (engine.Block, *wire.FieldError) {
		if marker := block.Get("cache_control"); marker != "" {
			markers.Add(strconv.Itoa(index), marker)
			block = block.Without("cache_control")
		}
		index++
		return parseBlock(block)
	})
	return blocks, cmp.Or(engine.ObjectOf(markersKey, markers.JSON()), "{}"), err
}

func parseBlock(block engine.JSON) (b engine.Block, _ *wire.FieldError) {
	rest := func(typed ...string) engine.JSON {
		return engine.ObjectOf(extraKey, block.Without(append(typed, "type")...))
	}
	kind := wire.TextOf(block.Get("type"))
	switch kind {
	case "":
		return b, &wire.FieldError{Param: "type", Problem: "must be a string, such as text or tool_use"}
	case "text":
		text, isText := block.Get("text").Text()
		if !isText {
			return b, &wire.FieldError{Param: "text", Problem: "must be a string"}
		}
		return engine.Block{Type: engine.BlockText, Text: text, Extra: rest("text")}, nil
	case "thinking", "redacted_thinking":
		return parseThinking(block), nil
	case "tool_use":
		b = engine.Block{Type: engine.BlockToolCall, ID: wire.TextOf(block.Get("id")), Name: wire.TextOf(block.Get("name")), Arguments: block.Get("input")}
		b.Extra = rest("id", "name", "input")
		if b.ID == "" {
			return b, &wire.FieldError{Param: "id", Problem: "must be a string that is not empty"}
		}
		if !b.Arguments.IsObject() {
			return b, &wire.FieldError{Param: "input", Problem: "must be an object"}
		}
		return b, nil
	case "image":
		if image, plain := parseImage(block.Get("source")); plain {
			image.Extra = rest("source")
			return image, nil
		}
	}
	return wire.Opaque(extraKey, kind, block), nil
}

func parseThinking(block engine.JSON) engine.Block {
	b := engine.Block{
		Type: engine.BlockThinking, Thinking: wire.TextOf(block.Get("thinking")),
		ThinkingSignature: wire.TextOf(cmp.Or(block.Get("signature"), block.Get("data"))),
	}
	if b.ThinkingSignature == ownSignature {
		b.ThinkingSignature = wire.PlainReasoning
		return b
	}
	b.Extra = engine.ObjectOf("redacted", wire.Flag(block.Get("type") == `"redacted_thinking"`),
		extraKey, cmp.Or(block.Without("type", "thinking", "signature", "data"), "{}"))
	return b
}

// isSigned is true of Anthropic's own thinking.
func isSigned(b engine.Block) bool {
	return b.Type == engine.BlockThinking && b.Extra.Get(extraKey) != ""
}

// parseImage reports whether the neutral form holds all of a source.
func parseImage(source engine.JSON) (b engine.Block, plain bool) {
	var kind, mediaType, data, url engine.JSON
	rest, _ := wire.Take(source, map[string]*engine.JSON{"type": &kind, "media_type": &mediaType, "data": &data, "url": &url})
	b = engine.Block{Type: engine.BlockImage, MIMEType: wire.TextOf(mediaType), Data: wire.TextOf(data), URL: wire.TextOf(url)}
	inline := kind == `"base64"` && b.Data != "" && slices.Contains(imageTypes, b.MIMEType)
	return b, rest == "" && (inline || kind == `"url"` && isWebURL(b.URL))
}
