package responses

import (
	"slices"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/internal/wire/chat"
)

// commonNames has the fields that only change their name, if that.
var commonNames = map[string]string{
	"model": "model", "max_output_tokens": "max_tokens", "temperature": "temperature", "top_p": "top_p", "user": "user",
}

func (a api) Carry(p *wire.Prompt, c *wire.Carrier) {
	var instructions []engine.Message
	for _, e := range p.Messages {
		if e.Role == wire.RoleSystem {
			instructions = append(instructions, e.Message)
		}
	}
	tools := carryTools(allTools(p.Tools, p.System, instructions), c)
	for name, value := range p.Fields.Members() {
		switch common := commonNames[name]; {
		case common != "":
			c.Set(name, common, value)
		case wire.IsBlank(value), name == "stream", name == "store", name == "background": // these are the gateway's to honour
		case name == "reasoning":
			c.Set("reasoning.effort", "reasoning_effort", value.Get("effort"))
			c.LoseOthers("reasoning.", value, "effort", "summary")
		case name == "text":
			c.Set("text.format", "response_format", carryFormat(value.Get("format")))
			c.LoseOthers("text.", value, "format")
		case name == "tool_choice":
			carryToolChoice(value, tools, c)
		case name == "parallel_tool_calls":
			if tools != "" {
				c.Set(name, name, value)
			}
		case name == "prompt":
			c.Refuse(name, "is kept by OpenAI, and this model's backend speaks another API")
		default:
			c.Lose(name)
		}
	}
	if p.Fields.Get("stream") == "true" {
		c.Fields = chat.API.Streamed(c.Fields)
	}
	p.API, p.Fields, p.System, p.Tools = chat.API, c.Fields, chat.System(a.SystemTexts(p.System)), tools
	p.Messages = wire.InstructionsAsUser(p.Messages)
}

// carryTools takes the tools that the client runs and describes. A later one replaces one with its name.
func carryTools(all engine.JSON, c *wire.Carrier) engine.JSON {
	var tools []engine.JSON
	places := map[string]int{}
	for t := range eachTool(all, "") {
		var carried engine.JSON
		switch {
		case t.isCustom():
			carried = chat.Function(t.flatName(), t.flatDescription(), customParameters(t.json.Get("format")), "")
		case t.json.Get("type") == `"function"`:
			carried = chat.Function(t.flatName(), t.flatDescription(), t.json.Get("parameters"), t.json.Get("strict"))
		default:
			c.Lose("tools." + t.name)
			continue
		}
		if at, again := places[t.flatName()]; again {
			tools[at] = carried
		} else {
			places[t.flatName()], tools = len(tools), append(tools, carried)
		}
	}
	if len(tools) == 0 && len(c.Lost) > 0 {
		c.Refuse("tools", "are all OpenAI's own ("+strings.Join(c.Lost, ", ")+"), and this model's backend speaks another API")
	}
	return wire.ArrayOrAbsent(tools)
}

// customParameters can only tell the model of a grammar, which no other API enforces.
func customParameters(format engine.JSON) engine.JSON {
	description := "The tool's whole input, as free text."
	if grammar := wire.TextOf(format.Get("definition")); grammar != "" {
		description += " It must match this " + wire.TextOf(format.Get("syntax")) + " grammar:\n" + grammar
	}
	input := engine.ObjectOf("type", `"string"`, "description", engine.JSONString(description))
	return engine.ObjectOf("type", `"object"`, "properties", engine.ObjectOf("input", input), "required", `["input"]`)
}

func carryToolChoice(choice, tools engine.JSON, c *wire.Carrier) {
	named := tool{namespace: wire.TextOf(choice.Get("namespace")), name: wire.TextOf(choice.Get("name"))}.flatName()
	switch {
	case tools == "":
	case !choice.IsObject():
		c.Set("tool_choice", "tool_choice", choice)
	case slices.Contains(chat.API.ToolNames(tools), named):
		c.Set("tool_choice", "tool_choice", chat.ForcedFunction(named))
	default:
		c.Refuse("tool_choice", "must be auto, none, required or one function, since this model's backend speaks another API")
	}
}

func carryFormat(format engine.JSON) engine.JSON {
	switch format.Get("type") {
	case `"json_schema"`:
		return engine.ObjectOf("type", `"json_schema"`, "json_schema", format.Without("type"))
	case `"json_object"`:
		return format
	}
	return ""
}

// Portable keeps whatever a block has for the model to read.
func (api) Portable(b engine.Block) (engine.Block, bool) {
	switch part := b.Extra.Get(extraKey).Get(partKey); {
	case part.Get("type") == `"input_file"` && wire.TextOf(part.Get("file_data")) != "":
		return chat.File(copyMembers("", part, "filename", "file_data")), true
	case b.Type == extraKey+":"+compactionTrigger:
		return engine.Text(triggerText), true
	}
	return b, false
}
