package testmodel

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
)

// summaryInstruction is how the summariser's system message begins.
const summaryInstruction = "You summarise a conversation"

// Call is one chat request as the model received it.
type Call struct {
	Body     []byte
	Header   http.Header
	Model    string
	Stream   bool
	Messages []Message
	// Tokens is the prompt's size by the model's own count, after scaling.
	Tokens int
	// Summary says that the system message asks for a summary.
	Summary bool
	// Rejected is why the model refused the call, or empty.
	Rejected string
	// Context ends when the client goes, the call is answered or the test
	// ends. Anything that blocks a call must also wait on it.
	Context context.Context
}

// Message is one message of a call.
type Message struct {
	Role string
	// Text is the content, or its text parts joined by newlines.
	Text       string
	ToolCalls  []ToolCall
	ToolCallID string
	Images     int
	Raw        json.RawMessage
}

// ToolCall is a function call, in a request or in a response.
type ToolCall struct{ ID, Name, Arguments string }

// LastText returns the text of the last message, or "" if there is none.
func (c Call) LastText() string {
	if len(c.Messages) == 0 {
		return ""
	}
	return c.Messages[len(c.Messages)-1].Text
}

func (c Call) clone() Call {
	c.Body, c.Header, c.Messages = slices.Clone(c.Body), c.Header.Clone(), slices.Clone(c.Messages)
	for i := range c.Messages {
		m := &c.Messages[i]
		m.ToolCalls, m.Raw = slices.Clone(m.ToolCalls), slices.Clone(m.Raw)
	}
	return c
}

func (r *request) call(body []byte) Call {
	call := Call{Body: body, Model: r.Model, Stream: r.Stream}
	for _, m := range r.messages {
		view := Message{Role: m.Role, Text: m.text(), ToolCallID: m.ToolCallID, Images: m.images(), Raw: m.raw}
		for _, c := range m.ToolCalls {
			view.ToolCalls = append(view.ToolCalls, ToolCall{ID: c.ID, Name: c.Function.Name, Arguments: c.arguments()})
		}
		call.Summary = call.Summary || m.Role == "system" && strings.HasPrefix(view.Text, summaryInstruction)
		call.Messages = append(call.Messages, view)
	}
	return call
}
