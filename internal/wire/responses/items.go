package responses

import (
	"cmp"
	"slices"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/internal/wire/chat"
)

// A parsed block has the member "responses" in its Extra, with any of these in it.
const (
	// itemKey holds the rest of the item that the block begins, and partKey that of its part of a message.
	itemKey, partKey = "item", "part"
	// stringKey says that the item's content was a string, and bareKey that the whole input was.
	stringKey, bareKey = "string", "bare"
	// absentKey marks the text that stands for a request with no message.
	absentKey = "absent"
	// gapKey says that the text begins with a blank line of the gateway's. It keeps the messages of
	// one reply apart, in an API that has one text for them all.
	gapKey = "gap"
	// referenceKey marks an item that its client sent only the id of.
	referenceKey = "turnpipeReference"
)

const gap = "\n\n"

// An encrypted part holds the provider's ciphertext, which is a Fernet token, or else another model's plain words.
const encryptedPart, cipherPrefix = "encrypted_content", "gAAAA"

// keep returns an Extra with those names and values.
func keep(members ...engine.JSON) engine.JSON {
	return engine.ObjectOf(extraKey, engine.ObjectOf(members...))
}

func note(b *engine.Block, name string, value engine.JSON) {
	b.Extra = b.Extra.With(extraKey, b.Extra.Get(extraKey).With(name, value))
}

func opaqueItem(item engine.JSON, h header) engine.Block {
	return wire.Opaque(extraKey, h.kind, engine.ObjectOf(itemKey, item))
}

// parseInput reads an item that is not the model's.
func parseInput(role engine.Role, item engine.JSON, h header) (m engine.Message, err *wire.FieldError) {
	if h.kind == compaction {
		return parseCompaction(item, h), nil
	}
	m = engine.Message{Role: role, Content: []engine.Block{opaqueItem(item, h)}}
	if role != engine.RoleToolResult {
		if h.role != "" && role == engine.RoleUser && h.role != "user" {
			return m, &wire.FieldError{Param: "role", Problem: "must be one of system, developer, user and assistant"}
		}
		if h.kind == "message" || !wire.IsBlank(h.content) {
			m.Content, err = parseMessage(item, h)
		}
		return m, err
	}
	if m.ToolCallID = h.callID; m.ToolCallID == "" {
		return m, &wire.FieldError{Param: "call_id", Problem: "must be the id of the call that this item answers"}
	}
	var output, callID engine.JSON
	rest, _ := wire.Take(item, map[string]*engine.JSON{"output": &output, "call_id": &callID})
	if _, isText := output.Text(); isText || h.kind == "function_call_output" || h.kind == "custom_tool_call_output" {
		m.Content, err = parseContent("output", output)
		m.Extra = keep(itemKey, rest, stringKey, wire.Flag(isText))
	}
	return m, err
}

// parseMessage returns the blocks of an item with content. The first has the rest of the item.
func parseMessage(item engine.JSON, h header) ([]engine.Block, *wire.FieldError) {
	blocks, err := parseContent("content", h.content)
	if err != nil || len(blocks) == 0 {
		return []engine.Block{opaqueItem(item, h)}, err
	}
	note(&blocks[0], itemKey, item.Without("content"))
	if !h.content.IsArray() {
		note(&blocks[0], stringKey, "true")
	}
	return blocks, nil
}

func parseContent(name string, content engine.JSON) ([]engine.Block, *wire.FieldError) {
	if text, isText := content.Text(); isText {
		return []engine.Block{engine.Text(text)}, nil
	}
	if !content.IsArray() {
		return nil, &wire.FieldError{Param: name, Problem: "must be a string or an array of content parts"}
	}
	return wire.ParseList(name, content, parsePart)
}

func parsePart(part engine.JSON) (b engine.Block, _ *wire.FieldError) {
	kind := wire.TextOf(part.Get("type"))
	text, isText := part.Get(textMember(kind)).Text()
	switch url := wire.TextOf(part.Get("image_url")); {
	case kind == "":
		return b, &wire.FieldError{Param: "type", Problem: "must be a string, such as input_text or input_image"}
	case kind == "input_image" && url != "":
		b = chat.Image(url)
		b.Extra = keep(partKey, part.Without("image_url"))
		if detail := part.Get("detail"); detail == `"low"` || detail == `"high"` {
			b = chat.WithDetail(b, detail)
		}
		return b, nil
	case kind == encryptedPart && isText && !strings.HasPrefix(text, cipherPrefix):
	case kind != "input_text" && kind != "output_text" && kind != "refusal":
		return wire.Opaque(extraKey, kind, engine.ObjectOf(partKey, part)), nil
	case !isText && (kind == "input_text" || part.Get(textMember(kind)) != ""):
		return b, &wire.FieldError{Param: textMember(kind), Problem: "must be a string"}
	}
	b = engine.Block{Type: engine.BlockText, Text: text, Extra: keep(partKey, part.Without(textMember(kind)))}
	if kind == "refusal" {
		b = wire.AsRefusal(b)
	}
	return b, nil
}

