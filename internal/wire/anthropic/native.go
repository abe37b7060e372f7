package anthropic

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire"
)

// maxNativeLength is more than any id or name that the API has given out.
const maxNativeLength = 256

// nativePrompt is a prompt for a client of this API. As far as the gateway has not edited it, it
// is the client's own. From there on it is made valid.
type nativePrompt struct {
	prompt
	// waiting holds system messages that have lost their place. One must come right before a reply.
	waiting *message
	// paired is from [pairedServerTools].
	paired map[engine.JSON]bool
	// unhashed holds what has been added since the prefix was last needed.
	unhashed []message
	// editedFrom is as in [wire.Prompt]. Added counts the messages so far, and before is the role of the last.
	editedFrom, added int
	before            engine.Role
}

// nativeSetup is all that a prompt's messages and its hash depend on, beside those messages.
type nativeSetup struct {
	tools, system    engine.JSON
	addition, paired string
	editedFrom       int
}

func renderNative(p wire.Prompt) []byte {
	tools, system := contentBlocks(p.Tools), contentBlocks(p.System)
	setup := nativeSetup{tools: p.Tools, system: p.System, addition: p.Addition, editedFrom: p.EditedFrom}
	// The client cannot declare tools for calls that it has never seen.
	if len(tools) == 0 && slices.ContainsFunc(p.Messages, func(e *engine.Entry) bool { return e.IsHidden() }) {
		tools, p.Fields = bareTools(p), p.Fields.With("tool_choice", `{"type":"none"}`)
		setup.tools = blockArray(tools)
	}
	// An addition comes last, so the client's system prompt is still read from the cache when it changes.
	system = append(system, textBlocks(p.Addition)...)
	a := &nativePrompt{
		prompt:   prompt{prefix: newPrefixHash(), ids: wire.NewCallIDs(maxNativeLength), edited: p.Addition != ""},
		unhashed: []message{{role: "tools", blocks: tools}, {role: "system", blocks: system}}, editedFrom: p.EditedFrom, paired: pairedServerTools(p),
	}
	setup.paired = string(wire.Array(slices.Sorted(maps.Keys(a.paired))))
	a, settled := wire.ListMessages(p, setup, a)
	a.tools, a.system = tools, system
	a.placeWaiting()
	if p.Memo != nil {
		p.Memo.Prefix = a.hash()
	}
	fields := a.nativeFields(p)
	a.keepMarkers(fields.Get("cache_control").IsObject())

	body := make(engine.Object, 0, len(fields)+len(p.Tools)+len(p.System)+len(p.Addition)+len(`,"tools":,"system":,"messages":[`))
	body.AddAll(fields)
	body.Add("tools", cmp.Or(blockArray(a.tools), p.Tools))
	if p.Addition == "" && !p.System.IsArray() {
		body.Add("system", p.System)
	} else {
		body.Add("system", cmp.Or(blockArray(a.system), p.System))
	}
	return p.EndWithArray(body, "messages", nil, settled, appendMessages(nil, a.messages))
}

// appendMessages writes each with a comma after it.
func appendMessages(dst []byte, messages []message) []byte {
	for _, m := range messages {
		written := engine.Object(append(dst, '{'))
		written.AddText("role", string(m.role))
		written.Add("content", contentAs(m.blocks, m.asString))
		written.AddAll(m.rest)
		dst = append(written.Close(), ',')
	}
	return dst
}

// Add implements [wire.List].
func (a *nativePrompt) Add(e *engine.Entry) {
	a.added++
	a.edited = a.edited || a.added == a.editedFrom
	a.addNative(e.Message, a.before)
	a.before = e.Role
}

// Settle implements [wire.List]. It keeps the last message that has blocks, which the next may join and the
// end's cache marker may go to, and all from the first marker, which later ones can crowd out.
func (a *nativePrompt) Settle(dst []byte) []byte {
	a.hash()
	end := 0
	for i, m := range a.messages {
		if len(m.blocks) > 0 {
			end = i
		}
		if hasMarker(m.blocks) {
			break
		}
	}
	dst = appendMessages(dst, a.messages[:end])
	a.messages = cloneMessages(a.messages[end:])
	return dst
}

