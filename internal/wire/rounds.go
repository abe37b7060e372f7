package wire

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
)

// Rounds makes one reply for a client out of several calls to a model, and keeps from it the calls
// to hidden tools. It takes events and replies that are in the client's API, and changes none in
// place. One round with no hidden call goes through as it is.
type Rounds interface {
	// Begin is called before each call to the model, also before a retry of a call that failed
	// with nothing passed to the client.
	Begin()
	// Pass takes an event of the current call, and returns what the client is sent for it. The
	// start of a tool call waits, with what follows it, until the tool's name is known to be whole.
	Pass(Event) []Event
	// Continue takes a reply whose tool calls are all hidden, so another round follows. It returns
	// events for a streaming client, if any are due.
	Continue(Reply) []Event
	// Finish takes the last reply, which may have both kinds of call, and returns it as the client
	// gets it. Its message has only what that client is shown, so it is no use in a prompt.
	Finish(Reply) Reply
}

// Splicer is the part of [Rounds] that knows an API.
type Splicer interface {
	// Names returns what an event has of the names of the tools that are called.
	Names(Event) []NamePiece
	// Edit returns what the client gets for an event, which is nothing if that ends a stream.
	// It is not used until there has been a hidden call.
	Edit(Event, *Round) []Event
	// Sent is told of each event that the client gets, edited or not.
	Sent(Event)
	// Add takes a round's reply, after all its events. It returns any that a stream has left out.
	Add(Reply, *Round) []Event
	// End gives the last reply the message and the envelope of all rounds, and returns the events that end the stream.
	End(*Reply) []Event
}

// NamePiece is some of the name in a tool call. Index is the call's, as its stream counts.
type NamePiece struct {
	Index int
	Text  string
	// Last says that no more of the name will come.
	Last bool
}

// Round is one call to the model.
type Round struct {
	// Number counts the rounds before it.
	Number int
	// Continues is set once it is known that another round follows.
	Continues bool
	// Hides reports whether a tool is hidden.
	Hides func(toolName string) bool

	// partial holds the names that may go on, and hidden whether each of the others is hidden.
	partial map[int]string
	hidden  map[int]bool
	// gaps holds the indexes of the hidden calls.
	gaps []int
}

// Index returns one of a stream's indexes without the gaps that hidden calls leave, or false for that of a hidden call.
func (r *Round) Index(index int) (_ int, shown bool) {
	before, hidden := slices.BinarySearch(r.gaps, index)
	return index - before, !hidden
}

func (r *Round) addToName(piece NamePiece) {
	if _, known := r.hidden[piece.Index]; known {
		return
	}
	name := r.partial[piece.Index] + piece.Text
	if !piece.Last || name == "" {
		r.partial[piece.Index] = name
		return
	}
	r.settle(piece.Index, name)
}

func (r *Round) settle(index int, name string) {
	delete(r.partial, index)
	r.hidden[index] = r.Hides(name)
	if r.hidden[index] {
		at, _ := slices.BinarySearch(r.gaps, index)
		r.gaps = slices.Insert(r.gaps, at, index)
	}
}

// Splice returns the [Rounds] of an API.
func Splice(req *Request, hidden func(toolName string) bool, s Splicer) Rounds {
	r := &rounds{req: req, splicer: s, round: Round{Hides: hidden}}
	r.Begin()
	return r
}

type rounds struct {
	req     *Request
	splicer Splicer
	round   Round
	// waiting holds the events since a name began that may not be whole.
	waiting []Event
	// earlier has the head of the first round, and the counts of all that have ended.
	earlier Reply
}

func (r *rounds) Begin() {
	r.round = Round{Number: r.round.Number, Hides: r.round.Hides, partial: map[int]string{}, hidden: map[int]bool{}}
	r.waiting = nil
}

func (r *rounds) Pass(e Event) []Event {
	r.take(e)
	if len(r.round.partial) > 0 {
		return nil
	}
	return r.release(r.hasHidden())
}

func (r *rounds) take(e Event) {
	for _, piece := range r.splicer.Names(e) {
		r.round.addToName(piece)
	}
	r.waiting = append(r.waiting, e)
}

func (r *rounds) hasHidden() bool { return r.round.Number > 0 || len(r.round.gaps) > 0 }

func (r *rounds) release(edit bool) (events []Event) {
	waiting := r.waiting
	r.waiting = nil
	if !edit {
		return r.send(waiting)
	}
	for _, e := range waiting {
		events = append(events, r.send(r.splicer.Edit(e, &r.round))...)
	}
	return events
}

func (r *rounds) send(events []Event) []Event {
	for _, e := range events {
		r.splicer.Sent(e)
	}
	return events
}

func (r *rounds) Continue(reply Reply) []Event {
	r.round.Continues = true
	events := r.endRound(reply)
	r.round.Number++
	r.Begin()
	return events
}

