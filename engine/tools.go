package engine

import "context"

// Tool is a tool that an engine offers the model. The client never sees it or its calls.
type Tool struct {
	// Name has 1 to 64 letters, digits, hyphens and underscores. A client's tool of the same name wins.
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	// Parameters is the JSON Schema of an object. Without it the tool takes no arguments.
	Parameters JSON `json:"parameters,omitempty"`
}

// ToolCaller is an engine that has [Info.Tools]. An error that CallTool returns becomes
// an error result for the model, and does not count against the engine.
type ToolCaller interface {
	CallTool(context.Context, CallToolParams) (CallToolResult, error)
}

// CallToolParams are the arguments of [ToolCaller.CallTool]. Its runtime cannot change the session.
type CallToolParams struct {
	Call
	// ToolCallID is the same for every delivery of one call.
	ToolCallID string `json:"toolCallId"`
	Name       string `json:"name"`
	// Arguments is an object, as the model wrote it. Nothing has checked it against the tool's schema.
	Arguments JSON `json:"arguments"`
	// Messages and OpenTurnMessageCount are as in [AssembleParams], but an engine that shapes
	// the open turn also gets the step that came just before the call.
	Messages             []Entry `json:"-"`
	OpenTurnMessageCount int     `json:"openTurnMessageCount,omitempty"`
	// TokenBudget is how large a result can be before the model may get only an excerpt.
	TokenBudget int `json:"tokenBudget"`
}

// CallToolResult is the answer of [ToolCaller.CallTool].
type CallToolResult struct {
	// Content holds text and images.
	Content []Block `json:"content"`
	IsError bool    `json:"isError,omitempty"`
}

// TextResult returns a tool's result that holds only text.
func TextResult(text string) CallToolResult { return CallToolResult{Content: []Block{Text(text)}} }

// HiddenMember is true in the Extra of a message that the client has not seen: a reply that
// called only an engine's tools, or the result of such a call.
const HiddenMember = "hiddenFromClient"

// IsHidden reports whether the message has [HiddenMember].
func (m Message) IsHidden() bool { return m.Extra != "" && m.Extra.Get(HiddenMember) == "true" }
