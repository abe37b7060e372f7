package responses

import (
	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire"
)

// piece is some text of an item that is streamed by itself: a part, or a call's arguments.
type piece struct {
	pieceEvents
	// part is absent for a call, and index is its place.
	part, index engine.JSON
	text        engine.JSON
}

// pieceEvents says how one kind of piece is streamed.
type pieceEvents struct {
	// partEvent and textEvent begin the types of the events for the part, and for its text.
	partEvent, textEvent string
	// member holds the text, and indexName the part's place.
	member, indexName engine.JSON
}

var pieceKinds = map[engine.JSON]pieceEvents{
	`"output_text"`:      {"response.content_part", "response.output_text", "text", "content_index"},
	`"refusal"`:          {"response.content_part", "response.refusal", "refusal", "content_index"},
	`"reasoning_text"`:   {"response.content_part", "response.reasoning_text", "text", "content_index"},
	`"summary_text"`:     {"response.reasoning_summary_part", "response.reasoning_summary_text", "text", "summary_index"},
	`"function_call"`:    {textEvent: "response.function_call_arguments", member: "arguments"},
	`"custom_tool_call"`: {textEvent: "response.custom_tool_call_input", member: "input"},
}

func piecesOf(item engine.JSON) (pieces []piece) {
	if kind, isCall := pieceKinds[item.Get("type")]; isCall {
		return []piece{{pieceEvents: kind, text: item.Get(string(kind.member))}}
	}
	for _, list := range []string{"summary", "content"} {
		index := 0
		for part := range item.Get(list).Elements() {
			if kind, known := pieceKinds[part.Get("type")]; known {
				pieces = append(pieces, piece{kind, part, wire.Number(index), part.Get(string(kind.member))})
			}
			index++
		}
	}
	return pieces
}

// stream makes a response's events, an item at a time.
type stream struct {
	events []wire.Event
	// sent counts the events so far, and items those that are done. ItemID and piece are the open ones.
	sent, items int
	itemID      engine.JSON
	piece       piece
}

func (s *stream) add(kind string, members ...engine.JSON) {
	s.events = append(s.events, wire.TypedEvent(kind, append([]engine.JSON{"sequence_number", wire.Number(s.sent)}, members...)...))
	s.sent++
}

func (s *stream) take() (events []wire.Event) {
	events, s.events = s.events, nil
	return events
}

func (s *stream) begin(response engine.JSON) {
	response = overlay(response, `{"status":"in_progress","output":[],"usage":null,"error":null,"incomplete_details":null}`)
	s.add("response.created", "response", response)
	s.add("response.in_progress", "response", response)
}

func overlay(object, changes engine.JSON) engine.JSON {
	for name, value := range changes.Members() {
		object = object.With(name, value)
	}
	return object
}

// emptyItems has what an item of each kind lacks when it is added.
var emptyItems = map[engine.JSON]engine.JSON{
	`"message"`:          `{"status":"in_progress","content":[]}`,
	`"reasoning"`:        `{"summary":[]}`,
	`"function_call"`:    `{"status":"in_progress","arguments":""}`,
	`"custom_tool_call"`: `{"status":"in_progress","input":""}`,
}

func (s *stream) openItem(item engine.JSON) {
	s.itemID = item.Get("id")
	if item.Get("type") == `"reasoning"` && item.Get("content").IsArray() {
		item = item.With("content", "[]")
	}
	s.add("response.output_item.added", "output_index", wire.Number(s.items), "item", overlay(item, emptyItems[item.Get("type")]))
}

func (s *stream) closeItem(item engine.JSON) {
	s.add("response.output_item.done", "output_index", wire.Number(s.items), "item", item)
	s.items++
}

func (s *stream) addForPiece(kind string, name, value engine.JSON) {
	var logprobs engine.JSON
	if s.piece.textEvent == "response.output_text" && name != "part" {
		logprobs = "[]"
	}
	s.add(kind, "item_id", s.itemID, "output_index", wire.Number(s.items), s.piece.indexName, s.piece.index, name, value, "logprobs", logprobs)
}

func (s *stream) openPiece(p piece) {
	s.piece = p
	if p.part != "" {
		s.addForPiece(p.partEvent+".added", "part", p.part.With(string(p.member), `""`))
	}
}

func (s *stream) extend(text engine.JSON) {
	if text != "" && text != `""` {
		s.addForPiece(s.piece.textEvent+".delta", "delta", text)
	}
}

func (s *stream) closePiece(p piece) {
	s.addForPiece(p.textEvent+".done", p.member, p.text)
	if p.part != "" {
		s.addForPiece(p.partEvent+".done", "part", p.part)
	}
}

func (s *stream) end(response engine.JSON) []wire.Event {
	if response.Get("status") == `"incomplete"` {
		s.add("response.incomplete", "response", response)
	} else {
		s.add("response.completed", "response", response)
	}
	return s.take()
}

func (api) Stream(_ *wire.Request, response engine.JSON) []wire.Event {
	var s stream
	s.begin(response)
	for item := range response.Get("output").Elements() {
		s.addItem(item)
	}
	return s.end(response)
}

// addItem sends one that is whole.
func (s *stream) addItem(item engine.JSON) {
	s.openItem(item)
	for _, p := range piecesOf(item) {
		s.openPiece(p)
		s.extend(p.text)
		s.closePiece(p)
	}
	s.closeItem(item)
}
