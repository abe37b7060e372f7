// Package wire holds the neutral forms of a request, a prompt, a reply and a failure. Each API
// has a package below it, which translates both ways. The rest of the gateway knows only these.
package wire

import "github.com/turnpipe/turnpipe/engine"

// API reads and edits the parts of a request that stay in their API's own JSON: its settings,
// its system prompt and its tools. Translating those would lose what the gateway does not know.
type API interface {
	// Compose returns a request with no messages, for a call of the gateway's own. System,
	// maxOutput and temperature are left out where they are zero.
	Compose(model, system string, maxOutput int, temperature *float64) *Request
	// WithModel returns fields that name another model, or none if model is empty.
	WithModel(fields engine.JSON, model string) engine.JSON
	// WithOutputCap returns fields that have a cap on the reply, for a renderer to replace.
	WithOutputCap(fields engine.JSON) engine.JSON
	SystemTexts(system engine.JSON) []string
	ToolNames(tools engine.JSON) []string

	// Unsigned returns m without the reasoning that a provider checks a signature on, and
	// whether there was any.
	Unsigned(m engine.Message) (_ engine.Message, changed bool)
	// Echoed returns a client's echo of a reply, without what the gateway put into that reply
	// from another API, which no third provider is to get.
	Echoed(echo, reply engine.Message) engine.Message
	// Param names a part of a request's message, for an error.
	Param(index int, part MessagePart) string
}

// MessagePart is what can be wrong with a message that is well formed.
type MessagePart int

// The parts.
const (
	PartRole MessagePart = iota
	PartCalls
	PartCallID
)
