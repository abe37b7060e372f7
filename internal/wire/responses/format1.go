package responses

import (
	"cmp"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/internal/wire/chat"
)

// firstRenderer reproduces the prompts of older logs, so nothing in this file may change.
var firstRenderer = wire.Renderer{
	Name: "responses/1", Speaks: API, Takes: takes, Shows: shows, KeepsThreads: true,
	Body: func(p wire.Prompt) []byte {
		return []byte(settings(p).With("input", input(p.Messages[:p.Thread.Held], p.Messages[p.Thread.Held:])))
	},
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

func contentOf(content engine.JSON) engine.JSON {
	return cmp.Or(convertEach(content, partOf), content)
}
