package chat

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire"
)

// Renderer passes on all that a client or a provider wrote, for servers that take it.
var Renderer = wire.Renderer{Name: wire.DefaultRenderer, Reads: API, Body: Render, Transparent: true}

func init() {
	wire.Register(Renderer)
	for name, p := range map[string]profile{
		"openai-strict/1": strictOpenAI, "mistral/1": mistral, "qwen/1": qwen, "gemini/1": gemini, "deepseek/1": deepSeek,
	} {
		wire.Register(wire.Renderer{Name: name, Reads: API, Body: p.body})
	}
}

// Render returns the request body. Messages come last, so that the body of each
// call in a session begins as the one before it did.
func Render(p wire.Prompt) []byte {
	var head engine.Object
	for name, value := range p.Fields.Members() {
		if p.MaxOutput > 0 && slices.Contains(outputCapFields, name) && !isEmpty(value) {
			value = engine.JSON(strconv.Itoa(p.MaxOutput))
		}
		head.Add(name, value)
	}
	head.Add("tools", p.Tools)
	head.Add("messages", "[")

	size := len(head) + len(p.System) + len(p.Addition)
	for _, e := range p.Messages {
		size += e.Size()
	}
	body := append(make([]byte, 0, size), head...)
	separated := func() []byte {
		if body[len(body)-1] == '[' {
			return body
		}
		return append(body, ',')
	}
	for _, message := range systemMessages(p) {
		body = append(separated(), message...)
	}
	ids := callIDs{used: map[string]int{}}
	for _, e := range p.Messages {
		m := &e.Message
		if m.Role == engine.RoleToolResult || len(m.Content) != 1 || m.Content[0].Type == engine.BlockToolCall {
			m = new(ids.rename(*m))
		}
		body = appendMessage(separated(), m, true)
	}
	return append(body, "]}"...)
}

// systemMessages folds the addition into the first system message, since some
// servers refuse a second one.
func systemMessages(p wire.Prompt) []engine.JSON {
	system := slices.Collect(p.System.Elements())
	switch {
	case p.Addition == "":
		return system
	case len(system) == 0:
		return []engine.JSON{SystemMessage(p.Addition)}
	}
	content := system[0].Get("content")
	if text, ok := content.Text(); ok {
		content = engine.JSONString(p.Addition + "\n\n" + text)
	} else {
		content = wire.Array(slices.AppendSeq([]engine.JSON{formatPart(engine.Text(p.Addition))}, content.Elements()))
	}
	system[0] = system[0].With("content", content)
	return system
}

// SystemMessage returns a system message with that text.
func SystemMessage(text string) engine.JSON {
	return engine.JSON(`{"role":"system"}`).With("content", engine.JSONString(text))
}

// FormatHistory returns messages, which must pass transcript.Validate, as a prompt
// would hold them.
func FormatHistory(messages []engine.Entry) []engine.JSON {
	ids := callIDs{used: map[string]int{}}
	formatted := make([]engine.JSON, len(messages))
	for i := range messages {
		formatted[i] = format(ids.rename(messages[i].Message), true)
	}
	return formatted
}

// callIDs gives each tool call of a prompt an id that is valid and unique. An id
// depends only on what came before it, so a longer prompt keeps the ids of a
// shorter one.
type callIDs struct {
	// used counts how often each id has been seen or given out.
	used map[string]int
	// round maps the latest calls' ids to what they became, in order.
	round map[string][]string
}

func (c *callIDs) rename(m engine.Message) engine.Message {
	if m.Role == engine.RoleToolResult {
		if renamed := c.round[m.ToolCallID]; len(renamed) > 0 {
			c.round[m.ToolCallID], m.ToolCallID = renamed[1:], renamed[0]
		}
		return m
	}
	if m.Role != engine.RoleAssistant || !slices.ContainsFunc(m.Content, isToolCall) {
		return m
	}
	c.round, m.Content = map[string][]string{}, slices.Clone(m.Content)
	for i, b := range m.Content {
		if isToolCall(b) {
			m.Content[i].ID = c.unique(b.ID)
			c.round[b.ID] = append(c.round[b.ID], m.Content[i].ID)
		}
	}
	return m
}

func (c *callIDs) unique(original string) string {
	id := original
	for !validCallID(id) || c.used[id] > 0 {
		c.used[original]++
		sum := sha256.Sum256(fmt.Appendf(nil, "%d:%s", c.used[original], original))
		id = fmt.Sprintf("call_%x", sum[:6])
	}
	c.used[id]++
	return id
}

func isToolCall(b engine.Block) bool { return b.Type == engine.BlockToolCall }

func validCallID(id string) bool {
	const maxLength = 40
	return id != "" && len(id) <= maxLength && !strings.ContainsFunc(id, func(r rune) bool {
		return r != '_' && r != '-' && (r < '0' || r > '9') && (r < 'a' || r > 'z') && (r < 'A' || r > 'Z')
	})
}
