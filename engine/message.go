package engine

import (
	"slices"
	"strings"
)

// Role says who a message is from. Roles other than these survive unchanged in
// the transcript, and are left out of prompts.
type Role string

// The roles that the host understands.
const (
	RoleUser              Role = "user"
	RoleAssistant         Role = "assistant"
	RoleToolResult        Role = "toolResult"
	RoleCompactionSummary Role = "compactionSummary"
)

// BlockType says what a content block holds. Other types survive unchanged.
type BlockType string

// The block types that the host understands.
const (
	BlockText     BlockType = "text"
	BlockThinking BlockType = "thinking"
	BlockToolCall BlockType = "toolCall"
	BlockImage    BlockType = "image"
)

// Message is one message of a conversation. Decoding and encoding it as JSON
// loses nothing: what has no field here is kept in Extra.
type Message struct {
	Role    Role
	Content []Block
	// Name is the speaker, where a conversation has several.
	Name string
	// ToolCallID and ToolName say which call a tool result answers.
	ToolCallID string
	ToolName   string
	IsError    bool
	// Summary is the text of a compaction summary.
	Summary string
	// Timestamp is in Unix milliseconds. It never decides order.
	Timestamp int64
	// Extra is an object of all other fields.
	Extra JSON

	// plain records that the content was a string rather than one text block.
	plain bool
}

// Block is one piece of a message's content. Type says which fields apply.
type Block struct {
	Type BlockType
	// Text is the text of a text block.
	Text string
	// Thinking is a model's reasoning. Its signature is opaque, and void once
	// the reasoning is changed.
	Thinking          string
	ThinkingSignature string
	// ID, Name and Arguments (an object) describe a tool call.
	ID        string
	Name      string
	Arguments JSON
	// An image has base64 Data and a MIMEType, or a URL.
	Data     string
	MIMEType string
	URL      string
	// Extra is an object of all other fields.
	Extra JSON
}

// Entry is a message of a transcript, with its stable id.
type Entry struct {
	// ID is empty for a message that an engine made itself.
	ID string
	Message
	// Tokens is the host's count for the message as it was stored. Budgets are
	// in the same unit.
	Tokens int
	// Pinned entries are ones that the user wants in every prompt.
	Pinned bool
	// Sources is for a message that an engine made, in the result of assemble.
	Sources []Source
}

// Text returns a text block.
func Text(text string) Block { return Block{Type: BlockText, Text: text} }

// NewMessage returns a message that holds only text.
func NewMessage(role Role, text string) Message {
	if role == RoleCompactionSummary {
		return Message{Role: role, Summary: text}
	}
	return Message{Role: role, Content: []Block{Text(text)}, plain: role == RoleUser}
}

// Text returns the message's summary or its text blocks, a line break between them.
func (m Message) Text() string {
	if m.Role == RoleCompactionSummary {
		return m.Summary
	}
	if len(m.Content) == 1 {
		return m.Content[0].Text
	}
	var texts []string
	for _, b := range m.Content {
		if b.Type == BlockText {
			texts = append(texts, b.Text)
		}
	}
	return strings.Join(texts, "\n")
}

// ToolCalls returns the message's tool calls.
func (m Message) ToolCalls() []Block {
	var calls []Block
	for i := range m.Content {
		if m.Content[i].Type == BlockToolCall {
			calls = append(calls, m.Content[i])
		}
	}
	return calls
}

// Equal reports whether two messages say exactly the same.
func (m Message) Equal(o Message) bool {
	return m.Role == o.Role && m.Name == o.Name && m.ToolCallID == o.ToolCallID && m.ToolName == o.ToolName &&
		m.IsError == o.IsError && m.Summary == o.Summary && m.Timestamp == o.Timestamp && m.Extra == o.Extra &&
		(len(m.Content) == len(o.Content) && len(m.Content) > 0 && &m.Content[0] == &o.Content[0] || slices.Equal(m.Content, o.Content))
}

// Size is about how many bytes the message takes as JSON.
func (m Message) Size() int {
	const messageSyntax, blockSyntax = 48, 48
	size := messageSyntax + len(m.Name) + len(m.ToolCallID) + len(m.ToolName) + len(m.Summary) + len(m.Extra)
	for i := range m.Content {
		b := &m.Content[i]
		size += blockSyntax + len(b.Text) + len(b.Thinking) + len(b.ThinkingSignature) + len(b.ID) + len(b.Name) +
			len(b.Arguments) + len(b.Data) + len(b.URL) + len(b.Extra)
	}
	return size
}

// TotalTokens adds up the token counts of entries.
func TotalTokens(entries []Entry) int {
	total := 0
	for i := range entries {
		total += entries[i].Tokens
	}
	return total
}
