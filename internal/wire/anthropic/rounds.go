package anthropic

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire"
)

// splicer makes one message of several.
type splicer struct {
	req *wire.Request
	// first and last are messages, and the rest is what all of them so far add up to.
	first, last, usage engine.JSON
	content            []engine.JSON
	hasText            wire.Gap

	// begun counts the blocks that the stream has begun, and earlier those of them from earlier rounds.
	begun, earlier int
	gap            wire.Gap
}

func (api) NewRounds(req *wire.Request, hidden func(string) bool) wire.Rounds {
	return wire.Splice(req, hidden, &splicer{req: req})
}

func (s *splicer) Names(e wire.Event) (pieces []wire.NamePiece) {
	if !strings.Contains(e.Data, `"tool_use"`) {
		return nil
	}
	add := func(index, block gjson.Result) {
		if block.Get("type").Str == "tool_use" {
			pieces = append(pieces, wire.NamePiece{Index: int(index.Int()), Text: block.Get("name").Str, Last: true})
		}
	}
	data := gjson.Parse(e.Data)
	add(data.Get("index"), data.Get("content_block"))
	for index, block := range data.Get("message.content").ForEach { // a message may start with blocks
		add(index, block)
	}
	return pieces
}

func (s *splicer) Sent(e wire.Event) {
	switch cmp.Or(gjson.Get(e.Data, "type").Str, e.Name) {
	case "message_start":
		s.begun = int(gjson.Get(e.Data, "message.content.#").Int())
	case "content_block_start":
		s.begun++
	}
}

func (s *splicer) Edit(e wire.Event, round *wire.Round) []wire.Event {
	data, _ := wire.ParseReply(e.Data) // a reader or a writer has had it
	switch kind := cmp.Or(wire.TextOf(data.Get("type")), e.Name); {
	case kind == "message_start":
		return s.editStart(data.Get("message"), round)
	case kind == "message_delta", kind == "message_stop":
		return nil
	case !strings.HasPrefix(kind, "content_block_"):
		return []wire.Event{e}
	}
	index, shown := round.Index(wire.Count(data.Get("index")))
	if !shown {
		return nil
	}
	for _, name := range []string{"content_block", "delta"} {
		data = data.With(name, withGap(data.Get(name), &s.gap))
	}
	e.Data = wire.OneLine(data.With("index", wire.Number(s.earlier+index)))
	return []wire.Event{e}
}

// editStart keeps the start of the first round, and gives any blocks that a start has events of their own.
func (s *splicer) editStart(message engine.JSON, round *wire.Round) []wire.Event {
	var start, blocks stream
	if round.Number == 0 {
		start.begin(message)
	}
	for b := range message.Get("content").Elements() {
		blocks.addBlock(b)
	}
	events := start.take()
	for _, e := range blocks.take() {
		events = append(events, s.Edit(e, round)...)
	}
	return events
}

// withGap takes a block or a delta.
func withGap(part engine.JSON, gap *wire.Gap) engine.JSON {
	if text := part.Get("text"); text != "" {
		return part.With("text", gap.Before(text))
	}
	return part
}

func (s *splicer) Add(reply wire.Reply, round *wire.Round) []wire.Event {
	s.last = API.Join(s.req, reply)
	if round.Number == 0 {
		s.first = s.last
	}
	s.usage = wire.AddUsage(s.usage, s.last.Get("usage"))
	gap := s.hasText
	for b := range s.last.Get("content").Elements() {
		if !isToolUse(b) || !round.Hides(wire.TextOf(b.Get("name"))) {
			s.content = append(s.content, withGap(b, &gap))
			s.hasText = s.hasText || wire.GapAfter(b.Get("text"))
		}
	}
	s.earlier, s.gap = s.begun, s.hasText
	return nil
}

func isToolUse(b engine.JSON) bool { return b.Get("type") == `"tool_use"` }

func (s *splicer) End(reply *wire.Reply) []wire.Event {
	message := s.last.With("id", s.first.Get("id")).With("model", s.first.Get("model")).With("usage", s.usage)
	if message.Get("stop_reason") == `"tool_use"` && !slices.ContainsFunc(s.content, isToolUse) {
		message = message.With("stop_reason", `"end_turn"`)
	}
	reply.Message, _ = parseReply(wire.Array(s.content)) // it is made of replies that have been read
	reply.Envelope = message.With("content", "0")
	return new(stream).end(message)
}
