package openai

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
)

// MaxModelBytes bounds a model's name, which every logged prompt repeats.
const MaxModelBytes = 512

// outputCapFields are the two names of the cap on a reply's length.
var outputCapFields = []string{"max_completion_tokens", "max_tokens"}

// Request is a chat request, parted into conversation and everything else.
type Request struct {
	Model  string
	Stream bool
	// WantsUsage says that the client asked for usage in its stream.
	WantsUsage bool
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

// ParseRequest reads the body of a chat request.
func ParseRequest(body engine.JSON, maxMessages int) (*Request, *FieldError) {
	if !body.IsObject() {
		return nil, &FieldError{Param: "body", Problem: "must be a JSON object"}
	}
	r := &Request{}
	var fields members
	var messages engine.JSON
	for name, value := range body.Members() {
		switch name {
		case "messages":
			messages = value
		case "tools":
			if r.Tools = value; !value.IsArray() && value != "null" {
				return nil, &FieldError{name, "must be an array"}
			}
		default:
			fields.add(name, value)
		}
	}
	r.Fields = fields.object()
	if err := r.readFields(); err != nil {
		return nil, err
	}
	if err := r.readMessages(messages, maxMessages); err != nil {
		return nil, err
	}
	return r, nil
}

func (r *Request) readFields() *FieldError {
	if r.Model, _ = r.Fields.Get("model").Text(); r.Model == "" || len(r.Model) > MaxModelBytes {
		return &FieldError{"model", fmt.Sprintf("must be the name of a model, of at most %d bytes", MaxModelBytes)}
	}
	if n := r.Fields.Get("n"); !isEmpty(n) && n != "1" {
		return &FieldError{"n", "must be 1 in a session, which keeps one reply to each request"}
	}
	for _, name := range outputCapFields {
		if value := r.Fields.Get(name); !isEmpty(value) {
			limit, err := strconv.ParseFloat(string(value), 64)
			if err != nil {
				return &FieldError{name, "must be a number"}
			}
			r.MaxOutput = max(r.MaxOutput, int(min(limit, 1<<30))) // some servers take -1 for no cap
		}
	}
	stream := r.Fields.Get("stream")
	if !isEmpty(stream) && stream != "true" && stream != "false" {
		return &FieldError{"stream", "must be true or false"}
	}
	if r.Stream = stream == "true"; r.Stream {
		options := r.Fields.Get("stream_options")
		r.WantsUsage = options.Get("include_usage") == "true"
		r.Fields = r.Fields.With("stream_options", options.With("include_usage", "true"))
	}
	return nil
}

func (r *Request) readMessages(messages engine.JSON, maxMessages int) *FieldError {
	if err := CheckMessageCount(messages, maxMessages); err != nil {
		return err
	}
	var system []engine.JSON
	r.Messages = slices.Grow(r.Messages, min(strings.Count(string(messages), `"role":`), maxMessages))
	for element := range messages.Elements() {
		index := len(system) + len(r.Messages) + len(r.Instructions)
		var m engine.Message
		var err *FieldError
		switch {
		case !IsSystem(element):
			m, err = ParseMessage(element)
			r.Messages, r.Indexes = append(r.Messages, keepSpelling(m, element)), append(r.Indexes, index)
		case len(r.Messages) == 0:
			_, err = parseInstruction(element)
			system = append(system, element)
		default:
			m, err = parseInstruction(element)
			r.Instructions = append(r.Instructions, Instruction{m, index})
		}
		if err != nil {
			return err.Under(fmt.Sprintf("messages[%d]", index))
		}
	}
	if len(r.Messages) == 0 {
		return &FieldError{"messages", "must hold a user or tool message"}
	}
	if len(system) > 0 {
		r.System = array(system)
	}
	return nil
}

func parseInstruction(j engine.JSON) (engine.Message, *FieldError) {
	m, err := ParseMessage(j.With("role", `"user"`))
	m.Role = RoleSystem
	m.Extra = wrap(m.Extra.Get(extraKey).With("role", j.Get("role")))
	return m, err
}

// AsUser returns an instruction for a backend that takes none after the conversation has begun.
func AsUser(instruction engine.Message) engine.Message {
	return engine.NewMessage(engine.RoleUser, "[System message]\n"+instruction.Text())
}

// CheckMessageCount refuses anything but an array of 1 to limit elements.
func CheckMessageCount(messages engine.JSON, limit int) *FieldError {
	count := 0
	for range messages.Elements() {
		if count++; count > limit {
			return TooManyMessages(limit)
		}
	}
	if count == 0 {
		return &FieldError{"messages", "must be an array of at least one message"}
	}
	return nil
}

// TooManyMessages is the error of [CheckMessageCount] for an array that is too long.
func TooManyMessages(limit int) *FieldError {
	return &FieldError{"messages", fmt.Sprintf("holds more than the limit of %d messages (max-messages)", limit)}
}

// IsSystem reports whether message is a system or developer message.
func IsSystem(message engine.JSON) bool {
	role := message.Get("role")
	return role == `"system"` || role == `"developer"`
}

// SystemTexts returns the text of each system and developer message.
func (r *Request) SystemTexts() []string {
	var texts []string
	for message := range r.System.Elements() {
		blocks, _, _ := parseContent(engine.RoleUser, message.Get("content"), false)
		texts = append(texts, engine.Message{Content: blocks}.Text())
	}
	return texts
}

// ToolNames returns the names of the request's function tools.
func (r *Request) ToolNames() []string {
	var names []string
	for tool := range r.Tools.Elements() {
		if name, ok := tool.Get("function").Get("name").Text(); ok {
			names = append(names, name)
		}
	}
	return names
}
