package wire

import (
	"slices"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
)

// Carrier takes a prompt to a backend of another API, and notes what it cannot take.
type Carrier struct {
	// Fields is the request's, in the common form.
	Fields engine.JSON
	// Lost names what was left out, in the client's words.
	Lost []string
	// Refused is set if the request makes no sense without something that was left out.
	Refused *FieldError

	takes func(field string) bool
	// kept is the API whose own blocks the backend gets, if any. AsSent says that the client speaks it too.
	kept   API
	asSent bool
}

// Set gives a field of the common form the value of the client's field own, if it has one.
func (c *Carrier) Set(own, field string, value engine.JSON) {
	switch {
	case IsBlank(value):
	case c.Takes(field):
		c.Fields = c.Fields.With(field, value)
	default:
		c.Lose(own)
	}
}

// Takes reports whether the backend has a use for a field of the common form.
func (c *Carrier) Takes(field string) bool { return c.takes(field) }

// Lose notes something that the model does not get.
func (c *Carrier) Lose(name string) {
	// The names are the client's, and go back to it in a header.
	const maxNames, maxNameBytes = 32, 64
	name = strings.Join(strings.FieldsFunc(name[:min(len(name), maxNameBytes)], func(r rune) bool { return r <= ' ' || r > '~' || r == ',' }), "_")
	if len(c.Lost) < maxNames && !slices.Contains(c.Lost, name) {
		c.Lost = append(c.Lost, name)
	}
}

// LoseOthers notes each member of an object but the named ones. Prefix goes before its name.
func (c *Carrier) LoseOthers(prefix string, object engine.JSON, carried ...string) {
	for name, value := range object.Members() {
		if !IsBlank(value) && !slices.Contains(carried, name) {
			c.Lose(prefix + name)
		}
	}
}

// Refuse notes something that cannot be left out.
func (c *Carrier) Refuse(param, problem string) {
	if c.Refused == nil {
		c.Refused = &FieldError{Param: param, Problem: problem}
	}
}

// unportableText stands in for a block that only another API has.
const unportableText = "[Something was left out here that this model cannot read.]"

// Opaque returns a block that has no neutral form. Its API gets it back as it was.
func Opaque(api, kind string, native engine.JSON) engine.Block {
	return engine.Block{Type: engine.BlockType(api + ":" + kind), Extra: engine.ObjectOf(engine.JSON(api), native)}
}

// foreignOwner returns the API of an opaque block, unless that is kept or the common one.
func foreignOwner(b *engine.Block, kept API) API {
	if b.Type == engine.BlockText || b.Type == engine.BlockToolCall {
		return nil
	}
	name, _, opaque := strings.Cut(string(b.Type), ":")
	if !opaque || name == commonName || apis[name] == kept {
		return nil
	}
	return apis[name]
}

// messages returns a prompt's messages without the blocks that only other APIs have.
// Most prompts have none, and are returned as they are.
func (c *Carrier) messages(all []*engine.Entry) []*engine.Entry {
	first := slices.IndexFunc(all, c.isForeign)
	if first < 0 {
		return all
	}
	carried := slices.Clone(all[:first])
	for _, e := range all[first:] {
		switch {
		case !c.isForeign(e):
			carried = append(carried, e)
		case HasWords(e.Message):
			carried = append(carried, &engine.Entry{Message: c.message(inWords(e.Message))})
		case c.isKeptForAnother(e):
			c.message(e.Message) // it would be an empty reply
		default:
			carried = append(carried, &engine.Entry{Message: c.message(e.Message)})
		}
	}
	return carried
}

func (c *Carrier) isForeign(e *engine.Entry) bool {
	for i := range e.Content {
		if foreignOwner(&e.Content[i], c.kept) != nil {
			return true
		}
	}
	if e.Role != engine.RoleAssistant || !strings.Contains(string(e.Extra), keepKey) && !strings.Contains(string(e.Extra), wordsKey) {
		return false
	}
	if HasWords(e.Message) {
		isClientsOwn := c.asSent && TextOf(e.Extra.Get(keepKey)) == c.kept.Name()
		return !isClientsOwn
	}
	return c.isKeptForAnother(e)
}

func (c *Carrier) isKeptForAnother(e *engine.Entry) bool {
	owner := TextOf(e.Extra.Get(keepKey))
	return owner != "" && apis[owner] != c.kept
}

func (c *Carrier) message(m engine.Message) engine.Message {
	blocks := make([]engine.Block, 0, len(m.Content))
	for _, b := range m.Content {
		owner := foreignOwner(&b, c.kept)
		if owner == nil {
			blocks = append(blocks, b)
			continue
		}
		if portable, can := owner.Portable(b); can && m.Role != engine.RoleAssistant {
			blocks = append(blocks, portable)
			continue
		}
		c.Lose("content." + strings.TrimPrefix(string(b.Type), owner.Name()+":"))
		if m.Role == engine.RoleUser || m.Role == engine.RoleToolResult {
			blocks = append(blocks, engine.Text(unportableText))
		}
	}
	m.Content = blocks
	return Common().WithAttachments(m)
}

// InstructionsAsUser returns messages for a backend that may take no instruction once the
// conversation has begun, as many chat templates do not.
func InstructionsAsUser(messages []*engine.Entry) (carried []*engine.Entry) {
	for _, e := range messages {
		switch {
		case e.Role != RoleSystem:
			carried = append(carried, e)
		case strings.TrimSpace(e.Text()) != "":
			carried = append(carried, &engine.Entry{Message: AsUser(e.Message)})
		}
	}
	return carried
}

// loseAttachments notes the blocks, other than text, of users and tools that shown is false of.
func (c *Carrier) loseAttachments(messages []*engine.Entry, shown func(engine.Role, engine.Block) bool) {
	for _, e := range messages {
		for i := range e.Content {
			b := &e.Content[i]
			if b.Type == engine.BlockText || e.Role == engine.RoleAssistant || shown(e.Role, *b) {
				continue
			}
			place := "content."
			if e.Role == engine.RoleToolResult {
				place = "tool_result."
			}
			c.Lose(place + strings.TrimPrefix(string(b.Type), commonName+":"))
		}
	}
}

// NotShown names the parts of a reply that only its backend's API has, and so a client of another does not get.
func NotShown(client API, reply engine.Message) []string {
	var c Carrier
	for _, b := range reply.Content {
		if owner, kind, opaque := strings.Cut(string(b.Type), ":"); opaque && owner != client.Name() && kind != "reasoning" {
			c.Lose("reply." + kind)
		}
	}
	for _, name := range []string{"annotations", "images", "audio"} {
		if value := reply.Extra.Get(commonName).Get(name); client != Common() && !IsBlank(value) && value != "[]" {
			c.Lose("reply." + name)
		}
	}
	return c.Lost
}
