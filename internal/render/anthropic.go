package render

import (
	"cmp"
	"slices"
	"strings"
	"unicode"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/internal/wire/chat"
)

// Anthropic writes requests for Anthropic's Messages API.
var Anthropic = wire.Renderer{Name: "anthropic/1", Reads: chat.API, Body: anthropicBody, NeedsOutputCap: true}

// These stand in for a user's message where the API demands one.
const (
	anthropicOpening = "[The conversation begins.]"
	anthropicClosing = "[Continue.]"
	anthropicBlank   = "[This message is empty.]"
)

// anthropicBlock is a content block or a tool, apart from its cache marker.
type anthropicBlock struct{ json, marker engine.JSON }

type anthropicMessage struct {
	role   engine.Role
	blocks []anthropicBlock
}

// anthropicPrompt is a request's content, in the order in which Anthropic caches it.
type anthropicPrompt struct {
	tools, system []anthropicBlock
	messages      []anthropicMessage
	prefix        anthropicPrefix
	ids           anthropicIDs
	// edited says that the client did not write all that has been added so far.
	edited bool
	// turn is the index of the last user message that holds no tool result.
	turn int
	// unthought says that the tool loop after it lacks the thinking that a budget calls for.
	unthought bool
}

func anthropicBody(p wire.Prompt) []byte {
	a := anthropicPrompt{
		tools: anthropicTools(p), system: anthropicSystem(p),
		prefix: newAnthropicPrefix(), ids: anthropicIDs{used: map[string]int{}}, edited: p.Addition != "",
	}
	a.prefix.add("tools", a.tools...)
	a.prefix.add("system", a.system...)
	for i, e := range p.Messages {
		if p.Prefill && i == len(p.Messages)-1 { // the API refuses one that ends in white space
			a.add(engine.RoleAssistant, anthropicText(strings.TrimRightFunc(e.Text(), unicode.IsSpace))...)
		} else {
			a.addMessage(e.Message)
		}
	}
	if len(a.messages) == 0 || a.messages[len(a.messages)-1].role == engine.RoleAssistant && !p.Prefill {
		a.add(engine.RoleUser, anthropicText(anthropicClosing)...)
	}
	a.placeMarkers(p.Fields.Get("cache_control"))

	messages := make([]engine.JSON, len(a.messages))
	for i, m := range a.messages {
		messages[i] = chatObject("role", engine.JSONString(string(m.role)), "content", anthropicArray(m.blocks))
	}
	return []byte(chatObject(append(a.fields(p),
		"tools", anthropicArray(a.tools), "system", anthropicArray(a.system), "messages", chatArray(messages))...))
}

func (a *anthropicPrompt) addMessage(m engine.Message) {
	switch m.Role {
	case engine.RoleAssistant:
		if len(a.messages) == 0 {
			a.add(engine.RoleUser, anthropicText(anthropicOpening)...)
		}
		a.add(m.Role, a.reply(m)...)
	case engine.RoleToolResult:
		a.add(engine.RoleUser, anthropicResult(a.ids.answer(m.ToolCallID), m))
	case engine.RoleCompactionSummary:
		text, _ := chat.FormatMessage(m).Get("content").Text()
		a.edited = true
		a.add(engine.RoleUser, anthropicText(text)...)
	case wire.RoleSystem:
		a.addMessage(wire.AsUser(m))
	case engine.RoleUser:
		blocks := anthropicContent(m)
		if len(blocks) == 0 {
			blocks = anthropicText(anthropicBlank)
		}
		a.add(m.Role, blocks...)
	}
}

// add joins blocks to the last message if it has that role. A valid history has each
// tool result right after its call, so results come first in their message.
func (a *anthropicPrompt) add(role engine.Role, blocks ...anthropicBlock) {
	if len(blocks) == 0 {
		return
	}
	if len(a.messages) == 0 || a.messages[len(a.messages)-1].role != role {
		if role == engine.RoleUser && blocks[0].kind() != "tool_result" {
			a.turn, a.unthought = len(a.messages), false
		}
		a.messages = append(a.messages, anthropicMessage{role: role})
	}
	last := &a.messages[len(a.messages)-1]
	last.blocks = append(last.blocks, blocks...)
	a.prefix.add(string(role), blocks...)
}

func anthropicSystem(p wire.Prompt) []anthropicBlock {
	blocks := anthropicText(p.Addition)
	for message := range p.System.Elements() {
		m, _ := chat.ParseMessage(message.With("role", `"user"`)) // it was checked with the request
		m.Content = slices.DeleteFunc(m.Content, func(b engine.Block) bool { return b.Type != engine.BlockText })
		blocks = append(blocks, anthropicContent(m)...)
	}
	return blocks
}

// anthropicTools passes on a tool that is no function, for Anthropic to judge. Calls in
// a history need their tools declared, so a request with none gets a bare one for each.
func anthropicTools(p wire.Prompt) (tools []anthropicBlock) {
	for tool := range p.Tools.Elements() {
		function := tool.Get("function")
		block := anthropicBlock{tool.With("cache_control", ""), cmp.Or(anthropicMarker(tool), anthropicMarker(function))}
		if function.IsObject() {
			block.json = anthropicTool(function)
		}
		tools = append(tools, block)
	}
	if len(tools) > 0 {
		return tools
	}
	declared := map[string]bool{}
	for _, e := range p.Messages {
		for _, call := range e.ToolCalls() {
			if name := anthropicName(call.Name); !declared[name] {
				declared[name] = true
				tools = append(tools, anthropicBlock{json: anthropicTool(chatObject("name", engine.JSONString(name)))})
			}
		}
	}
	return tools
}

func anthropicTool(function engine.JSON) engine.JSON {
	schema := function.Get("parameters")
	if !schema.IsObject() {
		schema = ""
	}
	return chatObject(
		"name", cmp.Or(function.Get("name"), `""`), "description", anthropicValue(function.Get("description")),
		"input_schema", schema.With("type", `"object"`))
}

// anthropicName makes the name of a tool that was called into one that the API takes.
func anthropicName(name string) string {
	const maxLength = 64
	name = strings.Map(func(r rune) rune {
		if r == '-' || '0' <= r && r <= '9' || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' {
			return r
		}
		return '_'
	}, name)
	return cmp.Or(name[:min(len(name), maxLength)], "unnamed_tool")
}

func (b anthropicBlock) kind() string {
	for name, value := range b.json.Members() {
		if name == "type" {
			kind, _ := value.Text()
			return kind
		}
	}
	return ""
}

func anthropicArray(blocks []anthropicBlock) engine.JSON {
	elements := make([]engine.JSON, len(blocks))
	for i, b := range blocks {
		if elements[i] = b.json; b.marker != "" {
			elements[i] = b.json.With("cache_control", b.marker)
		}
	}
	return chatArray(elements)
}

// anthropicValue treats null as absent.
func anthropicValue(j engine.JSON) engine.JSON {
	if j == "null" {
		return ""
	}
	return j
}
