package responses

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire"
)

// splicer makes one response of several.
type splicer struct {
	req *wire.Request
	// id and created are those that the client was given first.
	id, created engine.JSON
	// last is a response, and the rest is what all of them so far add up to.
	last, usage engine.JSON
	output      []engine.JSON
	hasText     wire.Gap

	// next is the stream's next sequence number, and streamed holds the indexes that its items have had.
	next     int
	streamed map[int]bool
	gap      textGap
}

func (api) NewRounds(req *wire.Request, hidden func(string) bool) wire.Rounds {
	return toolFilter{wire.Splice(req, hidden, &splicer{req: req, streamed: map[int]bool{}}), hidden}
}

func (s *splicer) Names(e wire.Event) []wire.NamePiece {
	if !strings.Contains(e.Data, `_call"`) {
		return nil
	}
	name, isCall := calledName(gjson.Get(e.Data, "item"))
	if !isCall {
		return nil
	}
	return []wire.NamePiece{{Index: int(gjson.Get(e.Data, "output_index").Int()), Text: name, Last: true}}
}

func calledName(item gjson.Result) (_ string, isCall bool) {
	kind := item.Get("type").Str
	return tool{namespace: item.Get("namespace").Str, name: item.Get("name").Str}.flatName(), kind == "function_call" || kind == "custom_tool_call"
}

func (s *splicer) Sent(e wire.Event) {
	data := gjson.Parse(e.Data)
	s.next++
	if number := data.Get("sequence_number"); number.Exists() {
		s.next = int(number.Int()) + 1
	}
	if index := data.Get("output_index"); index.Exists() {
		s.streamed[int(index.Int())] = true
	} else if id := data.Get("response.id").Str; id != "" && s.id == "" {
		s.id = engine.JSONString(id)
	}
}

func (s *splicer) Edit(e wire.Event, round *wire.Round) []wire.Event {
	data, _ := wire.ParseReply(e.Data) // a reader or a writer has had it
	switch kind := cmp.Or(wire.TextOf(data.Get("type")), e.Name); {
	case kind == "response.completed", kind == "response.incomplete":
		return nil
	case data.Get("response") != "" && round.Number > 0:
		return nil
	case data.Get("response") != "":
		data = data.With("response", data.Get("response").With("output", "[]"))
	case data.Get("output_index") != "":
		index, shown := round.Index(wire.Count(data.Get("output_index")))
		if !shown || s.isEarlySummary(data.Get("item"), round) {
			return nil
		}
		index += len(s.output)
		data = s.gap.inEvent(kind, data, index).With("output_index", wire.Number(index))
		data = s.renamed(data, "item_id", round).With("item", s.renamed(data.Get("item"), "id", round))
	}
	e.Data = wire.OneLine(data.With("sequence_number", wire.Number(s.next)))
	return []wire.Event{e}
}

// isEarlySummary is true of the item that a writer makes of every round for a trigger. The client takes only one.
func (s *splicer) isEarlySummary(item engine.JSON, round *wire.Round) bool {
	return s.req.Compacts && round.Continues && item.Get("type") == `"`+compaction+`"`
}

// renamed changes the item's id in that member, if the gateway made it up for a later round. It has to
// hold the id of the client's response, and differ from those of other rounds.
func (s *splicer) renamed(object engine.JSON, member string, round *wire.Round) engine.JSON {
	id := wire.TextOf(object.Get(member))
	unique, isOwn := strings.CutPrefix(wire.TextOf(s.id), responseID(""))
	if round.Number == 0 || !isOwn || !isOwnID(id) {
		return object
	}
	prefix, _, _ := strings.Cut(id, "_")
	count := id[strings.LastIndex(id, "_")+1:]
	return object.With(member, engine.JSONString(fmt.Sprintf("%s_%s%s_%d_%s", prefix, ownMark, unique, round.Number, count)))
}

func (s *splicer) Add(reply wire.Reply, round *wire.Round) []wire.Event {
	s.last = API.Join(s.req, reply)
	s.id, s.created = cmp.Or(s.id, s.last.Get("id")), cmp.Or(s.created, s.last.Get("created_at"))
	s.usage = wire.AddUsage(s.usage, s.last.Get("usage"))
	output := s.last.Get("output")
	if held := reply.Held; len(held) > 0 && reply.Message.Extra.Get(extraKey) == "" {
		// A writer's stream can have more items than its reply is joined into.
		end, _ := wire.ParseReply(held[len(held)-1].Data)
		output = end.Get("response").Get("output")
	}
	missing, gap := stream{sent: s.next}, textGap{due: s.hasText}
	for item := range output.Elements() {
		if name, isCall := calledName(gjson.Parse(string(item))); isCall && round.Hides(name) || s.isEarlySummary(item, round) {
			continue
		}
		index := len(s.output)
		item = s.renamed(gap.inItem(item, index), "id", round)
		if s.req.Stream && !s.streamed[index] { // some servers have an item only in their last event
			missing.items = index
			missing.addItem(item)
		}
		s.output = append(s.output, item)
		for part := range item.Get("content").Elements() {
			if isOutputText(part) {
				s.hasText = s.hasText || wire.GapAfter(part.Get("text"))
			}
		}
	}
	s.gap = textGap{due: s.hasText}
	return missing.take()
}

