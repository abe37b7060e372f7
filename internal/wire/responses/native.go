package responses

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/internal/wire/chat"
)

// maxCallIDLength is the API's limit.
const maxCallIDLength = 64

// renderNative keeps no thread of the gateway's: its client's reasoning is in its own items.
func renderNative(p wire.Prompt) []byte {
	var declared, first []engine.JSON
	for t := range p.Tools.Elements() {
		if t.Get("type") == `"`+additionalTools+`"` {
			first = append(first, t)
		} else {
			declared = append(declared, t)
		}
	}
	w := itemWriter{items: slices.AppendSeq(first, p.System.Get("input").Elements()), tools: toolTable(p.Tools)}
	// An addition comes last, so the client's system prompt is still read from the cache when it changes.
	if p.Addition != "" {
		w.addMessage(engine.NewMessage(wire.RoleSystem, p.Addition))
	}
	type setup struct {
		tools      engine.JSON
		editedFrom int
	}
	list := &itemList{itemWriter: itemWriter{tools: w.tools}, calls: wire.NewCallIDs(maxCallIDLength), editedFrom: p.EditedFrom}
	list, settled := wire.ListMessages(p, setup{p.Tools, p.EditedFrom}, list)
	hasInput := len(w.items)+len(settled)+len(list.items) > 0

	fields := p.Fields
	if p.MaxOutput > 0 {
		fields = fields.With("max_output_tokens", outputCap(p))
	}
	var body engine.Object
	if hasInput {
		fields = fields.Without("input")
	}
	if len(declared) > 0 { // the client's empty list is among the fields, and these are an engine's
		fields = fields.Without("tools")
	}
	body.AddAll(fields)
	body.Add("tools", wire.ArrayOrAbsent(declared))
	body.Add("instructions", p.System.Get("instructions"))
	if len(w.items)+len(list.items) == 1 && isBareText(p.Messages) {
		body.AddText("input", p.Messages[0].Text())
	} else if hasInput {
		return p.EndWithArray(body, "input", w.Settle(nil), settled, list.Settle(nil))
	}
	return body.Close()
}

// isBareText reports whether messages are an input that came as a string.
func isBareText(messages []*engine.Entry) bool {
	return len(messages) == 1 && len(messages[0].Content) == 1 && messages[0].Content[0].Extra.Get(extraKey).Get(bareKey) != ""
}

// itemList implements [wire.List].
type itemList struct {
	itemWriter
	calls *wire.CallIDs
	// added counts the messages so far, and editedFrom is as in [wire.Prompt].
	added, editedFrom int
}

func (l *itemList) Add(e *engine.Entry) {
	l.added++
	l.edited = l.edited || l.added == l.editedFrom
	l.addMessage(l.calls.Rename(e.Message))
}

func (l *itemList) Clone() *itemList {
	clone := *l
	clone.calls, clone.items, clone.custom = l.calls.Clone(), slices.Clone(l.items), maps.Clone(l.custom)
	return &clone
}

// outputOf returns a reply's items for its client. Unique is for those of another API's model.
func outputOf(m engine.Message, tools func(string) tool, unique string) []engine.JSON {
	w := itemWriter{tools: tools, edited: true}
	if m.Extra.Get(extraKey) == "" {
		w.ids, m = &ownIDs{unique: unique}, wire.Joined(m)
	}
	w.addMessage(m)
	return w.items
}

// itemWriter undoes the parsing of items, and makes items of what other APIs have brought.
type itemWriter struct {
	items []engine.JSON
	tools func(flatName string) tool
	// ids is nil for a prompt, which has no ids but its provider's.
	ids *ownIDs
	// edited says that the provider may not have an item as the prompt does, so no reference will do.
	edited bool
	// plain says that another API's messages are written in the form that every server takes.
	plain bool
	// custom holds the ids of the calls to custom tools, whose outputs have a type of their own.
	custom map[string]bool

	// open is the rest of the message item that parts belong to.
	open     engine.JSON
	parts    []engine.JSON
	asString bool
	// whole says that the message has all that its provider gave, so its items may have their ids.
	whole bool
}

// Settle is as in [wire.List].
func (w *itemWriter) Settle(dst []byte) []byte {
	for _, item := range w.items {
		dst = append(append(dst, item...), ',')
	}
	w.items = nil
	return dst
}

func (w *itemWriter) add(item engine.JSON) {
	switch {
	case item.Get(referenceKey) != "" && !w.edited:
		item = engine.ObjectOf("type", `"`+itemReference+`"`, "id", item.Get("id"))
	case !w.whole:
		item = item.Without(referenceKey, "id")
	case item.Get(referenceKey) != "":
		item = item.Without(referenceKey)
	}
	w.items = append(w.items, item)
}

func (w *itemWriter) addMessage(m engine.Message) {
	w.whole = m.Role != engine.RoleAssistant || m.Extra.Get(extraKey) != "" || w.ids != nil
	if w.plain && m.Extra.Get(extraKey) == "" {
		m = plainForm(m)
	}
	switch m.Role {
	case engine.RoleCompactionSummary:
		m = engine.NewMessage(engine.RoleUser, wire.FramedSummary(m.Summary))
	case engine.RoleToolResult:
		w.addOutput(m)
		return
	}
	for _, b := range m.Content {
		kept := b.Extra.Get(extraKey)
		item, part := kept.Get(itemKey), w.partOf(m.Role, b)
		if item != "" || part == "" {
			w.closeMessage()
		}
		switch {
		case part != "":
			if len(w.parts) == 0 {
				w.open, w.asString = cmp.Or(item, w.newMessage(m.Role)), kept.Get(stringKey) != "" || kept == "" && w.plain
			}
			w.parts = append(w.parts, part)
		case wire.IsToolCall(b):
			w.add(w.callOf(b, item))
		case item != "" && (w.whole || b.Type != engine.BlockThinking):
			w.add(item)
		case b.Thinking != "" && w.ids != nil:
			w.add(reasoningItem(w.ids.next("rs"), b.Thinking))
		}
	}
	w.closeMessage()
}

