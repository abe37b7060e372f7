package chat

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire"
)

// MaxModelBytes bounds a model's name, which every logged prompt repeats.
const MaxModelBytes = 512

// outputCapFields are the two names of the cap on a reply's length.
var outputCapFields = []string{"max_completion_tokens", "max_tokens"}

// ParseRequest reads the body of a chat request.
func ParseRequest(body engine.JSON, maxMessages int) (*wire.Request, *wire.FieldError) {
	if !body.IsObject() {
		return nil, &wire.FieldError{Param: "body", Problem: "must be a JSON object"}
	}
	r := &wire.Request{API: API}
	var fields engine.Object
	var messages engine.JSON
	for name, value := range body.Members() {
		switch name {
		case "messages":
			messages = value
		case "tools":
			r.Tools = value
			if !value.IsArray() && value != "null" {
				return nil, &wire.FieldError{Param: name, Problem: "must be an array"}
			}
		default:
			fields.Add(name, value)
		}
	}
	r.Fields = fields.JSON()
	if err := readFields(r); err != nil {
		return nil, err
	}
	if err := readMessages(r, messages, maxMessages); err != nil {
		return nil, err
	}
	return r, nil
}

func readFields(r *wire.Request) *wire.FieldError {
	if r.Model, _ = r.Fields.Get("model").Text(); r.Model == "" || len(r.Model) > MaxModelBytes {
		return &wire.FieldError{Param: "model", Problem: fmt.Sprintf("must be the name of a model, of at most %d bytes", MaxModelBytes)}
	}
	if n := r.Fields.Get("n"); !isEmpty(n) && n != "1" {
		return &wire.FieldError{Param: "n", Problem: "must be 1 in a session, which keeps one reply to each request"}
	}
	for _, name := range outputCapFields {
		if value := r.Fields.Get(name); !isEmpty(value) {
			limit, err := strconv.ParseFloat(string(value), 64)
			if err != nil {
				return &wire.FieldError{Param: name, Problem: "must be a number"}
			}
			r.MaxOutput = max(r.MaxOutput, int(min(limit, 1<<30))) // some servers take -1 for no cap
		}
	}
	r.NoStore, r.NoCalls = r.Fields.Get("store") == "false", r.Fields.Get("tool_choice") == `"none"`
	stream := r.Fields.Get("stream")
	if !isEmpty(stream) && stream != "true" && stream != "false" {
		return &wire.FieldError{Param: "stream", Problem: "must be true or false"}
	}
	r.Stream = stream == "true"
	if r.Stream {
		options := r.Fields.Get("stream_options")
		r.WantsUsage = options.Get("include_usage") == "true"
		r.Fields = r.Fields.With("stream_options", options.With("include_usage", "true"))
	}
	return nil
}

func readMessages(r *wire.Request, messages engine.JSON, maxMessages int) *wire.FieldError {
	if err := CheckMessageCount(messages, maxMessages); err != nil {
		return err
	}
	var system []engine.JSON
	r.Messages = slices.Grow(r.Messages, min(strings.Count(string(messages), `"role":`), maxMessages))
	for element := range messages.Elements() {
		index := len(system) + len(r.Messages) + len(r.Instructions)
		var m engine.Message
		var err *wire.FieldError
		switch {
		case !IsSystem(element):
			m, err = ParseMessage(element)
			r.Messages, r.Indexes = append(r.Messages, keepSpelling(m, element)), append(r.Indexes, index)
		case len(r.Messages) == 0:
			_, err = parseInstruction(element)
			system = append(system, element)
		default:
			m, err = parseInstruction(element)
			r.Instructions = append(r.Instructions, wire.Instruction{Message: m, Index: index})
		}
		if err != nil {
			return err.Under(fmt.Sprintf("messages[%d]", index))
		}
	}
	if len(r.Messages) == 0 {
		return &wire.FieldError{Param: "messages", Problem: "must hold a user or tool message"}
	}
	if len(system) > 0 {
		r.System = wire.Array(system)
	}
	return nil
}

func parseInstruction(j engine.JSON) (engine.Message, *wire.FieldError) {
	m, err := ParseMessage(j.With("role", `"user"`))
	m.Role = wire.RoleSystem
	m.Extra = wrap(m.Extra.Get(extraKey).With("role", j.Get("role")))
	return m, err
}

// CheckMessageCount refuses anything but an array of 1 to limit elements.
func CheckMessageCount(messages engine.JSON, limit int) *wire.FieldError {
	count := 0
	for range messages.Elements() {
		if count++; count > limit {
			return TooManyMessages(limit)
		}
	}
	if count == 0 {
		return &wire.FieldError{Param: "messages", Problem: "must be an array of at least one message"}
	}
	return nil
}

// TooManyMessages is the error of [CheckMessageCount] for an array that is too long.
func TooManyMessages(limit int) *wire.FieldError {
	return &wire.FieldError{Param: "messages", Problem: fmt.Sprintf("holds more than the limit of %d messages (max-messages)", limit)}
}

// IsSystem reports whether message is a system or developer message.
func IsSystem(message engine.JSON) bool {
	role := message.Get("role")
	return role == `"system"` || role == `"developer"`
}