func textMember(partType string) string {
	if partType == "refusal" || partType == encryptedPart {
		return partType
	}
	return "text"
}

// parseReply makes one message of a run of the model's items. With an error it returns the place of the bad one.
func parseReply(items []engine.JSON) (_ engine.Message, at int, _ *wire.FieldError) {
	return parseItems(items, isOwnID)
}

// parseItems is [parseReply], given the test for the ids that the message is not to keep.
func parseItems(items []engine.JSON, isMadeUp func(id string) bool) (_ engine.Message, at int, _ *wire.FieldError) {
	var blocks []engine.Block
	answered, said := map[string]bool{}, map[wire.DeltaKind]bool{}
	headers := make([]header, len(items))
	for i, item := range items {
		headers[i] = headerOf(item)
		answered[headers[i].callID] = headers[i].isOutput()
	}
	for i, item := range items {
		parsed, err := parseOutput(item, headers[i], answered[headers[i].callID], isMadeUp(wire.TextOf(headers[i].id)))
		if err != nil {
			return engine.Message{}, i, err
		}
		begun := map[wire.DeltaKind]bool{}
		for _, b := range parsed {
			kind, words := wire.Words(&b)
			if *words != "" && said[kind] && !begun[kind] {
				*words = gap + *words
				note(&b, gapKey, "true")
			}
			if *words != "" {
				said[kind], begun[kind] = true, true
			}
			blocks = append(blocks, b)
		}
	}
	m := wire.NewReply(extraKey, blocks)
	m.Extra = m.Extra.With(extraKey, "{}") // which no excerpt has
	return m, 0, nil
}

// parseOutput reads one of the model's items. Answered says that the provider has run it, if it is a call.
func parseOutput(item engine.JSON, h header, answered, madeUp bool) ([]engine.Block, *wire.FieldError) {
	if madeUp && h.kind != itemReference {
		item = item.Without("id")
	}
	b := opaqueItem(item, h)
	switch {
	case h.kind == "message":
		return parseMessage(item, h)
	case h.kind == "reasoning":
		b = engine.Block{Type: engine.BlockThinking, Thinking: reasoningText(item)}
		if b.Thinking != "" {
			b.ThinkingSignature = wire.PlainReasoning
		}
		if !madeUp {
			b.Extra = keep(itemKey, item)
		}
	case h.kind == "function_call" && h.callID == "":
		return nil, &wire.FieldError{Param: "call_id", Problem: "must be a string that is not empty"}
	case h.isCall() && !answered:
		b = parseCall(item, h)
	}
	return []engine.Block{b}, nil
}

func reasoningText(item engine.JSON) string {
	var texts []string
	for part := range item.Get("summary").Elements() {
		texts = append(texts, wire.TextOf(part.Get("text")))
	}
	var whole strings.Builder
	for part := range item.Get("content").Elements() {
		whole.WriteString(wire.TextOf(part.Get("text")))
	}
	return strings.Join(slices.DeleteFunc(append(texts, whole.String()), func(text string) bool { return text == "" }), gap)
}

// parseCall gives a call the name and the arguments that it has for a backend of another API.
func parseCall(item engine.JSON, h header) engine.Block {
	t := tool{namespace: wire.TextOf(item.Get("namespace")), name: wire.TextOf(item.Get("name"))}
	b := engine.Block{Type: engine.BlockToolCall, ID: h.callID, Name: t.flatName()}
	switch h.kind {
	case "function_call":
		b = chat.Call(h.callID, t.flatName(), wire.TextOf(item.Get("arguments")))
		item = item.Without("call_id", "arguments")
	case "custom_tool_call":
		b.Arguments = engine.ObjectOf("input", engine.JSONString(wire.TextOf(item.Get("input"))))
		item = item.Without("call_id", "input")
	default:
		b.Name, b.Arguments = strings.TrimSuffix(h.kind, "_call"), cmp.Or(item.Without("type", "id", "call_id", "status", referenceKey), "{}")
	}
	note(&b, itemKey, item)
	return b
}

// callDelta is for [wire.Outlet.Finish].
func callDelta(b engine.Block) wire.Delta {
	d := chat.CallDelta(b)
	d.Custom = b.Extra.Get(extraKey).Get(itemKey).Get("type") == `"custom_tool_call"`
	return d
}
