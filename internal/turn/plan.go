package turn

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/tokens"
	"github.com/turnpipe/turnpipe/engine/transcript"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/projections"
)

// writer collects the events of one frame, and stores each literal once.
type writer struct {
	env    Env
	s      *projections.Session
	events []events.Event
	stored map[string]bool
	// memo may be nil.
	memo *Memo
}

func newWriter(env Env, s *projections.Session, first ...events.Event) *writer {
	return &writer{env: env, s: s, events: first, stored: map[string]bool{}}
}

func (w *writer) add(data events.Data) { w.events = append(w.events, w.env.Event(data)) }

// value returns the hash of a literal that holds j, or "" if j is absent.
func (w *writer) value(j engine.JSON, count int) string {
	if j == "" {
		return ""
	}
	return w.store(&events.Literal{Hash: w.memo.valueHash(j), Value: j, Tokens: count})
}

func (w *writer) message(e *engine.Entry) string {
	return w.store(&events.Literal{Hash: messageHash(e), Message: &e.Message, Tokens: e.Tokens, Sources: e.Sources})
}

func (w *writer) store(literal *events.Literal) string {
	if w.s.Literal(literal.Hash) == nil && !w.stored[literal.Hash] {
		w.add(literal)
		w.stored[literal.Hash] = true
	}
	return literal.Hash
}

// plan adds the plan of a prompt whose body has that hash, with the literals for all but its messages.
func (w *writer) plan(plan *events.Planned, prompt wire.Prompt, hash string, size requestSize, limits Limits) {
	plan.Hash, plan.MaxOutput, plan.Prefill = hash, prompt.MaxOutput, prompt.Prefill
	plan.API, plan.EditedFrom = wire.LoggedName(prompt.API), prompt.EditedFrom
	plan.Fields = w.value(prompt.Fields, size.fields)
	plan.System = w.value(prompt.System, size.system)
	plan.Tools = w.value(prompt.Tools, size.tools)
	if prompt.Addition != "" {
		addition := engine.JSONString(prompt.Addition)
		plan.Addition = w.value(addition, countOnce(w.s, w.memo, addition, func() int { return tokens.Message(engine.NewMessage(engine.RoleUser, prompt.Addition)) }))
	}
	text, _ := json.Marshal(limits) // it holds only numbers and strings
	canonical, _ := engine.ParseJSON(text)
	plan.Limits = w.value(canonical, 0)
	w.add(plan)
}

// response gives the event of a reply what a retry needs beside its message.
func (w *writer) response(d *events.Replied, api wire.API, reply wire.Reply) {
	d.Response, d.API, d.Repeated = reply.Envelope, wire.LoggedName(api), w.value(reply.Repeated, 0)
}

func valueHash(j engine.JSON) string { return events.HashStrings("value", string(j)) }

func messageHash(e *engine.Entry) string {
	text, _ := e.Message.MarshalJSON() // it cannot fail
	if len(e.Sources) > 0 {
		text = fmt.Appendf(text, "%q", e.Sources)
	}
	return events.HashStrings("message", string(text))
}

func hashOrNone(j engine.JSON) string {
	if j == "" {
		return ""
	}
	return valueHash(j)
}

// literalValue is absent if no literal has the hash.
func literalValue(s *projections.Session, hash string) engine.JSON {
	if literal := s.Literal(hash); literal != nil {
		return literal.Value
	}
	return ""
}

// parts describes a prompt's messages by how they differ from a previous one's. Turn holds the
// open turn's entries, which the session may not have yet.
func (w *writer) parts(messages, previous []*engine.Entry, form forms, turn []engine.Entry) (parts []events.Part) {
	parents, parent := make(map[string]string, len(turn)), ""
	if leaf := w.s.Leaf(); leaf != nil {
		parent = leaf.ID
	}
	for _, e := range turn {
		parents[e.ID], parent = parent, e.ID
	}
	// locate reports whether the log can name a message, and the entry that it follows there.
	locate := func(e *engine.Entry) (parent string, named bool) {
		n := w.s.Node(e.ID)
		if n == nil {
			parent, named = parents[e.ID]
			return parent, named
		}
		if n.Parent != nil {
			parent = n.Parent.ID
		}
		return parent, e.Equal(form.of(n).Message)
	}
	repeats := func(e, logged *engine.Entry) bool {
		if e.ID == logged.ID || !e.Equal(logged.Message) {
			return sameEntry(e, logged)
		}
		_, named := locate(e)
		return logged.ID == "" && !named
	}
	var places map[string]int // of entries in previous, once any is out of its place
	repeatsAt := func(e *engine.Entry, at int) bool { return at < len(previous) && repeats(e, previous[at]) }
	for _, e := range messages {
		if len(parts) == 0 && repeatsAt(e, 0) {
			parts = append(parts, events.Part{Same: 1})
			continue
		}
		if last := len(parts) - 1; last >= 0 && parts[last].Same > 0 && repeatsAt(e, parts[last].From+parts[last].Same) {
			parts[last].Same++
			continue
		}
		if places == nil {
			places = placesOf(previous, parts)
		}
		if at, had := places[e.ID]; had && repeatsAt(e, at) {
			parts = append(parts, events.Part{Same: 1, From: at})
			continue
		}
		parent, named := locate(e)
		switch last := len(parts) - 1; {
		case !named:
			parts = append(parts, events.Part{Literal: w.message(e)})
		case last >= 0 && parent != "" && parts[last].Last == parent:
			parts[last].Last, parts[last].Count = e.ID, parts[last].Count+1
		default:
			parts = append(parts, events.Part{Last: e.ID, Count: 1})
		}
	}
	return parts
}

// placesOf indexes the entries of a previous prompt that come after what parts has repeated.
func placesOf(previous []*engine.Entry, parts []events.Part) map[string]int {
	start, places := 0, map[string]int{}
	if len(parts) > 0 {
		start = parts[0].Same
	}
	for at := start; at < len(previous); at++ {
		if id := previous[at].ID; id != "" {
			places[id] = at
		}
	}
	return places
}

func sameEntry(a, b *engine.Entry) bool {
	return a.ID == b.ID && a.Equal(b.Message) && slices.Equal(a.Sources, b.Sources)
}

// brief bounds text that comes from outside and goes into the log.
func brief(text string) string {
	const maxBytes = 1000
	return transcript.Clip(strings.ToValidUTF8(text, "\uFFFD"), maxBytes)
}
