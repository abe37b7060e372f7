// Package responses translates between OpenAI's Responses API and the neutral forms.
package responses

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/internal/wire/chat"
)

// Renderer writes for OpenAI's Responses API.
var Renderer = wire.Renderer{Name: "responses/1", Speaks: API, Native: renderNative, Body: render, Takes: takes, Shows: shows, KeepsThreads: true}

func init() {
	wire.RegisterAPI(API)
	wire.Register(Renderer)
}

// sharedFields are the fields that mean the same in both of OpenAI's APIs. This one
// refuses a field that it does not know, so any that is not here or translated is dropped.
var sharedFields = []string{
	"model", "stream", "temperature", "top_p", "parallel_tool_calls", "user", "safety_identifier",
	"metadata", "service_tier", "prompt_cache_key", "prompt_cache_retention",
}

var translatedFields = []string{
	"max_tokens", "max_completion_tokens", "reasoning", "reasoning_effort", "verbosity", "response_format", "tool_choice", "store",
}

func takes(field string) bool {
	return slices.Contains(sharedFields, field) || slices.Contains(translatedFields, field)
}

func shows(role engine.Role, b engine.Block) bool {
	return role == engine.RoleUser && (b.Type == engine.BlockImage || b.Type == chat.FileBlock)
}

// render takes a prompt in the common form. It always has the instructions and the tools, since no thread keeps those.
func render(p wire.Prompt) []byte {
	body := copyMembers("", p.Fields, sharedFields...).
		With("max_output_tokens", outputCap(p)).
		With("reasoning", reasoningField(p.Fields)).
		With("text", textField(p.Fields)).
		With("tool_choice", toolChoice(p.Fields.Get("tool_choice"))).
		With("tools", convertEach(p.Tools, toolOf)).
		With("instructions", instructions(p)).
		With("store", engine.JSON(strconv.FormatBool(p.Thread.Keep)))
	if p.Thread.Previous != "" {
		body = body.With("previous_response_id", engine.JSONString(p.Thread.Previous))
	}
	return []byte(body.With("input", input(p.Messages[:p.Thread.Held], p.Messages[p.Thread.Held:])))
}

func outputCap(p wire.Prompt) engine.JSON {
	const least = 16 // the API refuses less
	asked := max(wire.Count(p.Fields.Get("max_completion_tokens")), wire.Count(p.Fields.Get("max_tokens")))
	if limit := cmp.Or(p.MaxOutput, asked); limit > 0 {
		return wire.Number(max(least, limit))
	}
	return ""
}

// reasoningField also takes the API's own field, which is how to ask for summaries.
func reasoningField(fields engine.JSON) engine.JSON {
	reasoning := copyMembers("", fields.Get("reasoning"), "effort", "summary")
	if effort := fields.Get("reasoning_effort"); effort != "" && effort != "null" {
		return reasoning.With("effort", effort)
	}
	return reasoning
}

func textField(fields engine.JSON) engine.JSON {
	return copyMembers("", fields, "verbosity").With("format", unnest(fields.Get("response_format")))
}

func toolChoice(choice engine.JSON) engine.JSON {
	if _, isText := choice.Text(); isText {
		return choice
	}
	choice = unnest(choice)
	return choice.With("tools", convertEach(choice.Get("tools"), unnest))
}

// toolOf always states "strict", whose default is not the same in the two APIs.
func toolOf(tool engine.JSON) engine.JSON {
	switch tool.Get("type") {
	case `"function"`:
		const defaults = `{"type":"function","strict":false,"parameters":{"type":"object","properties":{}}}`
		return copyMembers(defaults, tool.Get("function"), "name", "description", "parameters", "strict")
	case `"custom"`:
		tool = unnest(tool)
		return tool.With("format", unnest(tool.Get("format")))
	}
	return tool
}

func instructions(p wire.Prompt) engine.JSON {
	texts := append([]string{p.Addition}, chat.API.SystemTexts(p.System)...)
	texts = slices.DeleteFunc(texts, func(text string) bool { return text == "" })
	if len(texts) == 0 {
		return ""
	}
	return engine.JSONString(strings.Join(texts, "\n\n"))
}

// unnest turns the chat API's {"type":"x","x":{...}} into {"type":"x",...}.
func unnest(object engine.JSON) engine.JSON {
	kind, _ := object.Get("type").Text()
	flat := copyMembers("", object, "type")
	for name, value := range object.Get(kind).Members() {
		flat = flat.With(name, value)
	}
	return flat
}

