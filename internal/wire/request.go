package wire

import (
	"fmt"
	"strconv"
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
	// Structured says that the text of the reply is to be one JSON value.
	Structured bool
	// Compacts says that the reply is to be a summary of the history, which the client will send in its place.
	Compacts bool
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
	// Interwoven says that what some reply and the elements after it mean may depend on the rest of the request.
	Interwoven bool

	// Referrer is set if the request names earlier replies that it does not hold.
	Referrer Referrer
	// Previous is the id of the reply that the request goes on from, if it has only what came since.
	Previous string
}

// Referrer is a request that names earlier replies, or parts of them, by their ids.
type Referrer interface {
	// IDs returns those that it names, the latest first.
	IDs() []string
	// Resolve returns the request with the parts that find has a reply for. Inherited is that
	// of the request that Previous answered.
	Resolve(find func(id string) (engine.Message, bool), inherited Setup) (*Request, *FieldError)
}

// Setup is the System and the Tools of a request.
type Setup struct{ System, Tools engine.JSON }

// Referable is an API whose clients can name an earlier reply and leave it out.
type Referable interface {
	// Previous returns [Request.Previous] from a body that has not been parsed.
	Previous(body engine.JSON) string
	// ReplyIDs returns the ids by which a later request may name a reply or its parts.
	ReplyIDs(req *Request, reply Reply) []string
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

// IsStructured takes the format that a request asks its reply to have, in any API.
func IsStructured(format engine.JSON) bool {
	return format.IsObject() && format.Get("type") != `"text"`
}

// FieldError is a field of a request that cannot be accepted.
type FieldError struct {
	Param, Problem string
	// TooLong says that the field is a history which its client could shorten.
	TooLong bool
}

func (e *FieldError) Error() string { return e.Param + " " + e.Problem }

// Under returns the error for the same field inside parent.
func (e *FieldError) Under(parent string) *FieldError {
	return &FieldError{Param: strings.TrimSuffix(parent+"."+e.Param, "."), Problem: e.Problem}
}

// MaxModelBytes bounds a model's name, which every logged prompt repeats.
const MaxModelBytes = 512

// NewRequest reads the fields that every API has. Caps are its names for the cap on a reply.
func NewRequest(api API, fields engine.JSON, caps ...string) (*Request, *FieldError) {
	r := &Request{API: api, Fields: fields, Model: TextOf(fields.Get("model"))}
	if r.Model == "" || len(r.Model) > MaxModelBytes {
		return nil, &FieldError{Param: "model", Problem: fmt.Sprintf("must be the name of a model, of at most %d bytes", MaxModelBytes)}
	}
	for _, name := range caps {
		if value := fields.Get(name); !IsBlank(value) {
			limit, err := strconv.ParseFloat(string(value), 64)
			if err != nil {
				return nil, &FieldError{Param: name, Problem: "must be a number"}
			}
			r.MaxOutput = max(r.MaxOutput, int(min(limit, 1<<30))) // some servers take -1 for no cap
		}
	}
	stream := fields.Get("stream")
	if !IsBlank(stream) && stream != "true" && stream != "false" {
		return nil, &FieldError{Param: "stream", Problem: "must be true or false"}
	}
	r.Stream = stream == "true"
	return r, nil
}

// Take parts the named members of a body from the rest, in one pass.
func Take(body engine.JSON, members map[string]*engine.JSON) (rest engine.JSON, _ *FieldError) {
	if !body.IsObject() {
		return "", &FieldError{Param: "body", Problem: "must be a JSON object"}
	}
	var others engine.Object
	for name, value := range body.Members() {
		if member := members[name]; member != nil {
			*member = value
		} else {
			others.Add(name, value)
		}
	}
	if tools := members["tools"]; tools != nil && !tools.IsArray() && !IsBlank(*tools) {
		return "", &FieldError{Param: "tools", Problem: "must be an array"}
	}
	return others.JSON(), nil
}

// CheckCount refuses anything but an array of 1 to limit elements, for the field with that name.
func CheckCount(name string, messages engine.JSON, limit int) *FieldError {
	count := 0
	for range messages.Elements() {
		if count++; count > limit {
			return TooManyMessages(name, limit)
		}
	}
	if count == 0 {
		return &FieldError{Param: name, Problem: "must be an array of at least one message"}
	}
	return nil
}

// TooManyMessages is the error of [CheckCount] for an array that is too long.
func TooManyMessages(name string, limit int) *FieldError {
	return &FieldError{Param: name, Problem: fmt.Sprintf("holds more than the limit of %d messages (max-messages)", limit), TooLong: true}
}

// ParseList reads each element of the array with that name.
func ParseList(name string, list engine.JSON, parse func(engine.JSON) (engine.Block, *FieldError)) ([]engine.Block, *FieldError) {
	if !list.IsArray() {
		return nil, &FieldError{Param: name, Problem: "must be an array"}
	}
	blocks := []engine.Block{}
	for element := range list.Elements() {
		block, err := parse(element)
		if err != nil {
			return nil, err.Under(fmt.Sprintf("%s[%d]", name, len(blocks)))
		}
		blocks = append(blocks, block)
	}
	return blocks, nil
}
