package anthropic

import (
	"cmp"
	"slices"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire"
)

// stream makes a message's events, a block at a time.
type stream struct {
	events []wire.Event
	// blocks counts those that have begun, and open is the type of one that has not ended.
	blocks int
	open   engine.JSON
}

func (s *stream) add(kind string, members ...engine.JSON) {
	s.events = append(s.events, wire.TypedEvent(kind, members...))
}

func (s *stream) take() (events []wire.Event) {
	events, s.events = s.events, nil
	return events
}

func (s *stream) begin(message engine.JSON) {
	s.add("message_start", "message", message.With("content", "[]").With("stop_reason", "null").With("stop_sequence", "null"))
}

func (s *stream) openBlock(start engine.JSON) {
	s.add("content_block_start", "index", wire.Number(s.blocks), "content_block", start)
	s.blocks++
	s.open = start.Get("type")
}

// extend sends the next piece of one member of the open block.
func (s *stream) extend(kind, member, piece engine.JSON) {
	if piece != `""` && piece != "" {
		s.add("content_block_delta", "index", wire.Number(s.blocks-1), "delta", engine.ObjectOf("type", `"`+kind+`_delta"`, member, piece))
	}
}

func (s *stream) closeBlock() {
	if s.open != "" {
		s.add("content_block_stop", "index", wire.Number(s.blocks-1))
		s.open = ""
	}
}

func (s *stream) end(message engine.JSON) []wire.Event {
	s.add("message_delta", "usage", message.Get("usage"), "delta", engine.ObjectOf(
		"stop_reason", message.Get("stop_reason"), "stop_sequence", cmp.Or(message.Get("stop_sequence"), "null"), "stop_details", message.Get("stop_details"),
		"container", message.Get("container")), "context_management", message.Get("context_management"))
	s.add("message_stop")
	return s.take()
}

func (api) Stream(_ *wire.Request, response engine.JSON) []wire.Event {
	var s stream
	s.begin(response)
	for b := range response.Get("content").Elements() {
		s.addBlock(b)
	}
	return s.end(response)
}

// addBlock sends one that is whole.
func (s *stream) addBlock(b engine.JSON) {
	switch input := b.Get("input"); {
	case b.Get("type") == `"text"`:
		s.openBlock(b.With("text", `""`))
		s.extend("text", "text", b.Get("text"))
	case b.Get("type") == `"thinking"`:
		s.openBlock(b.With("thinking", `""`).With("signature", `""`))
		s.extend("thinking", "thinking", b.Get("thinking"))
		s.extend("signature", "signature", b.Get("signature"))
	case input.IsObject():
		s.openBlock(b.With("input", "{}"))
		s.extend("input_json", "partial_json", engine.JSONString(string(input)))
	default:
		s.openBlock(b)
	}
	s.closeBlock()
}

func (api) Join(req *wire.Request, reply wire.Reply) engine.JSON {
	message := reply.Message
	foreign := message.Extra.Get(extraKey) == ""
	if foreign {
		message = wire.Joined(message)
	}
	var blocks []engine.JSON
	for _, b := range message.Content {
		switch {
		case !foreign && (b.Type != engine.BlockThinking || isSigned(b)), wire.IsToolCall(b), b.Text != "":
			blocks = append(blocks, nativeBlock(b))
		case b.Thinking != "" && asksToThink(req.Fields):
			blocks = append(blocks, engine.ObjectOf("type", `"thinking"`, "thinking", engine.JSONString(b.Thinking), "signature", `"`+ownSignature+`"`))
		}
	}
	return reply.Envelope.With("content", wire.Array(slices.DeleteFunc(blocks, func(b engine.JSON) bool { return b == "" })))
}

// writer makes a message of a reply that comes in another API.
type writer struct {
	stream
	req      *wire.Request
	unique   string
	sequence wire.Sequence
	// thinks is false for a client that has not asked for thinking, and may take the first block for the text.
	begun, thinks bool
}

func (api) NewWriter(req *wire.Request, unique string) wire.Writer {
	return &writer{req: req, unique: unique, thinks: asksToThink(req.Fields)}
}

func (w *writer) Write(head wire.Head, d wire.Delta) []wire.Event {
	if d.Kind != wire.DeltaThinking || w.thinks {
		w.write(head, w.sequence.Add(d))
	}
	return w.take()
}

func (w *writer) write(head wire.Head, deltas []wire.Delta) {
	if !w.begun {
		w.begun = true
		w.begin(w.shell(&wire.Reply{Head: head}))
	}
	for _, d := range deltas {
		piece := engine.JSONString(d.Text)
		switch d.Kind {
		case wire.DeltaThinking:
			w.goOnWith(`{"type":"thinking","thinking":"","signature":""}`)
			w.extend("thinking", "thinking", piece)
		case wire.DeltaText, wire.DeltaRefusal:
			w.goOnWith(`{"type":"text","text":""}`)
			w.extend("text", "text", piece)
		case wire.DeltaCall:
			w.endBlock()
			w.openBlock(engine.ObjectOf("type", `"tool_use"`, "id", engine.JSONString(d.ID), "name", engine.JSONString(d.Name), "input", "{}"))
			fallthrough
		case wire.DeltaArguments:
			w.extend("input_json", "partial_json", piece)
		}
	}
}

// goOnWith opens a block, unless the open one is of its type.
func (w *writer) goOnWith(start engine.JSON) {
	if w.open != start.Get("type") {
		w.endBlock()
		w.openBlock(start)
	}
}

func (w *writer) endBlock() {
	if w.open == `"thinking"` {
		w.extend("signature", "signature", `"`+ownSignature+`"`)
	}
	w.closeBlock()
}

func (w *writer) End(reply *wire.Reply) []wire.Event {
	w.write(reply.Head, w.sequence.Flush())
	w.endBlock()
	reply.Envelope = w.shell(reply)
	return w.end(reply.Envelope)
}

var stopReasons = map[string]string{"tool_calls": "tool_use", "length": "max_tokens", "content_filter": "refusal"}

// shell returns a message without its content. Its input_tokens leave out those of the cache.
func (w *writer) shell(reply *wire.Reply) engine.JSON {
	cached := min(wire.Count(wire.NumberIfKnown(reply.Usage.CacheRead)), reply.Usage.Input)
	return engine.ObjectOf(
		"id", engine.JSONString("msg_"+w.unique), "type", `"message"`, "role", `"assistant"`, "model", engine.JSONString(cmp.Or(reply.Model, w.req.Model)),
		"content", "0", "stop_reason", engine.JSONString(cmp.Or(stopReasons[reply.FinishReason], "end_turn")), "stop_sequence", "null",
		"usage", engine.ObjectOf("input_tokens", wire.Number(reply.Usage.Input-cached), "cache_creation_input_tokens", "0",
			"cache_read_input_tokens", wire.Number(cached), "output_tokens", wire.Number(reply.Usage.Output)))
}
