package importer

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/internal/wire"
)

// logLine is a line of an agent's own log, with what it gives the session.
type logLine struct {
	value
	// index is its place in the file. Left says that it is not part of the conversation as that stands.
	index int
	left  bool
	// messages begin at this line, and rest is what none of them, nor an earlier line's, holds of it.
	messages []engine.Message
	rest     engine.JSON
	// summary is set for a compaction. It covers the messages before the line keeps, or else all so far.
	summary string
	keeps   *logLine
}

func readLines(all values) (lines []*logLine, _ error) {
	for v, err := range all {
		switch {
		case err != nil:
			return nil, err
		case len(lines) >= maxEntries:
			return nil, v.wrap(errTooMany)
		case textOf(v.Get("type")) == "":
			return nil, v.errorf(`an entry must be an object with a "type"`)
		}
		lines = append(lines, &logLine{value: v, index: len(lines), rest: v.JSON})
	}
	return lines, nil
}

// parseAs reads a list as the gateway reads that agent's own requests, so that the agent finds its
// history in the session. Member is what the API calls the list.
func parseAs(api wire.API, member engine.JSON, list ...engine.JSON) (*wire.Request, *wire.FieldError) {
	return api.Parse(engine.ObjectOf("model", `"imported"`, member, wire.Array(list)), maxEntries+1)
}

// addLines makes items of the lines. The lines' own ids will not do, since a reply gains lines while
// its agent runs. So an id is a hash of its item and those before, and a reply that has grown begins a branch.
func (f *File) addLines(lines []*logLine) error {
	var lastItem, lastMessage string
	before, compactions, left := map[*logLine]string{}, 0, 0
	add := func(id string, item turn.Item) {
		item.ID, lastItem = id, id
		f.Items = append(f.Items, item)
		if item.IsMessage() {
			lastMessage = id
		}
	}
	for _, l := range lines {
		before[l] = lastMessage
		said := millis(l.Get("timestamp"))
		if l.summary != "" {
			compactions++
			if compactions > maxCompactions {
				return l.wrap(errTooManyCompactions)
			}
			item := turn.Item{Message: engine.NewMessage(engine.RoleCompactionSummary, l.summary), Through: cmp.Or(before[l.keeps], lastMessage)}
			item.Message.Timestamp = said
			if item.Through != "" {
				item.Message.Extra = engine.ObjectOf(turn.FollowsField, engine.JSONString(lastMessage))
			}
			add("c"+events.HashStrings(lastItem, l.summary), item)
		}
		for _, m := range l.messages {
			m.Timestamp = said // which tells apart conversations that open alike
			add("m"+events.HashStrings(lastMessage, strconv.FormatInt(said, 10), turn.Digest([]engine.Message{m})), turn.Item{Message: m})
		}
		add("s"+events.HashStrings(lastItem, string(l.rest)), turn.Item{Aside: customEntry(f.Format, l.rest)})
		if l.index == 0 && cmp.Or(l.Get("sessionId"), l.Get("payload").Get("id")) != "" {
			f.Source = lastItem
		}
		if l.left {
			left++
		}
	}
	if left > 0 {
		f.warn("Set aside %d line(s) with messages that were rewound, or are a sub-agent's.", left)
	}
	return nil
}

// faultIn gives an error of [parseAs] the line that it is about.
func faultIn(lines []*logLine, member string, err *wire.FieldError) error {
	index, field := 0, ""
	_, _ = fmt.Sscanf(err.Param, member+"[%d].%s", &index, &field) // a fault of the whole element has no field
	return lines[min(index, len(lines)-1)].errorf("%s %s", cmp.Or(field, "the message"), err.Problem)
}