// Clone implements [wire.List], for a prompt that has just been settled.
func (a *nativePrompt) Clone() *nativePrompt {
	clone := *a
	clone.messages, clone.ids, clone.prefix = cloneMessages(a.messages), a.ids.Clone(), a.prefix.clone()
	if a.waiting != nil {
		clone.waiting = &cloneMessages([]message{*a.waiting})[0]
	}
	return &clone
}

func cloneMessages(messages []message) []message {
	messages = slices.Clone(messages)
	for i := range messages {
		messages[i].blocks = cloneBlocks(messages[i].blocks)
	}
	return messages
}

func cloneBlocks(blocks []block) []block {
	blocks = slices.Clone(blocks)
	for i := range blocks {
		blocks[i].content = cloneBlocks(blocks[i].content)
	}
	return blocks
}

func (a *nativePrompt) addNative(m engine.Message, before engine.Role) {
	notes := m.Extra.Get(extraKey)
	next := message{role: engine.RoleUser, rest: notes.Get(restKey), asString: notes.Get(stringKey) != ""}
	joins := false
	switch m.Role {
	case engine.RoleAssistant:
		a.addReply(m, next)
		return
	case engine.RoleToolResult:
		next.blocks, next.asString = []block{nativeResult(a.ids.Rename(m), notes)}, false
		joins = notes.Get(apartKey) == ""
	case engine.RoleCompactionSummary:
		next.blocks = textBlocks(wire.FramedSummary(m.Summary))
	case wire.RoleSystem:
		next.role, next.blocks = m.Role, nativeBlocks(m, notes)
		a.addInstruction(next)
		return
	default:
		if next.blocks = nativeBlocks(m, notes); len(next.blocks) == 0 {
			next.blocks = textBlocks(blankText)
		}
		joins = notes.Get(joinsKey) != ""
		a.lacksThinking = a.lacksThinking && joins
	}
	a.append(next, joins && before == engine.RoleToolResult)
}

// append also joins the neighbours of one role that an edit has made, which some servers refuse.
func (a *nativePrompt) append(next message, joins bool) {
	a.unhashed = append(a.unhashed, next)
	if last := len(a.messages) - 1; joins || a.edited && last >= 0 && a.messages[last].role == next.role {
		a.messages[last].blocks = append(a.messages[last].blocks, next.blocks...)
	} else {
		a.messages = append(a.messages, next)
	}
}

func (a *nativePrompt) addInstruction(m message) {
	switch {
	case !a.edited:
		a.append(m, false)
	case a.waiting == nil:
		a.waiting = &m
	default:
		a.waiting.blocks = append(a.waiting.blocks, m.blocks...)
		a.waiting.rest = cmp.Or(m.rest, a.waiting.rest)
	}
}

func (a *nativePrompt) placeWaiting() {
	if last := len(a.messages) - 1; a.waiting != nil && last >= 0 && a.messages[last].role == engine.RoleUser {
		a.append(*a.waiting, false)
		a.waiting = nil
	}
}

func (a *nativePrompt) addReply(m engine.Message, next message) {
	if len(a.messages) == 0 && a.edited {
		a.append(message{role: engine.RoleUser, blocks: textBlocks(openingText)}, false)
	}
	a.placeWaiting()
	notes := m.Extra.Get(extraKey)
	next.role, next.blocks = m.Role, nativeBlocks(a.ids.Rename(m), notes)
	signed := slices.IndexFunc(m.Content, isSigned)
	voided := signed >= 0 && a.edited && wire.TextOf(m.Content[signed].Extra.Get(extraKey).Get("prefix")) != a.hash()
	if voided {
		next.blocks = slices.DeleteFunc(next.blocks, block.isThinking)
	}
	a.lacksThinking = a.lacksThinking || (voided || isForeign(notes)) && slices.ContainsFunc(m.Content, wire.IsToolCall)
	if a.edited {
		next.blocks = a.withoutLooseEnds(next.blocks)
	}
	start := 0
	for split := range notes.Get(splitsKey).Elements() {
		if end := wire.Count(split); len(next.blocks) == len(m.Content) && start < end && end < len(next.blocks) {
			a.append(message{role: m.Role, blocks: slices.Clip(next.blocks[start:end])}, false)
			start = end
		}
	}
	if next.blocks = next.blocks[start:]; len(next.blocks) > 0 {
		a.append(next, false)
	}
}