// plainForm gives a reply or a result one text where it can, and a call arguments that are valid.
func plainForm(m engine.Message) engine.Message {
	needsPart := func(b engine.Block) bool { return b.Type != engine.BlockText || hasBreakpoint(b.Extra) }
	if m.Role == engine.RoleToolResult && !slices.ContainsFunc(m.Content, needsPart) {
		m.Content = []engine.Block{engine.Text(m.Text())}
	}
	m = wire.Joined(m)
	m.Content = slices.Clone(m.Content)
	for i, b := range m.Content {
		if wire.IsToolCall(b) {
			m.Content[i].Extra = b.Extra.Without(chat.API.Name())
		}
	}
	return m
}

func (w *itemWriter) newMessage(role engine.Role) engine.JSON {
	switch {
	case w.ids != nil:
		return messageItem(w.ids.next("msg"))
	case role == wire.RoleSystem:
		role = "developer"
	}
	return engine.ObjectOf("type", `"message"`, "role", engine.JSONString(string(role)))
}

func (w *itemWriter) closeMessage() {
	if len(w.parts) > 0 {
		w.add(w.open.With("content", contentAs(w.parts, w.asString)))
		w.parts = nil
	}
}

func contentAs(parts []engine.JSON, asString bool) engine.JSON {
	if asString && len(parts) == 1 && parts[0].Get("text") != "" && parts[0].Get(cacheBreakpoint) == "" {
		return parts[0].Get("text")
	}
	return wire.Array(parts)
}

// partOf is absent for a block that is no part of a message.
func (w *itemWriter) partOf(role engine.Role, b engine.Block) engine.JSON {
	part := unmarkedPart(role, b)
	if part == "" || role == engine.RoleAssistant {
		return part
	}
	return copyMembers(part, b.Extra.Get(chat.API.Name()), cacheBreakpoint)
}

func unmarkedPart(role engine.Role, b engine.Block) engine.JSON {
	kept := b.Extra.Get(extraKey)
	part := kept.Get(partKey)
	switch {
	case kept.Get(absentKey) != "", b.Type == engine.BlockText && b.Text == "" && kept == "" && role == engine.RoleAssistant:
		return ""
	case b.Type == engine.BlockText:
		text := b.Text
		if kept.Get(gapKey) != "" {
			text = strings.TrimPrefix(text, gap)
		}
		if part == "" && role == engine.RoleAssistant {
			part = emptyPart(wire.IsRefusal(b))
		}
		part = cmp.Or(part, `{"type":"input_text"}`)
		return part.With(textMember(wire.TextOf(part.Get("type"))), engine.JSONString(text))
	case b.Type == engine.BlockImage:
		plain := copyMembers(`{"type":"input_image","detail":"auto"}`, b.Extra.Get(chat.API.Name()).Get("image_url"), "detail")
		return cmp.Or(part, plain).With("image_url", engine.JSONString(chat.ImageURL(b)))
	case kept == "" && role != engine.RoleAssistant:
		return partOf(b.Extra.Get(chat.API.Name()))
	}
	return part
}

func (w *itemWriter) callOf(b engine.Block, item engine.JSON) engine.JSON {
	if item == "" {
		item = w.tools(cmp.Or(b.Name, "unnamed_tool")).callItem(w.ids)
	}
	if w.custom == nil {
		w.custom = map[string]bool{}
	}
	w.custom[b.ID] = item.Get("type") == `"custom_tool_call"`
	return withArguments(item.With("call_id", engine.JSONString(b.ID)), chat.CallDelta(b).Text)
}

// withArguments completes a call. One of another kind than these has its own already.
func withArguments(call engine.JSON, arguments string) engine.JSON {
	switch call.Get("type") {
	case `"function_call"`:
		return call.With("arguments", engine.JSONString(arguments))
	case `"custom_tool_call"`:
		// A model that was to wrap its text in an object may not have.
		parsed, _ := engine.ParseJSON([]byte(arguments))
		input, wrapped := parsed.Get("input").Text()
		if !wrapped {
			input = arguments
		}
		return call.With("input", engine.JSONString(input))
	}
	return call
}

func (w *itemWriter) addOutput(m engine.Message) {
	var parts []engine.JSON
	for _, b := range m.Content {
		if whole := b.Extra.Get(extraKey).Get(itemKey); whole != "" {
			w.add(whole.With("call_id", engine.JSONString(m.ToolCallID)))
			return
		}
		parts = append(parts, w.partOf(m.Role, b))
	}
	kept, kind := m.Extra.Get(extraKey), engine.JSON(`"function_call_output"`)
	if w.custom[m.ToolCallID] {
		kind = `"custom_tool_call_output"`
	}
	output := contentAs(parts, kept == "" || kept.Get(stringKey) != "")
	w.add(cmp.Or(kept.Get(itemKey), engine.ObjectOf("type", kind)).With("call_id", engine.JSONString(m.ToolCallID)).With("output", output))
}