func (s *splicer) End(reply *wire.Reply) []wire.Event {
	response := s.last.With("id", s.id).With("created_at", s.created).With("usage", s.usage).With("output", wire.Array(s.output))
	reply.Message, _, _ = parseItems(s.output, func(string) bool { return false }) // they are from replies that have been read
	reply.Repeated = ""
	setEnvelope(reply, response)
	return (&stream{sent: s.next}).end(response)
}

// textGap puts a [wire.Gap] into one part of a message, in each of the events that repeat its text.
type textGap struct {
	due wire.Gap
	// place has the indexes of the item and of the part, once that has been found.
	place [2]int
	found bool
}

func isOutputText(part engine.JSON) bool { return part.Get("type") == `"output_text"` }

func (g *textGap) isAt(place [2]int) bool { return g.found && g.place == place }

// inPiece takes the next piece of a part's text.
func (g *textGap) inPiece(text engine.JSON, place [2]int) engine.JSON {
	spaced := g.due.Before(text)
	if spaced != text {
		g.place, g.found = place, true
	}
	return spaced
}

// inText takes all of a part's text so far.
func (g *textGap) inText(text engine.JSON, place [2]int) engine.JSON {
	if g.isAt(place) {
		return new(wire.Gap(true)).Before(text)
	}
	return g.inPiece(text, place)
}

func (g *textGap) inPart(part engine.JSON, place [2]int) engine.JSON {
	if !isOutputText(part) {
		return part
	}
	part = part.With("text", g.inText(part.Get("text"), place))
	citations := slices.Collect(part.Get("annotations").Elements())
	if !g.isAt(place) || len(citations) == 0 {
		return part
	}
	for i := range citations {
		citations[i] = wire.MoveCitation(citations[i], wire.GapLength)
	}
	return part.With("annotations", wire.Array(citations))
}

func (g *textGap) inItem(item engine.JSON, index int) engine.JSON {
	parts := slices.Collect(item.Get("content").Elements())
	if len(parts) == 0 {
		return item
	}
	for i := range parts {
		parts[i] = g.inPart(parts[i], [2]int{index, i})
	}
	return item.With("content", wire.Array(parts))
}

func (g *textGap) inEvent(kind string, data engine.JSON, index int) engine.JSON {
	place := [2]int{index, wire.Count(data.Get("content_index"))}
	switch {
	case kind == "response.output_text.delta":
		return data.With("delta", g.inPiece(data.Get("delta"), place))
	case kind == "response.output_text.done":
		return data.With("text", g.inText(data.Get("text"), place))
	case kind == "response.output_text.annotation.added" && g.isAt(place):
		return data.With("annotation", wire.MoveCitation(data.Get("annotation"), wire.GapLength))
	}
	return data.With("part", g.inPart(data.Get("part"), place)).With("item", g.inItem(data.Get("item"), index))
}

// toolFilter takes the hidden tools out of those that a response repeats from its request, even if none is called.
type toolFilter struct {
	wire.Rounds
	hidden func(string) bool
}

func (f toolFilter) Pass(e wire.Event) []wire.Event { return f.inEvents(f.Rounds.Pass(e)) }

func (f toolFilter) Continue(reply wire.Reply) []wire.Event {
	return f.inEvents(f.Rounds.Continue(reply))
}

func (f toolFilter) Finish(reply wire.Reply) wire.Reply {
	reply = f.Rounds.Finish(reply)
	reply.Held = f.inEvents(slices.Clone(reply.Held))
	if tools, changed := f.shown(reply.Repeated.Get("tools")); changed {
		reply.Repeated = reply.Repeated.With("tools", tools)
	}
	return reply
}

// inEvents changes its argument.
func (f toolFilter) inEvents(events []wire.Event) []wire.Event {
	for i, e := range events {
		if !strings.Contains(e.Data, `"tools"`) {
			continue
		}
		data, _ := wire.ParseReply(e.Data) // a reader or a writer has had it
		response := data.Get("response")
		if tools, changed := f.shown(response.Get("tools")); changed {
			events[i].Data = wire.OneLine(data.With("response", response.With("tools", tools)))
		}
	}
	return events
}

func (f toolFilter) shown(tools engine.JSON) (_ engine.JSON, changed bool) {
	var kept []engine.JSON
	for t := range tools.Elements() {
		if t.Get("type") == `"function"` && f.hidden(wire.TextOf(t.Get("name"))) {
			changed = true
		} else {
			kept = append(kept, t)
		}
	}
	return wire.Array(kept), changed
}
