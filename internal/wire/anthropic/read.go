package anthropic

import (
	"cmp"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/internal/wire/chat"
)

// reportedError finds the status that an error stands for, which a stream cannot give.
func reportedError(body string) error {
	reported, kind := &wire.ReportedError{Body: body}, gjson.Get(body, "error.type").Str
	for status, name := range errorTypes {
		if name == kind {
			reported.Status = status
		}
	}
	return reported
}

// ReadWhole reads a message that came as one valid JSON document.
func ReadWhole(doc string, out *wire.Outlet) (wire.Reply, error) {
	if chat.IsSet(gjson.Get(doc, "error")) {
		return wire.Reply{}, reportedError(doc)
	}
	message, err := wire.ParseReply(doc)
	if err != nil {
		return wire.Reply{}, err
	}
	if !message.Get("content").IsArray() {
		return wire.Reply{}, wire.Cutf("is not a message of Anthropic's API: %s", message)
	}
	r := reader{out: out}
	r.begin(message)
	return r.finish()
}

// ReadStream reads a message from its events.
func ReadStream(next wire.Events, out *wire.Outlet) (wire.Reply, error) {
	r := reader{out: out}
	for out.Err == nil {
		ev, err := next()
		switch {
		case err != nil && r.stopReason() != "":
			// However the connection ended, the model had said all it would.
			ev = wire.TypedEvent("message_stop")
		case errors.Is(err, io.EOF):
			return wire.Reply{}, wire.Cutf("ended before a stop reason or message_stop")
		case err != nil:
			return wire.Reply{}, err
		case ev.Name == "error" || ev.IsJSON && chat.IsSet(gjson.Get(ev.Data, "error")):
			return wire.Reply{}, reportedError(ev.Data)
		case !ev.IsJSON:
			return wire.Reply{}, wire.Cutf("has an event that is not JSON: %s", ev.Data)
		}
		data, err := wire.ParseReply(ev.Data)
		if err != nil {
			return wire.Reply{}, err
		}
		ev.Name = cmp.Or(ev.Name, wire.TextOf(data.Get("type")))
		kind := cmp.Or(wire.TextOf(data.Get("type")), ev.Name)
		if kind == "message_stop" {
			out.Hold(ev)
			return r.finish()
		}
		if err := r.take(kind, data, ev); err != nil {
			return wire.Reply{}, err
		}
	}
	return wire.Reply{}, out.Err
}

// reader puts a message together as the API would have given it whole.
type reader struct {
	out *wire.Outlet
	// message has all but the blocks, and is absent until it has begun.
	message engine.JSON
	blocks  []*partialBlock
	// open holds the blocks that have not ended, by their indexes. Some servers end them all at the last.
	open map[engine.JSON]*partialBlock
}

type partialBlock struct {
	// start is the block so far, but for what follows. Call is its number, if it is one.
	start engine.JSON
	call  int
	// pieces holds the members that deltas add to, in the order of names.
	names     []string
	pieces    map[string]*strings.Builder
	citations []engine.JSON
}

// take passes on pings, and the events that later versions of the API may add, without reading them.
func (r *reader) take(kind string, data engine.JSON, ev wire.Event) error {
	index := data.Get("index")
	switch {
	case kind == "message_start" && r.message != "":
		return wire.Cutf("begins twice")
	case kind == "message_start":
		r.begin(data.Get("message"))
		r.out.Open(ev)
		return nil
	case kind == "message_delta":
		r.update(data)
		r.out.Hold(ev)
		return nil
	case !strings.HasPrefix(kind, "content_block_"):
		r.out.Open(ev)
		return nil
	case r.message == "", kind != "content_block_start" && r.open[index] == nil:
		return wire.Cutf("has a %s out of its order", kind)
	case kind == "content_block_start":
		r.openBlock(index, data.Get("content_block"))
	case kind == "content_block_delta":
		r.extendBlock(r.open[index], data.Get("delta"))
	case kind == "content_block_stop":
		r.closeBlock(index)
	}
	r.out.Pass(ev)
	return nil
}

// begin takes in a message, which is empty at the start of a stream.
func (r *reader) begin(message engine.JSON) {
	r.message = message.With("content", "0") // holds the member's place
	r.open = map[engine.JSON]*partialBlock{}
	if r.out.Paused.Count == 0 {
		r.out.Head = wire.Head{ID: wire.TextOf(message.Get("id")), Model: wire.TextOf(message.Get("model")), Created: time.Now()}
	}
	for start := range message.Get("content").Elements() {
		r.openBlock("", start)
		r.closeBlock("")
	}
}

// update takes what a message has come to. Its counts are totals so far.
func (r *reader) update(data engine.JSON) {
	if r.message == "" {
		return
	}
	r.message = overlay(overlay(r.message, data.Get("delta")), data.Without("type", "delta", "usage"))
	r.message = r.message.With("usage", overlay(r.message.Get("usage"), data.Get("usage")))
}

// overlay sets members of an object, though never to null in place of a value.
func overlay(object, changes engine.JSON) engine.JSON {
	for name, value := range changes.Members() {
		if value != "null" || object.Get(name) == "" {
			object = object.With(name, value)
		}
	}
	return object
}

