package chat

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire"
)

// API is OpenAI's chat API.
var API wire.CommonAPI = api{}

type api struct{}

func (api) Name() string { return extraKey }

func (a api) Compose(model, system string, maxOutput int, temperature *float64) *wire.Request {
	r := &wire.Request{API: a, Model: model, MaxOutput: max(0, maxOutput), Fields: wire.WithModel("", model)}
	if system != "" {
		r.System = "[" + SystemMessage(system) + "]"
	}
	if maxOutput > 0 {
		r.Fields = r.Fields.With("max_tokens", wire.Number(maxOutput))
	}
	if temperature != nil {
		r.Fields = r.Fields.With("temperature", engine.JSON(strconv.FormatFloat(*temperature, 'g', -1, 64)))
	}
	return r
}

func (api) Streamed(fields engine.JSON) engine.JSON {
	return fields.With("stream", "true").With("stream_options", fields.Get("stream_options").With("include_usage", "true"))
}

// Carry only notes what is lost, since chat's form is the common one.
func (api) Carry(p *wire.Prompt, c *wire.Carrier) {
	for name, value := range p.Fields.Members() {
		// These three are the gateway's to honour.
		if !wire.IsBlank(value) && name != "stream_options" && name != "n" && name != "stream" && !c.Takes(name) {
			c.Lose(name)
		}
	}
}

func (api) Continued(_, reply engine.Message) (engine.Message, bool) { return reply, false }

func (api) WithoutMadeUp(body engine.JSON) engine.JSON { return body }

// Portable is never needed: every renderer knows chat's own parts.
func (api) Portable(b engine.Block) (engine.Block, bool) { return b, true }

func (api) WithAttachments(m engine.Message) engine.Message {
	if m.Role == engine.RoleUser && slices.ContainsFunc(m.Content, func(b engine.Block) bool { return b.Type == FileBlock }) {
		m.Extra = m.Extra.With(extraKey, m.Extra.Get(extraKey).With("content", "[]"))
	}
	return m
}

// FileBlock is the type of a block that [File] has made.
const FileBlock = extraKey + ":file"

// File returns the block for a file part, given its member file.
func File(file engine.JSON) engine.Block {
	return wire.Opaque(extraKey, "file", engine.ObjectOf("type", `"file"`, "file", file))
}

// Function returns a tool in the common form. A model takes no arguments but an object.
func Function(name string, description, parameters, strict engine.JSON) engine.JSON {
	if !parameters.IsObject() {
		parameters = `{"type":"object","properties":{}}`
	}
	if strict != "true" {
		strict = ""
	}
	return engine.ObjectOf("type", `"function"`, "function", engine.ObjectOf(
		"name", engine.JSONString(name), "description", nonEmptyString(description), "parameters", parameters, "strict", strict))
}

// ForcedFunction returns the tool_choice that calls for one function.
func ForcedFunction(name string) engine.JSON {
	return engine.ObjectOf("type", `"function"`, "function", engine.ObjectOf("name", engine.JSONString(name)))
}

// System returns a system prompt in the common form. It is one message, since some servers refuse a second.
func System(texts []string) engine.JSON {
	texts = slices.DeleteFunc(texts, func(text string) bool { return text == "" })
	if len(texts) == 0 {
		return ""
	}
	return "[" + SystemMessage(strings.Join(texts, "\n\n")) + "]"
}

// WithOutputCap gives a request that has no cap a 0, which is the same at every step and so is stored once.
func (api) WithOutputCap(fields engine.JSON) engine.JSON {
	for _, name := range outputCapFields {
		if value := fields.Get(name); value != "" && value != "null" {
			return fields
		}
	}
	return fields.With("max_tokens", "0")
}

func (api) SystemTexts(system engine.JSON) (texts []string) {
	for message := range system.Elements() {
		blocks, _, _ := parseContent(engine.RoleUser, message.Get("content"), false)
		texts = append(texts, engine.Message{Content: blocks}.Text())
	}
	return texts
}

func (api) ToolNames(tools engine.JSON) (names []string) {
	for tool := range tools.Elements() {
		if name, ok := cmp.Or(tool.Get("function").Get("name"), tool.Get("custom").Get("name")).Text(); ok {
			names = append(names, name)
		}
	}
	return names
}

func (a api) DeclaredTools(req *wire.Request) []string { return a.ToolNames(req.Tools) }

func (api) WithTools(tools engine.JSON, more []engine.Tool) engine.JSON {
	return wire.AppendTools(tools, more, func(name, description, schema engine.JSON) engine.JSON {
		return engine.ObjectOf("type", `"function"`, "function", engine.ObjectOf("name", name, "description", description, "parameters", schema))
	})
}

func (api) Param(index int, part wire.MessagePart) string {
	names := map[wire.MessagePart]string{wire.PartRole: "role", wire.PartCalls: "tool_calls", wire.PartCallID: "tool_call_id"}
	return fmt.Sprintf("messages[%d].%s", index, names[part])
}
