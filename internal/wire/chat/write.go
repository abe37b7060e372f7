package chat

import (
	"cmp"
	"slices"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire"
)

// writer makes chunks of a reply that comes in another API.
type writer struct {
	unique    string
	withUsage bool
	// begun says that a chunk has gone out. The first one has the role.
	begun bool
	// custom holds the ids of the calls to custom tools.
	custom []string
}

func (api) NewWriter(req *wire.Request, unique string) wire.Writer {
	return &writer{unique: unique, withUsage: req.WantsUsage}
}

var deltaFields = map[wire.DeltaKind]engine.JSON{wire.DeltaText: "content", wire.DeltaThinking: wire.PlainReasoning, wire.DeltaRefusal: "refusal"}

func (w *writer) Write(head wire.Head, d wire.Delta) []wire.Event {
	if field, isText := deltaFields[d.Kind]; isText {
		return []wire.Event{w.delta(head, field, engine.JSONString(d.Text))}
	}
	kind, tool := engine.JSON("function"), engine.ObjectOf("name", wire.TextOrAbsent(d.Name), "arguments", engine.JSONString(d.Text))
	if d.Custom {
		w.custom = append(w.custom, d.ID)
		kind, tool = "custom", engine.ObjectOf("name", engine.JSONString(d.Name), "input", engine.JSON(d.Text).Get("input"))
	}
	call := engine.ObjectOf("index", wire.Number(d.Call), kind, tool)
	if d.Kind == wire.DeltaCall {
		call = engine.ObjectOf("index", wire.Number(d.Call), "id", engine.JSONString(d.ID), "type", `"`+kind+`"`, kind, tool)
	}
	return []wire.Event{w.delta(head, "tool_calls", "["+call+"]")}
}

func (w *writer) delta(head wire.Head, field, value engine.JSON) wire.Event {
	var role engine.JSON
	if !w.begun {
		role = `"assistant"`
	}
	w.begun = true
	return w.chunk(head, `[{"index":0,"delta":`+engine.ObjectOf("role", role, field, value)+`,"finish_reason":null}]`, "")
}

func (w *writer) chunk(head wire.Head, choices, usage engine.JSON) wire.Event {
	return wire.Event{Data: wire.OneLine(w.shell(head, `"chat.completion.chunk"`, choices, usage)), IsJSON: true}
}

// shell keeps the provider's id, which is what a thread of the Responses API is known by.
func (w *writer) shell(head wire.Head, object, choices, usage engine.JSON) engine.JSON {
	return engine.ObjectOf("id", engine.JSONString(cmp.Or(head.ID, "chatcmpl-"+w.unique)), "object", object, "created", wire.Number(head.Created.Unix()),
		"model", engine.JSONString(head.Model), "service_tier", wire.TextOrAbsent(head.ServiceTier), "choices", choices, "usage", usage)
}

func (w *writer) End(reply *wire.Reply) (held []wire.Event) {
	reply.Message = w.asChat(reply.Message)
	if !w.begun {
		held = append(held, w.delta(reply.Head, "content", `""`))
	}
	// These go out together, since clients have no common way to join the pieces of a list.
	if blocks, _ := SignedThinking(reply.Message); len(blocks) > 0 {
		held = append(held, w.delta(reply.Head, thinkingField, wire.Array(blocks)))
	}
	if cited := citations(reply.Message); cited != "" {
		held = append(held, w.delta(reply.Head, "annotations", cited))
	}
	choices := func(field, value engine.JSON) engine.JSON {
		return "[" + engine.ObjectOf("index", "0", field, value,
			"finish_reason", engine.JSONString(reply.FinishReason), "native_finish_reason", wire.TextOrAbsent(reply.NativeReason)) + "]"
	}
	counts, details := reply.Usage, reply.Details
	usage := engine.ObjectOf(
		"prompt_tokens", wire.Number(counts.Input), "completion_tokens", wire.Number(counts.Output), "total_tokens", wire.Number(counts.Input+counts.Output),
		"prompt_tokens_details", engine.ObjectOf("cached_tokens", wire.NumberIfKnown(counts.CacheRead), "cache_write_tokens", wire.NumberIfKnown(counts.CacheWritten)),
		"completion_tokens_details", engine.ObjectOf("reasoning_tokens", details.Reasoning))
	reply.Envelope = w.shell(reply.Head, `"chat.completion"`, choices("message", "0"), usage)
	held = append(held, w.chunk(reply.Head, choices("delta", "{}"), ""))
	if w.withUsage {
		held = append(held, w.chunk(reply.Head, "[]", usage))
	}
	return append(held, doneEvent)
}

// asChat notes in a message what chat says in its own way: a refusal, and calls to custom tools.
func (w *writer) asChat(m engine.Message) engine.Message {
	var refusal strings.Builder
	blocks := make([]engine.Block, 0, len(m.Content))
	for _, b := range m.Content {
		if wire.IsRefusal(b) {
			refusal.WriteString(b.Text)
			continue
		}
		if wire.IsToolCall(b) && slices.Contains(w.custom, b.ID) {
			b.Extra = b.Extra.With(extraKey, `{"type":"custom"}`)
		}
		blocks = append(blocks, b)
	}
	m.Content = blocks
	if refusal.Len() > 0 {
		m.Extra = m.Extra.With(extraKey, engine.ObjectOf("refusal", engine.JSONString(refusal.String())))
	}
	return keepWords(m, "")
}