func (r *reader) stopReason() string { return wire.TextOf(r.message.Get("stop_reason")) }

func (r *reader) openBlock(index, start engine.JSON) {
	r.closeBlock(index)
	if start.Get("type") == `"tool_use"` {
		id := r.out.CallID(wire.TextOf(start.Get("id")))
		start = start.With("id", engine.JSONString(id))
		r.out.OpenCall(wire.Delta{ID: id, Name: wire.TextOf(start.Get("name"))})
	}
	b := &partialBlock{start: start, call: r.out.Calls() - 1, pieces: map[string]*strings.Builder{}}
	r.blocks, r.open[index] = append(r.blocks, b), b
	r.say(b, start)
}

// say passes on what the start of a block, or a delta of it, has for a client of another API.
func (r *reader) say(b *partialBlock, part engine.JSON) {
	switch b.start.Get("type") {
	case `"text"`:
		r.out.Say(wire.DeltaText, wire.TextOf(part.Get("text")))
	case `"thinking"`:
		r.out.Say(wire.DeltaThinking, wire.TextOf(part.Get("thinking")))
	case `"tool_use"`:
		r.out.ExtendCall(b.call, wire.TextOf(part.Get("partial_json")))
	}
}

// extendBlock takes a string in a delta of any type for the next piece of the member with that name.
func (r *reader) extendBlock(b *partialBlock, delta engine.JSON) {
	r.say(b, delta)
	for name, value := range delta.Members() {
		switch piece, isText := value.Text(); {
		case name == "type":
		case name == "citation":
			b.citations = append(b.citations, value)
		case name == "signature" || !isText:
			b.start = b.start.With(name, value)
		default:
			if b.pieces[name] == nil {
				b.names, b.pieces[name] = append(b.names, name), &strings.Builder{}
			}
			b.pieces[name].WriteString(piece)
		}
	}
}

func (r *reader) closeBlock(index engine.JSON) {
	b := r.open[index]
	delete(r.open, index)
	if b == nil || wire.TextOf(b.start.Get("type")) == "" {
		return
	}
	whole, input := b.start, ""
	for _, name := range b.names {
		if name == "partial_json" {
			input = b.pieces[name].String()
		} else {
			whole = whole.With(name, engine.JSONString(wire.TextOf(whole.Get(name))+b.pieces[name].String()))
		}
	}
	if len(b.citations) > 0 {
		whole = whole.With("citations", wire.Array(slices.Concat(slices.Collect(whole.Get("citations").Elements()), b.citations)))
	}
	isCall := whole.Get("type") == `"tool_use"`
	if isCall && input == "" {
		input = string(cmp.Or(whole.Get("input"), "{}"))
		r.out.ExtendCall(b.call, input)
	}
	if input != "" {
		whole = whole.With("input", chat.Call("", "", input).Arguments)
	}
	b.start = whole
}

// finishReasons has the stop reasons that mean something other than "stop".
var finishReasons = map[string]string{
	"tool_use":                      "tool_calls",
	"max_tokens":                    "length",
	"model_context_window_exceeded": "length",
	"pause_turn":                    "length",
	"refusal":                       "content_filter",
}

func (r *reader) finish() (wire.Reply, error) {
	if r.message == "" || len(r.open) > 0 && r.stopReason() == "" {
		return wire.Reply{}, wire.Cutf("ended before its message was whole")
	}
	for _, index := range slices.Sorted(maps.Keys(r.open)) {
		r.closeBlock(index)
	}
	blocks := r.out.Paused.Parts
	for _, b := range r.blocks {
		if wire.TextOf(b.start.Get("type")) != "" {
			blocks = append(blocks, b.start)
		}
	}
	message, problem := parseReply(wire.Array(blocks))
	if problem != nil {
		return wire.Reply{}, wire.Cutf("cannot be read: %v", problem)
	}
	if slices.ContainsFunc(message.Content, isSigned) {
		message = withPrefix(message, engine.JSONString(prefixOf(r.out.Call)))
	}
	usage := r.message.Get("usage")
	counts := events.Usage{Output: wire.Count(usage.Get("output_tokens")), Summed: r.out.Paused.Count > 0 || ranTools(message, usage)}
	chat.NoteCache(&counts, usage)
	counts.Input = wire.Count(usage.Get("input_tokens")) + wire.Count(usage.Get("cache_read_input_tokens")) + wire.Count(usage.Get("cache_creation_input_tokens"))
	reply := wire.Reply{
		Head: r.out.Head, Message: message, Envelope: r.message, Usage: counts.Plus(r.out.Paused.Reply.Usage),
		FinishReason: cmp.Or(finishReasons[r.stopReason()], "stop"), NativeReason: r.stopReason(),
	}
	if reply.FinishReason == "stop" && r.out.Calls() > 0 {
		reply.FinishReason = "tool_calls"
	}
	if r.goesOn() {
		return wire.Reply{Continuation: r.pause(reply, blocks)}, nil
	}
	return r.out.Finish(reply, chat.CallDelta)
}
