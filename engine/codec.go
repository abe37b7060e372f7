package engine

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
)

// One rule makes the JSON form lossless: a member goes to a typed field only if
// it has that field's type and is not zero. Everything else stays in Extra, and
// on the way out a typed field that is set wins over Extra.

// field ties a member's name to the string that holds it.
type field struct {
	name  string
	value *string
}

func (m *Message) fields() [5]field {
	return [...]field{
		{"role", (*string)(&m.Role)}, {"name", &m.Name},
		{"toolCallId", &m.ToolCallID}, {"toolName", &m.ToolName}, {"summary", &m.Summary},
	}
}

// fields depends on the type, since unknown blocks may use the same names for
// other things. The first field of a text or thinking block is always written.
func (b *Block) fields() []field {
	switch b.Type {
	case BlockText:
		return []field{{"text", &b.Text}}
	case BlockThinking:
		return []field{{"thinking", &b.Thinking}, {"thinkingSignature", &b.ThinkingSignature}}
	case BlockToolCall:
		return []field{{"id", &b.ID}, {"name", &b.Name}}
	case BlockImage:
		return []field{{"data", &b.Data}, {"mimeType", &b.MIMEType}, {"url", &b.URL}}
	}
	return nil
}

// assign stores value in the field called name, if there is one that fits.
func assign(fields []field, name string, value JSON) bool {
	i := slices.IndexFunc(fields, func(f field) bool { return f.name == name })
	if i < 0 {
		return false
	}
	*fields[i].value, _ = value.Text()
	return *fields[i].value != ""
}

// constant returns the one of known that name equals, or else name. Every step compares these
// for all of a session, and two strings at one address are equal without a look at their bytes.
func constant[S ~string](name S, known ...S) S {
	if i := slices.Index(known, name); i >= 0 {
		return known[i]
	}
	return name
}

// MarshalJSON implements [json.Marshaler].
func (m Message) MarshalJSON() ([]byte, error) {
	out := make(Object, 0, m.Size())
	for _, f := range m.fields() {
		out.addUnlessEmpty(f.name, *f.value)
	}
	switch {
	case m.plain && len(m.Content) == 1 && m.Content[0] == Text(m.Content[0].Text):
		out.AddText("content", m.Content[0].Text)
	case m.Content != nil:
		list := []byte{'['}
		for i := range m.Content {
			if i > 0 {
				list = append(list, ',')
			}
			list = append(list, m.Content[i].encode()...)
		}
		out.Add("content", JSON(append(list, ']')))
	}
	if m.IsError {
		out.Add("isError", "true")
	}
	if m.Timestamp != 0 {
		out.Add("timestamp", JSON(strconv.FormatInt(m.Timestamp, 10)))
	}
	return out.closeWith(m.Extra), nil
}

// UnmarshalJSON implements [json.Unmarshaler].
func (m *Message) UnmarshalJSON(data []byte) error {
	j, err := ParseJSON(data)
	if err != nil {
		return err
	}
	return m.decode(j)
}

func (m *Message) decode(j JSON) error {
	*m = Message{}
	fields := m.fields()
	var extra Object
	for name, value := range j.Members() {
		var typed bool
		switch name {
		case "content":
			typed = m.decodeContent(value)
		case "isError":
			m.IsError = value == "true"
			typed = m.IsError
		case "timestamp":
			if ms, err := strconv.ParseInt(string(value), 10, 64); err == nil && ms != 0 {
				m.Timestamp, typed = ms, true
			}
		default:
			typed = assign(fields[:], name, value)
		}
		if !typed {
			extra.Add(name, value)
		}
	}
	m.Extra, m.Role = extra.JSON(), constant(m.Role, RoleUser, RoleAssistant, RoleToolResult)
	if m.Role == "" {
		return errors.New(`a message must be an object with a "role" string`)
	}
	return nil
}

func (m *Message) decodeContent(j JSON) bool {
	if text, ok := j.Text(); ok {
		m.Content, m.plain = []Block{Text(text)}, true
		return true
	}
	if !j.IsArray() {
		return false
	}
	blocks := []Block{}
	for element := range j.Elements() {
		var b Block
		if b.decode(element) != nil {
			return false
		}
		blocks = append(blocks, b)
	}
	m.Content, m.plain = blocks, false
	return true
}

// MarshalJSON implements [json.Marshaler].
func (b Block) MarshalJSON() ([]byte, error) { return b.encode(), nil }

func (b *Block) encode() []byte {
	var out Object
	out.addUnlessEmpty("type", string(b.Type))
	for _, f := range b.fields() {
		if f.name == string(b.Type) && b.Extra.Get(f.name) == "" {
			out.AddText(f.name, *f.value)
		} else {
			out.addUnlessEmpty(f.name, *f.value)
		}
	}
	out.Add("arguments", b.Arguments)
	return out.closeWith(b.Extra)
}

// UnmarshalJSON implements [json.Unmarshaler].
func (b *Block) UnmarshalJSON(data []byte) error {
	j, err := ParseJSON(data)
	if err != nil {
		return err
	}
	return b.decode(j)
}

func (b *Block) decode(j JSON) error {
	kind, _ := j.Get("type").Text()
	if kind == "" {
		return errors.New(`a content block must be an object with a "type" string`)
	}
	*b = Block{Type: constant(BlockType(kind), BlockText, BlockToolCall, BlockThinking)}
	fields := b.fields()
	var extra Object
	for name, value := range j.Members() {
		switch {
		case name == "type", assign(fields, name, value):
		case name == kind && value == `""` && (b.Type == BlockText || b.Type == BlockThinking):
		case name == "arguments" && b.Type == BlockToolCall && value.IsObject():
			b.Arguments = value
		default:
			extra.Add(name, value)
		}
	}
	b.Extra = extra.JSON()
	return nil
}

// MarshalJSON implements [json.Marshaler], as {"id", "message", "tokens", "pinned"}.
func (e Entry) MarshalJSON() ([]byte, error) {
	message, err := e.Message.MarshalJSON()
	out := make(Object, 0, len(message)+len(e.ID)+48)
	out.addUnlessEmpty("id", e.ID)
	out.Add("message", JSON(message))
	if e.Tokens != 0 {
		out.Add("tokens", JSON(strconv.Itoa(e.Tokens)))
	}
	if e.Pinned {
		out.Add("pinned", "true")
	}
	return out.Close(), err
}

// UnmarshalJSON implements [json.Unmarshaler].
func (e *Entry) UnmarshalJSON(data []byte) error {
	j, err := ParseJSON(data)
	if err != nil {
		return err
	}
	*e = Entry{}
	var message JSON
	for name, value := range j.Members() {
		switch name {
		case "id":
			e.ID, _ = value.Text()
		case "message":
			message = value
		case "tokens":
			if e.Tokens, err = strconv.Atoi(string(value)); err != nil {
				return fmt.Errorf(`an entry's "tokens" must be an integer: %w`, err)
			}
		case "pinned":
			e.Pinned = value == "true"
		}
	}
	return e.decode(message)
}

// addUnlessEmpty leaves out a typed field that is not set.
func (o *Object) addUnlessEmpty(name, text string) {
	if text != "" {
		o.AddText(name, text)
	}
}

// closeWith adds those members of extra that are not there yet, and ends the object.
func (o Object) closeWith(extra JSON) []byte {
	if extra != "" {
		var written []string
		for name := range o.JSON().Members() {
			written = append(written, name)
		}
		o.AddAll(extra, written...)
	}
	return o.Close()
}
