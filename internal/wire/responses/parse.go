package responses

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire"
)

// ownMark is in each id that the gateway makes up, after its prefix. No provider is given such an id.
const ownMark = "turnpipe"

func isOwnID(id string) bool {
	_, rest, _ := strings.Cut(id, "_")
	return strings.HasPrefix(rest, ownMark)
}

func (a api) Parse(body engine.JSON, maxMessages int) (*wire.Request, *wire.FieldError) {
	return (&parser{body: body, maxMessages: maxMessages}).parse()
}

func (api) HistoryName() string { return "input" }

func (a api) ParseFields(fields engine.JSON) (*wire.Request, *wire.FieldError) {
	r, err := wire.NewRequest(a, fields, "max_output_tokens")
	switch {
	case err != nil:
		return nil, err
	case !wire.IsBlank(fields.Get("conversation")):
		return nil, &wire.FieldError{Param: "conversation", Problem: "is kept by the provider, where the gateway cannot read it: send the history, or previous_response_id"}
	case fields.Get("background") == "true":
		return nil, &wire.FieldError{Param: "background", Problem: "must be false, since the gateway keeps a reply only if it waits for it"}
	}
	r.NoStore, r.NoCalls = fields.Get("store") == "false", fields.Get("tool_choice") == `"none"`
	r.Structured = wire.IsStructured(fields.Get("text").Get("format"))
	return r, nil
}

// parser reads one request. It is also that request's [wire.Referrer].
type parser struct {
	body        engine.JSON
	maxMessages int
	// find is nil until the request is resolved, and inherited is as in [wire.Referrer].
	find      func(id string) (engine.Message, bool)
	inherited wire.Setup
	// outputs holds the items of the replies that have been looked up, by the ids of both.
	outputs map[string]map[engine.JSON]engine.JSON

	request *wire.Request
	// named holds the ids that the request has, and could not look up.
	named []string
	// tools and system hold the items that come first, and reply those of the latest reply.
	tools, system, reply []engine.JSON
	replyIndex           int
	// replied says that there has been a reply.
	replied bool
}

func (p *parser) IDs() []string { return p.named }

func (p *parser) Resolve(find func(string) (engine.Message, bool), inherited wire.Setup) (*wire.Request, *wire.FieldError) {
	return (&parser{body: p.body, maxMessages: p.maxMessages, find: find, inherited: inherited, outputs: map[string]map[engine.JSON]engine.JSON{}}).parse()
}

func (p *parser) parse() (*wire.Request, *wire.FieldError) {
	var input, instructions, tools, previous engine.JSON
	fields, err := wire.Take(p.body, map[string]*engine.JSON{
		"input": &input, "instructions": &instructions, "tools": &tools, "previous_response_id": &previous,
	})
	if err != nil {
		return nil, err
	}
	// What says nothing stays among the fields, and so goes upstream as it came.
	for _, member := range []struct {
		name  string
		value *engine.JSON
	}{{"instructions", &instructions}, {"tools", &tools}, {"previous_response_id", &previous}} {
		if wire.IsBlank(*member.value) {
			fields, *member.value = fields.With(member.name, *member.value), ""
		} else if _, isText := member.value.Text(); !isText && member.name != "tools" {
			return nil, &wire.FieldError{Param: member.name, Problem: "must be a string"}
		}
	}
	if p.request, err = API.ParseFields(fields); err != nil {
		return nil, err
	}
	r := p.request
	r.Previous = wire.TextOf(previous)
	p.tools, p.system = slices.Collect(tools.Elements()), slices.Collect(p.inherited.System.Get("input").Elements())
	for t := range p.inherited.Tools.Elements() {
		if t.Get("type") == `"`+additionalTools+`"` { // it was input, and so is part of the conversation
			p.tools = append(p.tools, t)
		}
	}
	if err := p.readInput(input); err != nil {
		return nil, err
	}
	r.Tools, r.System = wire.ArrayOrAbsent(p.tools), engine.ObjectOf("instructions", instructions, "input", wire.ArrayOrAbsent(p.system))
	if r.Previous != "" && p.find == nil {
		p.named = append(p.named, r.Previous)
	}
	if slices.Reverse(p.named); len(p.named) > 0 {
		r.Referrer = p
	}
	return r, nil
}