func (r *rounds) Finish(reply Reply) Reply {
	isHidden := func(b engine.Block) bool { return IsToolCall(b) && r.round.Hides(b.Name) }
	if !r.hasHidden() && !slices.ContainsFunc(reply.Message.Content, isHidden) {
		if len(r.waiting) > 0 {
			reply.Held = slices.Concat(r.waiting, reply.Held)
		}
		return reply
	}
	events := r.endRound(reply)
	reply.Head, reply.Usage, reply.Details = r.earlier.Head, r.earlier.Usage, r.earlier.Details
	ending := r.splicer.End(&reply)
	if r.req.Stream {
		reply.Held = slices.Concat(events, ending)
	}
	if reply.FinishReason == "tool_calls" && !slices.ContainsFunc(reply.Message.Content, IsToolCall) {
		reply.FinishReason, reply.NativeReason = "stop", ""
	}
	return reply
}

// endRound returns the rest of a round's events, but for those that would end the stream.
func (r *rounds) endRound(reply Reply) []Event {
	r.count(reply)
	if !r.req.Stream {
		r.splicer.Add(reply, &r.round)
		return nil
	}
	rest := reply.Held
	if rest == nil { // the backend did not stream this round, though it may another
		rest = r.req.API.Stream(r.req, r.req.API.Join(r.req, reply))
	}
	for _, e := range rest {
		r.take(e)
	}
	for index, name := range r.round.partial {
		r.round.settle(index, name)
	}
	events := r.release(true)
	return append(events, r.send(r.splicer.Add(reply, &r.round))...)
}

func (r *rounds) count(reply Reply) {
	sum := &r.earlier
	if r.round.Number == 0 {
		sum.Head = reply.Head
	}
	sum.Usage = reply.Usage.Plus(sum.Usage)
	sum.Usage.Summed = reply.Usage.Summed || r.round.Number > 0
	sum.Details.Reasoning = AddUsage(sum.Details.Reasoning, reply.Details.Reasoning)
}

// AddUsage adds up the numbers of two usages, at any depth, and joins their lists. Of anything else it keeps the later.
func AddUsage(earlier, later engine.JSON) engine.JSON {
	x, xErr := strconv.ParseFloat(string(earlier), 64)
	y, yErr := strconv.ParseFloat(string(later), 64)
	switch {
	case xErr == nil && yErr == nil:
		sum, _ := engine.ParseJSON(strconv.AppendFloat(nil, x+y, 'f', -1, 64)) // absent if it has overflowed
		return cmp.Or(sum, later)
	case earlier.IsObject() && later.IsObject():
		for name, value := range later.Members() {
			earlier = earlier.With(name, AddUsage(earlier.Get(name), value))
		}
		return earlier
	case earlier.IsArray() && later.IsArray():
		return Array(slices.AppendSeq(slices.Collect(earlier.Elements()), later.Elements()))
	case IsBlank(later):
		return cmp.Or(earlier, later)
	}
	return later
}

// Gap is true while a blank line is due between the text of earlier rounds and that of the current one.
type Gap bool

// GapLength is how far a [Gap] moves the text after it.
const GapLength = len("\n\n")

// GapAfter is due if text, a JSON string, has more than white space.
func GapAfter(text engine.JSON) Gap { return strings.TrimSpace(TextOf(text)) != "" }

// Before puts the blank line, if that is due, at the start of a JSON string that is not empty.
func (g *Gap) Before(text engine.JSON) engine.JSON {
	if !*g || len(text) <= len(`""`) || text[0] != '"' {
		return text
	}
	*g = false
	return `"\n\n` + text[1:]
}

// MoveCitation returns one of OpenAI's for a text that has gained that many characters at its start.
func MoveCitation(citation engine.JSON, by int) engine.JSON {
	for _, name := range []string{"start_index", "end_index", "index"} {
		if place := citation.Get(name); !IsBlank(place) {
			citation = citation.With(name, Number(Count(place)+by))
		}
	}
	return citation
}

// AppendTools is [Requests.WithTools], given how an API declares a tool. Description may be absent.
func AppendTools(tools engine.JSON, more []engine.Tool, declare func(name, description, schema engine.JSON) engine.JSON) engine.JSON {
	if len(more) == 0 {
		return tools
	}
	all := slices.Collect(tools.Elements())
	for _, t := range more {
		schema := t.Parameters
		if !schema.IsObject() || schema == "{}" {
			schema = `{"type":"object","properties":{}}`
		}
		// Anthropic refuses a schema that leaves its type out.
		schema = schema.With("type", cmp.Or(schema.Get("type"), `"object"`))
		all = append(all, declare(engine.JSONString(t.Name), TextOrAbsent(t.Description), schema))
	}
	return Array(all)
}
