package anthropic

import (
	"cmp"
	"slices"
	"strings"
	"unicode"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/internal/wire/chat"
)

// Renderer writes requests for Anthropic's Messages API.
var Renderer = wire.Renderer{
	Name: "anthropic/2", Speaks: API, Native: renderNative, Prepare: withoutEffort, Review: noteUnmet, Takes: takes, Shows: shows, NeedsOutputCap: true,
	Body: func(p wire.Prompt) []byte { return render(p, true) },
}

// firstRenderer is for the prompts of older logs, whose replies have only what chat has a place for.
var firstRenderer = wire.Renderer{
	Name: "anthropic/1", Speaks: API, Takes: takes, Shows: shows, NeedsOutputCap: true,
	Body: func(p wire.Prompt) []byte { return render(p, false) },
}

func init() {
	wire.RegisterAPI(API)
	wire.Register(Renderer, firstRenderer)
}

// These stand in for a user's message where the API demands one.
const (
	openingText = "[The conversation begins.]"
	closingText = "[Continue.]"
	blankText   = "[This message is empty.]"
)

// block is a content block or a tool, apart from its cache marker.
type block struct {
	json, marker engine.JSON
	// content is that of a tool's result, where it can have markers of its own.
	content []block
}

// bare returns the block without its marker.
func (b block) bare() engine.JSON {
	if len(b.content) == 0 {
		return b.json
	}
	return b.json.With("content", blockArray(b.content))
}

type message struct {
	role   engine.Role
	blocks []block
	// rest and asString keep the form of a client's own message.
	rest     engine.JSON
	asString bool
}

// prompt is a request's content, in the order in which Anthropic caches it.
type prompt struct {
	tools, system []block
	messages      []message
	prefix        prefixHash
	ids           *wire.CallIDs
	// edited says that the client did not write all that has been added so far.
	edited bool
	// turn is the index of the last user message that holds no tool result.
	turn int
	// lacksThinking says that the tool loop after it lacks the thinking that a budget calls for.
	lacksThinking bool
	// wholeReplies says that this API's replies go back with all their blocks.
	wholeReplies bool
	// serverCalls holds the ids of the calls so far to tools that Anthropic runs.
	serverCalls map[engine.JSON]bool
}

// render takes a prompt in the common form.
func render(p wire.Prompt, wholeReplies bool) []byte {
	a := prompt{
		tools: toolsOf(p), system: systemOf(p), wholeReplies: wholeReplies,
		prefix: newPrefixHash(), ids: wire.NewCallIDs(maxNameLength), edited: p.Addition != "", serverCalls: map[engine.JSON]bool{},
	}
	a.prefix.add("tools", a.tools...)
	a.prefix.add("system", a.system...)
	for i, e := range p.Messages {
		if p.Prefill && i == len(p.Messages)-1 { // the API refuses one that ends in white space
			a.add(engine.RoleAssistant, textBlocks(strings.TrimRightFunc(e.Text(), unicode.IsSpace))...)
		} else {
			a.addMessage(e.Message)
		}
	}
	if len(a.messages) == 0 || a.messages[len(a.messages)-1].role == engine.RoleAssistant && !p.Prefill {
		a.add(engine.RoleUser, textBlocks(closingText)...)
	}
	a.placeMarkers(p.Fields.Get("cache_control"))

	messages := make([]engine.JSON, len(a.messages))
	for i, m := range a.messages {
		messages[i] = engine.ObjectOf("role", engine.JSONString(string(m.role)), "content", blockArray(m.blocks))
	}
	return []byte(engine.ObjectOf(append(a.fields(p),
		"tools", blockArray(a.tools), "system", blockArray(a.system), "messages", wire.ArrayOrAbsent(messages))...))
}

