package wire

import (
	"strings"

	"github.com/turnpipe/turnpipe/engine"
)

// Request is a client's request, parted into conversation and everything else.
type Request struct {
	// API is the one that System, Tools and Fields are written in.
	API    API
	Model  string
	Stream bool
	// WantsUsage says that the client asked for usage in its stream.
	WantsUsage bool
	// NoStore says that the provider is not to keep the prompt, and NoCalls that the model is not to call a tool.
	NoStore, NoCalls bool
	// MaxOutput is the client's cap on the reply, or 0.
	MaxOutput int

	// System is an array of the system and developer messages that come first, if there are any.
	System engine.JSON
	Tools  engine.JSON
	// Fields is an object of all other fields, as they go upstream.
	Fields engine.JSON

	Messages []engine.Message
	// Indexes holds where each of Messages stood in the request.
	Indexes []int
	// Instructions holds the system and developer messages that come later.
	Instructions []Instruction
}

// RoleSystem is that of a system or developer message in its place in a prompt. No
// transcript holds one.
const RoleSystem engine.Role = "system"

// Instruction is a system or developer message, with where it stood in the request.
type Instruction struct {
	engine.Message
	Index int
}

// AsUser returns an instruction for a backend that takes none after the conversation has begun.
func AsUser(instruction engine.Message) engine.Message {
	return engine.NewMessage(engine.RoleUser, "[System message]\n"+instruction.Text())
}

// HasTools reports whether the request offers any tool.
func (r *Request) HasTools() bool { return r.Tools.IsArray() && r.Tools != "[]" }

// FieldError is a field of a request that cannot be accepted.
type FieldError struct {
	Param, Problem string
}

func (e *FieldError) Error() string { return e.Param + " " + e.Problem }

// Under returns the error for the same field inside parent.
func (e *FieldError) Under(parent string) *FieldError {
	return &FieldError{Param: strings.TrimSuffix(parent+"."+e.Param, "."), Problem: e.Problem}
}