func (p *parser) readInput(input engine.JSON) *wire.FieldError {
	if text, isText := input.Text(); isText {
		b := engine.Text(text)
		b.Extra = keep(bareKey, "true")
		p.request.Messages, p.request.Indexes = []engine.Message{{Role: engine.RoleUser, Content: []engine.Block{b}}}, []int{0}
		return nil
	}
	r := p.request
	if wire.IsBlank(input) && (r.Previous != "" || r.Fields.Get("prompt").IsObject()) {
		r.Fields = r.Fields.With("input", input)
	} else if err := wire.CheckCount("input", input, p.maxMessages); err != nil {
		return err
	}
	items := slices.Collect(input.Elements())
	for index, item := range items {
		if err := p.readItem(item, index, index == len(items)-1); err != nil {
			return err
		}
	}
	if err := p.endReply(); err != nil {
		return err
	}
	if len(r.Messages) == 0 { // a turn needs a message, which only a backend of another API is sent
		b := engine.Text("[Continue.]")
		b.Extra = keep(absentKey, "true")
		r.Messages, r.Indexes = []engine.Message{{Role: engine.RoleUser, Content: []engine.Block{b}}}, []int{len(items)}
	}
	gatherOutputs(r)
	return nil
}

// gatherOutputs moves each output to right after the reply that called for it. This API takes one anywhere
// later, and the neutral form does not.
func gatherOutputs(r *wire.Request) {
	callers, places, moved := map[string]int{}, make([]int, len(r.Messages)), false
	for i, m := range r.Messages {
		places[i] = i
		for _, call := range m.ToolCalls() {
			callers[call.ID] = i
		}
		if caller, called := callers[m.ToolCallID]; called {
			places[i], moved = caller, moved || places[i-1] != caller
		} else if m.ToolCallID != "" {
			r.Interwoven = true
		}
	}
	if !moved {
		return
	}
	r.Interwoven = true
	order := make([]int, len(places))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return places[a] - places[b] })
	messages, indexes := slices.Clone(r.Messages), slices.Clone(r.Indexes)
	for i, from := range order {
		r.Messages[i], r.Indexes[i] = messages[from], indexes[places[from]]
	}
}

func (p *parser) readItem(item engine.JSON, index int, last bool) *wire.FieldError {
	r, param := p.request, fmt.Sprintf("input[%d]", index)
	h := headerOf(item)
	if !item.IsObject() || h.kind == "" {
		return &wire.FieldError{Param: param, Problem: "must be an object with a type or a role"}
	}
	role := h.side(last)
	// With context_management the provider compacts in the course of a reply, which the item is part of.
	if h.kind == compaction && wire.IsBlank(r.Fields.Get("context_management")) {
		role = engine.RoleUser
	}
	if h.kind == compaction && (role == engine.RoleAssistant || p.replied) {
		r.Interwoven = true
	}
	r.Compacts = last && h.kind == compactionTrigger
	if role == engine.RoleAssistant {
		if len(p.reply) == 0 {
			p.replyIndex = index
		}
		p.reply, p.replied = append(p.reply, p.expand(item, h)...), true
		return nil
	}
	if err := p.endReply(); err != nil {
		return err
	}
	m, err := parseInput(role, item, h)
	switch first := len(r.Messages) == 0 && r.Previous == ""; {
	case err != nil:
		return err.Under(param)
	case role != wire.RoleSystem:
		r.Messages, r.Indexes = append(r.Messages, m), append(r.Indexes, index)
	case first && h.kind == additionalTools && len(p.system) == 0:
		p.tools = append(p.tools, item)
	case first:
		p.system = append(p.system, item)
	default:
		r.Instructions = append(r.Instructions, wire.Instruction{Message: m, Index: index})
	}
	return nil
}

func (p *parser) endReply() *wire.FieldError {
	if len(p.reply) == 0 {
		return nil
	}
	m, at, err := parseReply(p.reply)
	if err != nil {
		return err.Under(fmt.Sprintf("input[%d]", p.replyIndex+at))
	}
	p.request.Messages, p.request.Indexes = append(p.request.Messages, m), append(p.request.Indexes, p.replyIndex)
	p.reply = nil
	return nil
}

