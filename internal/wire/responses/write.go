package responses

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire"
)

// ownIDs makes up the ids of one response's items. Each holds the response's, so a reference to it leads there.
type ownIDs struct {
	unique string
	counts map[string]int
}

func (o *ownIDs) next(prefix string) engine.JSON {
	if o.counts == nil {
		o.counts = map[string]int{}
	}
	o.counts[prefix]++
	return engine.JSONString(fmt.Sprintf("%s_%s%s_%d", prefix, ownMark, o.unique, o.counts[prefix]))
}

func messageItem(id engine.JSON) engine.JSON {
	return engine.ObjectOf("type", `"message"`, "id", id, "status", `"completed"`, "role", `"assistant"`)
}

func reasoningItem(id engine.JSON, text string) engine.JSON {
	return engine.ObjectOf("type", `"reasoning"`, "id", id, "summary", "["+engine.ObjectOf("type", `"summary_text"`, "text", engine.JSONString(text))+"]")
}

func emptyPart(refusal bool) engine.JSON {
	if refusal {
		return `{"type":"refusal","refusal":""}`
	}
	return `{"type":"output_text","text":"","annotations":[]}`
}

func (api) Join(req *wire.Request, reply wire.Reply) engine.JSON {
	response := reply.Envelope
	for name, value := range reply.Repeated.Members() {
		response = response.With(name, value)
	}
	unique := strings.TrimPrefix(wire.TextOf(response.Get("id")), responseID(""))
	if req.Compacts && reply.Message.Extra.Get(extraKey) == "" {
		return response.With("output", "["+compactionItem(&ownIDs{unique: unique}, reply.Message)+"]")
	}
	return response.With("output", wire.Array(outputOf(reply.Message, toolsOf(req), unique)))
}

// setEnvelope parts from a response the members that repeat its request, at every step.
func setEnvelope(reply *wire.Reply, response engine.JSON) {
	reply.Envelope = response.With("output", "0") // holds the member's place
	for _, name := range []string{"instructions", "tools"} {
		if value := response.Get(name); !wire.IsBlank(value) {
			reply.Envelope, reply.Repeated = reply.Envelope.With(name, "0"), reply.Repeated.With(name, value)
		}
	}
}

// writer makes a response of a reply that comes in another API.
type writer struct {
	stream
	req      *wire.Request
	tools    func(flatName string) tool
	ids      ownIDs
	sequence wire.Sequence
	begun    bool
	// item is the open one, and text is what its deltas of that kind have had.
	item engine.JSON
	kind wire.DeltaKind
	text strings.Builder
	done []engine.JSON
}

func (api) NewWriter(req *wire.Request, unique string) wire.Writer {
	w := &writer{req: req, tools: toolsOf(req), ids: ownIDs{unique: unique}}
	if req.Compacts {
		return &compactionWriter{w}
	}
	return w
}

func (w *writer) Write(head wire.Head, d wire.Delta) []wire.Event {
	w.write(head, w.sequence.Add(d))
	return w.take()
}

func (w *writer) write(head wire.Head, deltas []wire.Delta) {
	if !w.begun {
		w.begun = true
		w.begin(w.shell(&wire.Reply{Head: head}))
	}
	for _, d := range deltas {
		if d.Kind == wire.DeltaCall || d.Kind != wire.DeltaArguments && (w.item == "" || d.Kind != w.kind) {
			w.closeOpen()
			w.open(d)
		}
		w.text.WriteString(d.Text)
		// A custom tool's input is inside its arguments, so it is known only at their end.
		if w.item.Get("type") != `"custom_tool_call"` {
			w.extend(engine.JSONString(d.Text))
		}
	}
}

func (w *writer) open(d wire.Delta) {
	switch w.kind = d.Kind; d.Kind {
	case wire.DeltaCall:
		w.item = w.tools(d.Name).callItem(&w.ids).With("call_id", engine.JSONString(d.ID))
	case wire.DeltaThinking:
		w.item = reasoningItem(w.ids.next("rs"), "")
	default:
		w.item = messageItem(w.ids.next("msg")).With("content", "["+emptyPart(d.Kind == wire.DeltaRefusal)+"]")
	}
	w.openItem(w.item)
	for _, p := range piecesOf(withArguments(w.item, "")) {
		w.openPiece(p)
	}
}

func (w *writer) closeOpen() {
	if w.item == "" {
		return
	}
	text := w.text.String()
	switch w.kind {
	case wire.DeltaCall:
		w.item = withArguments(w.item, cmp.Or(text, "{}"))
	case wire.DeltaThinking:
		w.item = reasoningItem(w.item.Get("id"), text)
	default:
		part := w.piece.part
		w.item = w.item.With("content", "["+part.With(string(w.piece.member), engine.JSONString(text))+"]")
	}
	whole := piecesOf(w.item)[0]
	if w.item.Get("type") == `"custom_tool_call"` || w.kind == wire.DeltaCall && text == "" {
		w.extend(whole.text)
	}
	w.closePiece(whole)
	w.closeItem(w.item)
	w.done, w.item = append(w.done, w.item), ""
	w.text.Reset()
}

func (w *writer) End(reply *wire.Reply) []wire.Event {
	w.write(reply.Head, w.sequence.Flush())
	w.closeOpen()
	response := w.shell(reply)
	setEnvelope(reply, response)
	return w.end(response.With("output", wire.Array(w.done)))
}

var incompleteReasons = map[string]engine.JSON{"length": `{"reason":"max_output_tokens"}`, "content_filter": `{"reason":"content_filter"}`}

// shell returns a response without its output.
func (w *writer) shell(reply *wire.Reply) engine.JSON {
	status, fields, counts := engine.JSON(`"completed"`), w.req.Fields, reply.Usage
	if reply.IsCutOff() {
		status = `"incomplete"`
	}
	tools := slices.DeleteFunc(slices.Collect(w.req.Tools.Elements()), func(t engine.JSON) bool { return t.Get("type") == `"`+additionalTools+`"` })
	return engine.ObjectOf(
		"id", engine.JSONString(responseID(w.ids.unique)), "object", `"response"`, "created_at", wire.Number(reply.Created.Unix()),
		"model", engine.JSONString(cmp.Or(reply.Model, w.req.Model)), "status", status, "error", "null",
		"incomplete_details", cmp.Or(incompleteReasons[reply.FinishReason], "null"), "output", "[]",
		"instructions", cmp.Or(w.req.System.Get("instructions"), "null"), "tools", wire.Array(tools),
		"tool_choice", cmp.Or(fields.Get("tool_choice"), `"auto"`), "parallel_tool_calls", cmp.Or(fields.Get("parallel_tool_calls"), "true"),
		"previous_response_id", cmp.Or(wire.TextOrAbsent(w.req.Previous), "null"),
		"usage", engine.ObjectOf(
			"input_tokens", wire.Number(counts.Input), "input_tokens_details", engine.ObjectOf("cached_tokens", cmp.Or(wire.NumberIfKnown(counts.CacheRead), "0")),
			"output_tokens", wire.Number(counts.Output), "output_tokens_details", engine.ObjectOf("reasoning_tokens", wire.Number(wire.Count(reply.Details.Reasoning))),
			"total_tokens", wire.Number(counts.Input+counts.Output)))
}
