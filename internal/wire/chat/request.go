package chat

import (
	"fmt"
	"slices"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire"
)

// outputCapFields are the two names of the cap on a reply's length.
var outputCapFields = []string{"max_completion_tokens", "max_tokens"}

func (a api) Parse(body engine.JSON, maxMessages int) (*wire.Request, *wire.FieldError) {
	var messages, tools engine.JSON
	fields, err := wire.Take(body, map[string]*engine.JSON{"messages": &messages, "tools": &tools})
	if err != nil {
		return nil, err
	}
	r, err := a.ParseFields(fields)
	if err != nil {
		return nil, err
	}
	r.Tools = tools
	if err := readMessages(r, messages, maxMessages); err != nil {
		return nil, err
	}
	return r, nil
}

func (api) HistoryName() string { return "messages" }

func (a api) ParseFields(fields engine.JSON) (*wire.Request, *wire.FieldError) {
	r, err := wire.NewRequest(a, fields, outputCapFields...)
	if err != nil {
		return nil, err
	}
	if n := fields.Get("n"); !wire.IsBlank(n) && n != "1" {
		return nil, &wire.FieldError{Param: "n", Problem: "must be 1 in a session, which keeps one reply to each request"}
	}
	r.NoStore, r.NoCalls = fields.Get("store") == "false", fields.Get("tool_choice") == `"none"`
	r.Structured = wire.IsStructured(fields.Get("response_format"))
	if r.Stream {
		r.WantsUsage = fields.Get("stream_options").Get("include_usage") == "true"
		r.Fields = a.Streamed(fields)
	}
	return r, nil
}

func readMessages(r *wire.Request, messages engine.JSON, maxMessages int) *wire.FieldError {
	if err := wire.CheckCount("messages", messages, maxMessages); err != nil {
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

// IsSystem reports whether message is a system or developer message.
func IsSystem(message engine.JSON) bool {
	role := message.Get("role")
	return role == `"system"` || role == `"developer"`
}