// copyMembers returns to with each of the named members that from has and is not null.
func copyMembers(to, from engine.JSON, names ...string) engine.JSON {
	for _, name := range names {
		if value := from.Get(name); value != "" && value != "null" {
			to = to.With(name, value)
		}
	}
	return to
}

// convertEach converts each element, and leaves out those that become absent.
func convertEach(list engine.JSON, convert func(engine.JSON) engine.JSON) engine.JSON {
	var converted []engine.JSON
	for element := range list.Elements() {
		if result := convert(element); result != "" {
			converted = append(converted, result)
		}
	}
	return wire.ArrayOrAbsent(converted)
}

// inputItems builds the input of a request from chat messages.
type inputItems struct {
	list []engine.JSON
	// custom holds the ids of the calls to custom tools, whose results have a type of their own.
	custom map[engine.JSON]bool
}

// input returns the items for messages, which follow those that the thread holds.
// A result that answers the thread's last reply keeps its id, which the provider chose.
func input(held, messages []*engine.Entry) engine.JSON {
	items := inputItems{custom: map[engine.JSON]bool{}}
	if len(held) > 0 {
		items.addReply(chat.FormatMessage(held[len(held)-1].Message))
		items.list = nil
	}
	entries := make([]engine.Entry, len(messages))
	for i, e := range messages {
		entries[i] = *e
	}
	for _, m := range chat.FormatHistory(entries) {
		switch m.Get("role") {
		case `"assistant"`:
			items.addReply(m)
		case `"tool"`:
			items.addResult(m)
		case `"system"`, `"developer"`:
			items.add(copyMembers(`{"type":"message"}`, m, "role"), "content", contentOf(m.Get("content")))
		default:
			items.add(`{"type":"message","role":"user"}`, "content", contentOf(m.Get("content")))
		}
	}
	return wire.Array(items.list)
}

// add takes an item's long member apart, so that it is copied once.
func (items *inputItems) add(item engine.JSON, name string, value engine.JSON) {
	items.list = append(items.list, item.With(name, value))
}

// addReply leaves reasoning out: the API takes only its own, and only from a thread.
func (items *inputItems) addReply(m engine.JSON) {
	text := cmp.Or(textOf(m.Get("content")), textOf(m.Get("refusal")))
	if text != "" || m.Get("tool_calls") == "" {
		items.add(`{"type":"message","role":"assistant"}`, "content", engine.JSONString(text))
	}
	for call := range m.Get("tool_calls").Elements() {
		id, tool := call.Get("id"), unnest(call)
		kind, name, value := "function_call", "arguments", tool.Get("arguments")
		items.custom[id] = tool.Get("type") == `"custom"`
		if items.custom[id] {
			kind, name, value = "custom_tool_call", "input", cmp.Or(tool.Get("input"), `""`)
		}
		items.add(copyMembers(itemFor(kind, id), tool, "name"), name, value)
	}
}

func (items *inputItems) addResult(m engine.JSON) {
	id, kind := m.Get("tool_call_id"), "function_call_output"
	if items.custom[id] {
		kind = "custom_tool_call_output"
	}
	items.add(itemFor(kind, id), "output", engine.JSONString(textOf(m.Get("content"))))
}

func itemFor(kind string, id engine.JSON) engine.JSON {
	return engine.ObjectOf("type", engine.JSONString(kind), "call_id", id)
}

// textOf returns the text of a message that can hold nothing else.
func textOf(content engine.JSON) string {
	if text, ok := content.Text(); ok {
		return text
	}
	var texts []string
	for part := range content.Elements() {
		if text, ok := cmp.Or(part.Get("text"), part.Get("refusal")).Text(); ok {
			texts = append(texts, text)
		}
	}
	return strings.Join(texts, "\n")
}

func contentOf(content engine.JSON) engine.JSON {
	return cmp.Or(convertEach(content, partOf), content)
}

func partOf(part engine.JSON) engine.JSON {
	switch part.Get("type") {
	case `"text"`:
		return copyMembers(`{"type":"input_text"}`, part, "text")
	case `"image_url"`:
		image := part.Get("image_url")
		return copyMembers(`{"type":"input_image","detail":"auto"}`, image, "detail").With("image_url", image.Get("url"))
	case `"file"`:
		return copyMembers(`{"type":"input_file"}`, part.Get("file"), "file_id", "filename", "file_data")
	}
	return `{"type":"input_text","text":"[An attachment cannot be shown to this model.]"}`
}