// isForeign takes a message's notes. An excerpt, or one that another API brought, has none.
func isForeign(notes engine.JSON) bool { return notes == "" || notes.Get(foreignKey) != "" }

// pairedServerTools returns the ids of the calls to Anthropic's own tools that a prompt has whole. A result can
// come a reply after its call, so a call in the last reply needs none.
func pairedServerTools(p wire.Prompt) map[engine.JSON]bool {
	if p.EditedFrom == 0 && p.Addition == "" {
		return nil
	}
	paired, called := map[engine.JSON]bool{}, map[engine.JSON]bool{}
	var latest []engine.JSON
	for _, e := range p.Messages {
		if e.Role != engine.RoleAssistant {
			continue
		}
		latest = nil
		for i := range e.Content {
			if b := &e.Content[i]; strings.HasSuffix(string(b.Type), "_tool_use") {
				id := b.Extra.Get(extraKey).Get("id")
				called[id], latest = true, append(latest, id)
			} else if len(called) == 0 {
				continue
			} else if id := b.Extra.Get(extraKey).Get("tool_use_id"); called[id] {
				paired[id] = true
			}
		}
	}
	for _, id := range latest {
		paired[id] = true
	}
	return paired
}

// withoutLooseEnds takes out of a reply what points at something that an edit may have taken: half of a call
// to one of Anthropic's tools, and citations that name a document by its place in the prompt.
func (a *nativePrompt) withoutLooseEnds(blocks []block) (kept []block) {
	for _, b := range blocks {
		switch kind := b.kind(); {
		case strings.HasSuffix(kind, "_tool_use") && !a.paired[b.json.Get("id")]:
			continue
		case strings.HasSuffix(kind, "_tool_result") && !a.paired[b.json.Get("tool_use_id")]:
			continue
		case kind == "text" && b.json.Get("citations").IsArray():
			b.json = b.json.With("citations", wire.ArrayOrAbsent(slices.DeleteFunc(slices.Collect(b.json.Get("citations").Elements()), func(c engine.JSON) bool {
				return c.Get("document_index") != "" || c.Get("search_result_index") != ""
			})))
		}
		kept = append(kept, b)
	}
	return kept
}

// hash returns that of the prompt so far.
func (a *nativePrompt) hash() string {
	for _, m := range a.unhashed {
		a.prefix.add(string(m.role), m.blocks...)
	}
	a.unhashed = nil
	return a.prefix.String()
}

// nativeFields changes the client's only where the gateway's changes would make them invalid.
func (a *nativePrompt) nativeFields(p wire.Prompt) engine.JSON {
	fields, thinking := p.Fields, p.Fields.Get("thinking")
	if p.MaxOutput > 0 && fields.Get("max_tokens") != "0" {
		fields = fields.With("max_tokens", wire.Number(p.MaxOutput))
	}
	if thinking.Get("type") != `"enabled"` {
		return fields
	}
	if p.MaxOutput > 0 {
		thinking = fitBudget(thinking, p.MaxOutput)
	}
	if thinking != "" && !a.lacksThinking {
		return fields.With("thinking", thinking)
	}
	// Without thinking, the API refuses to be asked to clear any.
	management := fields.Get("context_management")
	edits := slices.DeleteFunc(slices.Collect(management.Get("edits").Elements()), func(edit engine.JSON) bool {
		return strings.HasPrefix(wire.TextOf(edit.Get("type")), "clear_thinking")
	})
	return fields.Without("thinking").With("context_management", management.With("edits", wire.ArrayOrAbsent(edits)))
}

