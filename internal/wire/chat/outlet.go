package chat

import (
	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/internal/wire"
)

// Reply is a model's complete answer.
type Reply struct {
	// Completion is a chat.completion object: the upstream's body, or its
	// stream folded into one. choices[0].message is always an object, and each
	// of its tool calls has an id of its own and string arguments.
	Completion []byte
	// Held is what Relay has not been given: the first chunk with a finish
	// reason and all after it. The caller sends these, then [DONE], once the
	// reply is durable. It is nil without a Relay.
	Held [][]byte
	// FinishReason is the first choice's. It is "tool_calls" where the upstream
	// said "stop" beside tool calls; Completion keeps the upstream's word.
	FinishReason string
	// Layout is empty for a reply that came as chat, whose blocks have one order.
	Layout wire.Layout
	// The counts are 0 when unknown.
	PromptTokens, CompletionTokens int
}

// Outlet decides which chunks the client gets now, later or never.
type Outlet struct {
	// Relay is nil unless the client wants a stream.
	Relay     func(chunk []byte) error
	HideUsage bool
	// Err is Relay's own error, which the caller is to get untouched.
	Err error
	// Layout is for the reader to fill in.
	Layout wire.Layout
	held   [][]byte // bounded by the size of the reply
}

func (o *Outlet) send(chunk string) error {
	if o.Relay == nil {
		return nil
	}
	choices := gjson.Get(chunk, "choices")
	if o.HideUsage {
		if usage := gjson.Get(chunk, "usage"); usage.IsObject() && !choices.Get("0").Exists() {
			return nil
		} else if usage.Exists() {
			chunk = unset(chunk, "usage")
		}
	}
	if len(o.held) > 0 || anyFinished(choices) {
		o.held = append(o.held, []byte(chunk))
		return nil
	}
	o.Err = o.Relay([]byte(chunk))
	return o.Err
}

func anyFinished(choices gjson.Result) bool {
	for _, choice := range choices.ForEach {
		if choice.Get("finish_reason").Str != "" {
			return true
		}
	}
	return false
}

// reply describes a completion whose chunks have all been through o.
func (o *Outlet) reply(completion string) *Reply {
	usage := gjson.Get(completion, "usage")
	return &Reply{
		Completion:       []byte(completion),
		Held:             o.held,
		Layout:           o.Layout,
		FinishReason:     finishReason(gjson.Get(completion, "choices.0")),
		PromptTokens:     TokenCount(usage.Get("prompt_tokens")),
		CompletionTokens: TokenCount(usage.Get("completion_tokens")),
	}
}

// finishReason reads a whole choice's finish reason for what it means.
func finishReason(choice gjson.Result) string {
	reason := choice.Get("finish_reason").Str
	switch {
	case reason != "" && reason != "stop":
		return reason
	case choice.Get("message.tool_calls.0").Exists():
		return "tool_calls"
	}
	return "stop"
}
