package chat

import (
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire"
)

var (
	// textFields are the members of a message in which a blank line parts the rounds.
	textFields = append([]string{"content"}, reasoningFields...)
	// listFields go out at the end, each whole, since clients have no common way to join the pieces of a list.
	listFields = []string{thinkingField, "annotations"}
)

// splicer makes one completion of several.
type splicer struct {
	req *wire.Request
	// first and last are completions, and the rest is what all of them so far add up to.
	first, last, usage engine.JSON
	message, choice    object

	// gaps is for the stream, by the names of textFields. Listed counts the elements of listFields that it has had.
	gaps    map[string]wire.Gap
	listed  map[string]int
	hasRole bool
}

func (api) NewRounds(req *wire.Request, hidden func(string) bool) wire.Rounds {
	return wire.Splice(req, hidden, &splicer{req: req, gaps: map[string]wire.Gap{}, listed: map[string]int{}})
}

// Names takes a name for whole once the arguments begin.
func (s *splicer) Names(e wire.Event) (pieces []wire.NamePiece) {
	if !strings.Contains(e.Data, `"tool_calls"`) {
		return nil
	}
	for _, call := range gjson.Get(e.Data, "choices.0.delta.tool_calls").ForEach {
		if call.IsObject() {
			pieces = append(pieces, wire.NamePiece{
				Index: int(call.Get("index").Int()), Text: calledName(call),
				Last: call.Get("function.arguments").Str != "" || call.Get("custom.input").Str != "",
			})
		}
	}
	return pieces
}

func calledName(call gjson.Result) string {
	return call.Get("function.name").Str + call.Get("custom.name").Str
}

func (s *splicer) Sent(e wire.Event) {
	s.hasRole = s.hasRole || gjson.Get(e.Data, "choices.0.delta.role").Str != ""
	for _, name := range listFields {
		if strings.Contains(e.Data, name) {
			s.listed[name] += int(gjson.Get(e.Data, "choices.0.delta."+name+".#").Int())
		}
	}
}

func (s *splicer) Edit(e wire.Event, round *wire.Round) []wire.Event {
	delta := gjson.Get(e.Data, "choices.0.delta").Raw
	if !gjson.Parse(delta).IsObject() {
		return nil
	}
	delta = keepCalls(delta, func(call gjson.Result) string {
		index, shown := round.Index(int(call.Get("index").Int()))
		if !shown {
			return ""
		}
		return setRaw(call.Raw, "index", strconv.Itoa(index))
	})
	for _, name := range append([]string{"role"}, listFields...) {
		delta = unset(delta, name)
	}
	if !IsSet(gjson.Parse(delta)) {
		return nil
	}
	// Some servers repeat the whole message, with its calls, beside a delta.
	chunk := setRaw(unset(unset(e.Data, "usage"), "choices.0.message"), "choices.0.finish_reason", "null")
	return []wire.Event{s.event(unset(chunk, "choices.0.native_finish_reason"), withGaps(delta, s.gaps))}
}

// event puts a delta into a chunk of the one stream that the client sees.
func (s *splicer) event(chunk, delta string) wire.Event {
	if !s.hasRole {
		delta = setRaw(delta, "role", `"assistant"`)
	}
	return wire.Event{Data: wire.OneLine(engine.JSON(s.asFirst(setRaw(chunk, "choices.0.delta", delta)))), IsJSON: true}
}

// asFirst gives a chunk or a completion the identity of the first round's.
func (s *splicer) asFirst(doc string) string {
	for _, name := range []string{"id", "created"} {
		if value := s.first.Get(name); value != "" {
			doc = setRaw(doc, name, string(value))
		}
	}
	return doc
}

// keepCalls edits the calls of a message or a delta, and removes those that edit returns "" for.
func keepCalls(message string, edit func(gjson.Result) string) string {
	var calls []string
	for _, call := range gjson.Get(message, "tool_calls").ForEach {
		if !call.IsObject() {
			continue
		}
		if edited := edit(call); edited != "" {
			calls = append(calls, edited)
		}
	}
	if len(calls) == 0 {
		return unset(message, "tool_calls")
	}
	return setRaw(message, "tool_calls", wire.Array(calls))
}