// contentBlocks parts blocks or tools from their markers. A string is one block of text.
func contentBlocks(content engine.JSON) (blocks []block) {
	if len(content) > len(`""`) && content[0] == '"' {
		return []block{{json: engine.ObjectOf("type", `"text"`, "text", content)}}
	}
	for element := range content.Elements() {
		b := block{json: element}
		if strings.Contains(string(element), `_control":`) { // most have none, and its rarest byte is the quickest to miss
			b.marker = element.Get("cache_control")
		}
		if b.marker != "" {
			b.json = element.Without("cache_control")
		}
		blocks = append(blocks, b)
	}
	return blocks
}

// contentAs gives one block of bare text as a string, if it came as one.
func contentAs(blocks []block, asString bool) engine.JSON {
	switch {
	case asString && len(blocks) == 0:
		return `""`
	case asString && len(blocks) == 1 && blocks[0].marker == "" && blocks[0].kind() == "text":
		return blocks[0].json.Get("text")
	}
	return cmp.Or(blockArray(blocks), "[]")
}

func nativeResult(m engine.Message, notes engine.JSON) block {
	rest := notes.Get(resultKey)
	result := block{marker: rest.Get("cache_control"), content: nativeBlocks(m, notes)}
	if m.IsError && len(result.content) == 0 && notes == "" {
		result.content = textBlocks(blankText)
	}
	written := engine.Object(`{"type":"tool_result"`)
	written.AddText("tool_use_id", m.ToolCallID)
	written.Add("is_error", wire.Flag(m.IsError))
	written.AddAll(rest, "cache_control")
	if asString := notes.Get(stringKey) != ""; asString || len(result.content) == 0 && notes != "" && notes.Get(absentKey) == "" {
		written.Add("content", contentAs(result.content, asString))
		result.content = nil
	}
	result.json = written.JSON()
	return result
}

// nativeBlocks undoes [parseContent]. Notes is absent for a message that this API did not bring.
func nativeBlocks(m engine.Message, notes engine.JSON) (blocks []block) {
	var markers map[string]engine.JSON
	if noted := notes.Get(markersKey); noted != "" {
		markers = maps.Collect(noted.Members())
	}
	for i, b := range m.Content {
		if b.Type == engine.BlockText && (b.Text == "" || isForeign(notes) && strings.TrimSpace(b.Text) == "") {
			continue
		}
		if written := nativeBlock(b); written != "" {
			blocks = append(blocks, block{json: written, marker: markers[strconv.Itoa(i)]})
		}
	}
	return blocks
}

// nativeBlock undoes [parseBlock]. It is absent for another model's reasoning.
func nativeBlock(b engine.Block) engine.JSON {
	written := make(engine.Object, 0, engine.Message{Content: []engine.Block{b}}.Size())
	rest := b.Extra.Get(extraKey)
	switch {
	case b.Type == engine.BlockText:
		written.AddText("type", "text")
		written.AddText("text", b.Text)
	case b.Type == engine.BlockToolCall:
		written.AddText("type", "tool_use")
		written.AddText("id", b.ID)
		written.AddText("name", cmp.Or(wire.PlainName(b.Name, maxNativeLength), "unnamed_tool"))
		written.Add("input", cmp.Or(b.Arguments, "{}"))
	case b.Type == engine.BlockImage:
		written.AddAll(imageBlock(b).json)
	case isSigned(b) && b.Extra.Get("redacted") == "true":
		written.AddText("type", "redacted_thinking")
		written.AddText("data", b.ThinkingSignature)
	case isSigned(b):
		written.AddText("type", "thinking")
		written.AddText("thinking", b.Thinking)
		written.AddText("signature", b.ThinkingSignature)
	case rest != "", b.Type == engine.BlockThinking:
		return rest
	default:
		if attachment := contentOf(engine.Message{Content: []engine.Block{b}}); len(attachment) > 0 {
			return attachment[0].json
		}
	}
	if b.Type == engine.BlockThinking {
		rest = rest.Without("prefix", "text_offset", "call_offset")
	}
	written.AddAll(rest)
	return written.JSON()
}
