package anthropic

import (
	"cmp"
	"slices"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/internal/wire/chat"
)

// commonNames has the fields that only change their name, if that.
var commonNames = map[string]string{
	"model": "model", "max_tokens": "max_tokens", "temperature": "temperature", "top_p": "top_p", "stop_sequences": "stop",
}

func (a api) Carry(p *wire.Prompt, c *wire.Carrier) {
	tools := carryTools(p.Tools, c)
	for name, value := range p.Fields.Members() {
		switch common := commonNames[name]; {
		case common != "":
			c.Set(name, common, value)
		case wire.IsBlank(value), name == "stream", name == "thinking", name == "cache_control":
		case name == "output_config":
			c.Set("output_config.format", "response_format", carryFormat(value.Get("format")))
			c.LoseOthers("output_config.", value, "format", "effort")
		case name == "output_format":
			c.Set(name, "response_format", carryFormat(value))
		case name == "tool_choice":
			carryToolChoice(value, tools, c)
		case name == "mcp_servers":
			c.Refuse(name, "are called by Anthropic's own servers, and this model's backend speaks another API")
		default:
			c.Lose(name)
		}
	}
	carryThinking(p.Fields, c)
	if p.MaxOutput > 0 {
		c.Fields = chat.API.WithOutputCap(c.Fields)
	}
	if slices.ContainsFunc(p.Messages, func(e *engine.Entry) bool { return e.IsError }) {
		c.Lose("tool_result.is_error")
	}
	if p.Fields.Get("stream") == "true" {
		c.Fields = chat.API.Streamed(c.Fields)
	}
	p.API, p.Fields, p.System, p.Tools = chat.API, c.Fields, chat.System(a.SystemTexts(p.System)), tools
	p.Messages = wire.InstructionsAsUser(p.Messages)
}

// carryTools takes the tools that the client describes. Those that only Anthropic knows have no schema.
func carryTools(all engine.JSON, c *wire.Carrier) engine.JSON {
	var tools []engine.JSON
	for tool := range all.Elements() {
		name, schema := wire.TextOf(tool.Get("name")), tool.Get("input_schema")
		if schema.IsObject() {
			tools = append(tools, chat.Function(name, tool.Get("description"), schema, tool.Get("strict")))
			// The last three change only how the tool is sent.
			c.LoseOthers("tools.", tool, "type", "name", "description", "input_schema", "strict", "cache_control", "defer_loading", "eager_input_streaming")
		} else {
			c.Lose("tools." + cmp.Or(name, wire.TextOf(tool.Get("type"))))
		}
	}
	if len(tools) == 0 && !wire.IsBlank(all) {
		c.Refuse("tools", "are all Anthropic's own ("+strings.Join(c.Lost, ", ")+"), and this model's backend speaks another API")
	}
	return wire.ArrayOrAbsent(tools)
}

func carryToolChoice(choice, tools engine.JSON, c *wire.Carrier) {
	if tools == "" {
		return
	}
	switch name := wire.TextOf(choice.Get("name")); choice.Get("type") {
	case `"any"`:
		c.Set("tool_choice", "tool_choice", `"required"`)
	case `"tool"`:
		if !slices.Contains(chat.API.ToolNames(tools), name) {
			c.Refuse("tool_choice", "names a tool that this model's backend cannot be given")
		}
		c.Set("tool_choice", "tool_choice", chat.ForcedFunction(name))
	default:
		c.Set("tool_choice", "tool_choice", choice.Get("type"))
	}
	if choice.Get("disable_parallel_tool_use") == "true" {
		c.Set("tool_choice.disable_parallel_tool_use", "parallel_tool_calls", "false")
	}
}

func carryFormat(format engine.JSON) engine.JSON {
	if !format.Get("schema").IsObject() {
		return ""
	}
	return engine.ObjectOf("type", `"json_schema"`, "json_schema", engine.ObjectOf("name", `"output"`, "schema", format.Get("schema")))
}

// carryThinking asks for an effort only where every server takes one. A chat server refuses
// reasoning_effort for a model that does not reason, and an agent asks whatever its model is.
func carryThinking(fields engine.JSON, c *wire.Carrier) {
	effort := fields.Get("output_config").Get("effort")
	if effort == `"max"` {
		effort = `"high"`
	}
	if !asksToThink(fields) {
		c.Set("output_config.effort", "reasoning", engine.ObjectOf("effort", effort))
		return
	}
	if budget := wire.Count(fields.Get("thinking").Get("budget_tokens")); budget > 0 && effort == "" {
		effort = `"high"`
		for _, level := range []engine.JSON{`"medium"`, `"low"`} {
			if budget <= wire.Count(efforts[level].budget) {
				effort = level
			}
		}
	}
	c.Set("thinking", "reasoning", engine.ObjectOf("effort", cmp.Or(effort, `"medium"`), "summary", `"auto"`))
}

func asksToThink(fields engine.JSON) bool {
	kind := fields.Get("thinking").Get("type")
	return kind != "" && kind != `"disabled"`
}

// Portable keeps whatever a block has for the model to read.
func (api) Portable(b engine.Block) (engine.Block, bool) {
	native := b.Extra.Get(extraKey)
	source := native.Get("source")
	switch {
	case source.Get("type") == `"base64"` && native.Get("type") == `"document"`:
		url := "data:" + wire.TextOf(source.Get("media_type")) + ";base64," + wire.TextOf(source.Get("data"))
		name := cmp.Or(wire.TextOf(native.Get("title")), "document.pdf")
		return chat.File(engine.ObjectOf("filename", engine.JSONString(name), "file_data", engine.JSONString(url))), true
	case source.Get("type") == `"text"`:
		return titled(native, source.Get("data")), true
	case source.Get("type") == `"content"`:
		return titled(native, source.Get("content")), true
	case native.Get("type") == `"search_result"`:
		return titled(native, native.Get("content")), true
	case native.Get("type") == `"tool_reference"`:
		return engine.Text("The tool " + string(native.Get("tool_name")) + " can now be called."), true
	}
	return b, false
}

// titled returns the text of a document or a search result, below what it is called.
func titled(native, content engine.JSON) engine.Block {
	texts := []string{wire.TextOf(native.Get("title")), wire.TextOf(native.Get("source")), wire.TextOf(native.Get("context"))}
	texts = append(texts, API.SystemTexts(content)...)
	return engine.Text(strings.Join(slices.DeleteFunc(texts, func(text string) bool { return text == "" }), "\n"))
}