func (a *prompt) addMessage(m engine.Message) {
	switch m.Role {
	case engine.RoleAssistant:
		if len(a.messages) == 0 {
			a.add(engine.RoleUser, textBlocks(openingText)...)
		}
		a.add(m.Role, a.reply(m)...)
	case engine.RoleToolResult:
		a.add(engine.RoleUser, toolResult(a.ids.Rename(m)))
	case engine.RoleCompactionSummary:
		a.edited = true
		a.add(engine.RoleUser, textBlocks(wire.FramedSummary(m.Summary))...)
	case wire.RoleSystem:
		a.addMessage(wire.AsUser(m))
	case engine.RoleUser:
		blocks := contentOf(m)
		if len(blocks) == 0 {
			blocks = textBlocks(blankText)
		}
		a.add(m.Role, blocks...)
	}
}

// add joins blocks to the last message if it has that role. A valid history has each
// tool result right after its call, so results come first in their message.
func (a *prompt) add(role engine.Role, blocks ...block) {
	if len(blocks) == 0 {
		return
	}
	if len(a.messages) == 0 || a.messages[len(a.messages)-1].role != role {
		if role == engine.RoleUser && blocks[0].kind() != "tool_result" {
			a.turn = len(a.messages)
			a.lacksThinking = false
		}
		a.messages = append(a.messages, message{role: role})
	}
	last := &a.messages[len(a.messages)-1]
	last.blocks = append(last.blocks, blocks...)
	a.prefix.add(string(role), blocks...)
}

func systemOf(p wire.Prompt) []block {
	blocks := textBlocks(p.Addition)
	for message := range p.System.Elements() {
		m, _ := chat.ParseMessage(message.With("role", `"user"`)) // it was checked with the request
		m.Content = slices.DeleteFunc(m.Content, func(b engine.Block) bool { return b.Type != engine.BlockText })
		blocks = append(blocks, contentOf(m)...)
	}
	return blocks
}

// toolsOf passes on a tool that is no function, for Anthropic to judge.
func toolsOf(p wire.Prompt) (tools []block) {
	for tool := range p.Tools.Elements() {
		function := tool.Get("function")
		b := block{json: tool.With("cache_control", ""), marker: cmp.Or(markerOf(tool), markerOf(function))}
		if function.IsObject() {
			b.json = toolOf(function)
		}
		tools = append(tools, b)
	}
	if len(tools) > 0 {
		return tools
	}
	return bareTools(p)
}

// bareTools is for a request with no tools, since the calls in a history need theirs declared.
func bareTools(p wire.Prompt) (tools []block) {
	declared := map[engine.JSON]bool{}
	for _, e := range p.Messages {
		for _, call := range e.ToolCalls() {
			if name := calledName(call); !declared[name] {
				declared[name] = true
				tools = append(tools, block{json: toolOf(engine.ObjectOf("name", name))})
			}
		}
	}
	return tools
}

func toolOf(function engine.JSON) engine.JSON {
	schema := function.Get("parameters")
	if !schema.IsObject() {
		schema = ""
	}
	return engine.ObjectOf(
		"name", cmp.Or(function.Get("name"), `""`), "description", unlessNull(function.Get("description")),
		"input_schema", schema.With("type", `"object"`))
}

// maxNameLength bounds a tool's name and a call's id.
const maxNameLength = 64

// calledName makes the name of a tool that was called into one that the API takes.
func calledName(call engine.Block) engine.JSON {
	return engine.JSONString(cmp.Or(wire.PlainName(call.Name, maxNameLength), "unnamed_tool"))
}

func (b block) kind() string {
	for name, value := range b.json.Members() {
		if name == "type" {
			kind, _ := value.Text()
			return kind
		}
	}
	return ""
}

func blockArray(blocks []block) engine.JSON {
	elements := make([]engine.JSON, len(blocks))
	for i, b := range blocks {
		elements[i] = b.bare()
		if b.marker != "" {
			elements[i] = elements[i].With("cache_control", b.marker)
		}
	}
	return wire.ArrayOrAbsent(elements)
}

// unlessNull treats null as absent.
func unlessNull(j engine.JSON) engine.JSON {
	if j == "null" {
		return ""
	}
	return j
}