// withGaps takes a message or a delta, and the gaps that are still due.
func withGaps(message string, gaps map[string]wire.Gap) string {
	for name, gap := range gaps {
		path := name
		if i := slices.IndexFunc(partsOf(gjson.Get(message, name)), func(part gjson.Result) bool { return part.Get("text").Str != "" }); i >= 0 {
			path += "." + strconv.Itoa(i) + ".text"
		}
		text := engine.JSON(gjson.Get(message, path).Raw)
		if spaced := gap.Before(text); spaced != text {
			message, gaps[name] = setRaw(message, path, string(spaced)), gap
		}
	}
	return message
}

// said returns one of the textFields of all rounds so far.
func (s *splicer) said(name string) string {
	if s.message.fields[name] == nil {
		return ""
	}
	value := gjson.Parse(s.message.fields[name].render())
	text := []byte(value.Str)
	for _, part := range partsOf(value) {
		text = append(text, part.Get("text").Str...)
	}
	return string(text)
}

// partsOf returns those of content that is a list, and none for a string.
func partsOf(content gjson.Result) []gjson.Result {
	if !content.IsArray() {
		return nil
	}
	return content.Array()
}

func (s *splicer) dueGaps() map[string]wire.Gap {
	gaps := map[string]wire.Gap{}
	for _, name := range textFields {
		gaps[name] = wire.GapAfter(engine.JSONString(s.said(name)))
	}
	return gaps
}

func (s *splicer) Add(reply wire.Reply, round *wire.Round) []wire.Event {
	s.last = API.Join(s.req, reply)
	if round.Number == 0 {
		s.first = s.last
	}
	s.usage = wire.AddUsage(s.usage, s.last.Get("usage"))
	choice, gaps := gjson.Get(string(s.last), "choices.0"), s.dueGaps()
	message := keepCalls(choice.Get("message").Raw, func(call gjson.Result) string {
		if round.Hides(calledName(call)) {
			return ""
		}
		return call.Raw
	})
	if round.Continues { // it is signed for a prompt that the client's next request cannot have
		message = unset(message, thinkingField)
	}
	before := utf8.RuneCountInString(s.said("content"))
	if gaps["content"] {
		before += wire.GapLength
	}
	for name, value := range gjson.Parse(withGaps(moveCitations(message, before), gaps)).ForEach {
		s.message.extend(name.Str, value, 0)
	}
	if logprobs := choice.Get("logprobs"); logprobs.Exists() {
		s.choice.extend("logprobs", logprobs, 0)
	}
	s.gaps = s.dueGaps()
	return nil
}

func moveCitations(message string, by int) string {
	var moved []engine.JSON
	for annotation := range engine.JSON(message).Get("annotations").Elements() {
		moved = append(moved, annotation.With("url_citation", wire.MoveCitation(annotation.Get("url_citation"), by)))
	}
	if len(moved) == 0 {
		return message
	}
	return setRaw(message, "annotations", string(wire.Array(moved)))
}

func (s *splicer) End(reply *wire.Reply) (ending []wire.Event) {
	completion := s.asFirst(string(s.last.With("usage", s.usage)))
	if s.message.fields["tool_calls"] == nil {
		if s.message.field("content").isNull() {
			s.message.set("content", `""`)
		}
		if gjson.Get(completion, "choices.0.finish_reason").Str == "tool_calls" {
			completion = setRaw(unset(completion, "choices.0.native_finish_reason"), "choices.0.finish_reason", `"stop"`)
		}
	}
	for _, name := range s.choice.keys {
		completion = setRaw(completion, "choices.0."+name, s.choice.fields[name].render())
	}
	message := engine.JSON(s.message.render())
	completion = setRaw(completion, "choices.0.message", string(message))
	whole, _ := splitResponse(completion) // it is made of replies that have been read
	reply.Message, reply.Envelope = whole.Message, whole.Envelope

	var rest engine.JSON
	if !s.hasRole {
		rest = `{"content":""}`
	}
	for _, name := range listFields {
		list := slices.Collect(message.Get(name).Elements())
		rest = rest.With(name, wire.ArrayOrAbsent(list[min(s.listed[name], len(list)):]))
	}
	if rest != "" {
		chunk := setRaw(chunkEnvelope(gjson.Parse(completion)), "choices", `[{"index":0,"finish_reason":null}]`)
		ending = append(ending, s.event(chunk, string(rest)))
	}
	// The first of a whole completion's chunks has the message, and the others end the stream.
	return append(ending, API.Stream(s.req, engine.JSON(completion))[1:]...)
}