// expand returns what an item stands for: itself, unless it refers to a part of a known reply.
func (p *parser) expand(item engine.JSON, h header) []engine.JSON {
	if h.kind != itemReference {
		return []engine.JSON{item}
	}
	id, unique := wire.TextOf(h.id), ""
	replyID := id
	if isOwnID(id) {
		_, rest, _ := strings.Cut(id, "_"+ownMark)
		unique, _, _ = strings.Cut(rest, "_")
		replyID = responseID(unique)
	}
	var reply engine.Message
	known := false
	if p.find != nil {
		reply, known = p.find(replyID)
	}
	if !known {
		p.named = append(p.named, replyID)
		return []engine.JSON{item}
	}
	if p.outputs[replyID] == nil {
		p.outputs[replyID] = map[engine.JSON]engine.JSON{}
		for _, stored := range outputOf(reply, toolTable(wire.Array(p.tools)), unique) {
			p.outputs[replyID][stored.Get("id")] = stored.With(referenceKey, wire.Flag(unique == ""))
		}
		// Each of a provider's ids leads to the whole reply.
		for other := range p.outputs[replyID] {
			p.outputs[wire.TextOf(other)] = p.outputs[replyID]
		}
	}
	// A stream can have more messages than the stored reply, whose first then has all the text.
	if stored := p.outputs[replyID][h.id]; stored != "" {
		return []engine.JSON{stored}
	}
	return nil
}

func responseID(unique string) string { return "resp_" + ownMark + unique }

func (api) Previous(body engine.JSON) string { return wire.TextOf(body.Get("previous_response_id")) }

// ReplyIDs leaves out the items' ids that the gateway has made up, since each holds its response's.
func (api) ReplyIDs(req *wire.Request, reply wire.Reply) (ids []string) {
	if req.NoStore {
		return nil
	}
	ids = append(ids, wire.TextOf(reply.Envelope.Get("id")))
	for _, b := range reply.Message.Content {
		ids = append(ids, wire.TextOf(b.Extra.Get(extraKey).Get(itemKey).Get("id")))
	}
	return slices.DeleteFunc(ids, func(id string) bool { return id == "" })
}

const (
	additionalTools = "additional_tools"
	itemReference   = "item_reference"
)

// header has the members that say what an item is.
type header struct {
	kind, role, callID     string
	id, content, execution engine.JSON
}

func headerOf(item engine.JSON) (h header) {
	for name, value := range item.Members() {
		switch name {
		case "type":
			h.kind = wire.TextOf(value)
		case "role":
			h.role = wire.TextOf(value)
		case "call_id":
			h.callID = wire.TextOf(value)
		case "id":
			h.id = value
		case "content":
			h.content = value
		case "execution":
			h.execution = value
		}
	}
	if h.role != "" {
		h.kind = cmp.Or(h.kind, "message")
	} else if h.id != "" {
		h.kind = cmp.Or(h.kind, itemReference)
	}
	return h
}

// The API adds kinds of item often, so they are told by their shape. A call or an output is the
// client's business unless the provider has run it.
func (h header) isCall() bool   { return h.isClients() && strings.HasSuffix(h.kind, "_call") }
func (h header) isOutput() bool { return h.isClients() && strings.HasSuffix(h.kind, "_output") }

func (h header) isClients() bool { return h.callID != "" && h.execution != `"server"` }

// side says whose an item is. One that shows nothing else is the model's, unless it comes last
// and so is what the model is to answer.
func (h header) side(last bool) engine.Role {
	switch {
	case h.role == "system" || h.role == "developer", h.kind == "configuration_update":
		return wire.RoleSystem
	case h.role == "assistant", h.isCall(), h.kind == "reasoning", h.kind == itemReference:
		return engine.RoleAssistant
	case h.isOutput(), h.kind == "function_call_output":
		return engine.RoleToolResult
	case h.role != "", last, strings.HasSuffix(h.kind, "_response"), strings.Contains(string(h.content), `"type":"input_`):
		return engine.RoleUser
	}
	return engine.RoleAssistant
}
