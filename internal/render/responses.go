package render

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/internal/wire/chat"
)

// Responses writes for OpenAI's Responses API.
var Responses = wire.Renderer{Name: "responses/1", Reads: chat.API, Body: responsesBody, KeepsThreads: true}

// responsesShared are the fields that mean the same in both of OpenAI's APIs. This one
// refuses a field that it does not know, so any that is not here or translated is dropped.
var responsesShared = []string{
	"model", "stream", "temperature", "top_p", "parallel_tool_calls", "user", "safety_identifier",
	"metadata", "service_tier", "prompt_cache_key", "prompt_cache_retention",
}

// responsesBody always has the instructions and the tools, since no thread keeps those.
func responsesBody(p wire.Prompt) []byte {
	body := copyMembers("", p.Fields, responsesShared...).
		With("max_output_tokens", responsesCap(p)).
		With("reasoning", responsesReasoning(p.Fields)).
		With("text", responsesText(p.Fields)).
		With("tool_choice", responsesChoice(p.Fields.Get("tool_choice"))).
		With("tools", responsesList(p.Tools, responsesTool)).
		With("instructions", responsesInstructions(p)).
		With("store", engine.JSON(strconv.FormatBool(p.Thread.Keep)))
	if p.Thread.Previous != "" {
		body = body.With("previous_response_id", engine.JSONString(p.Thread.Previous))
	}
	return []byte(body.With("input", responsesInput(p.Messages[:p.Thread.Held], p.Messages[p.Thread.Held:])))
}

func responsesCap(p wire.Prompt) engine.JSON {
	const least, most = 16, 1 << 30 // the API refuses less
	var asked float64
	for _, name := range []string{"max_completion_tokens", "max_tokens"} {
		limit, _ := strconv.ParseFloat(string(p.Fields.Get(name)), 64)
		asked = max(asked, min(limit, most))
	}
	if limit := cmp.Or(p.MaxOutput, int(asked)); limit > 0 {
		return engine.JSON(strconv.Itoa(max(least, limit)))
	}
	return ""
}

// responsesReasoning also takes the API's own field, which is how to ask for summaries.
func responsesReasoning(fields engine.JSON) engine.JSON {
	reasoning := copyMembers("", fields.Get("reasoning"), "effort", "summary")
	if effort := fields.Get("reasoning_effort"); effort != "" && effort != "null" {
		return reasoning.With("effort", effort)
	}
	return reasoning
}

func responsesText(fields engine.JSON) engine.JSON {
	return copyMembers("", fields, "verbosity").With("format", unnest(fields.Get("response_format")))
}

func responsesChoice(choice engine.JSON) engine.JSON {
	if _, isText := choice.Text(); isText {
		return choice
	}
	choice = unnest(choice)
	return choice.With("tools", responsesList(choice.Get("tools"), unnest))
}

// responsesTool always states "strict", whose default is not the same in the two APIs.
func responsesTool(tool engine.JSON) engine.JSON {
	switch tool.Get("type") {
	case `"function"`:
		const defaults = `{"type":"function","strict":false,"parameters":{"type":"object","properties":{}}}`
		return copyMembers(defaults, tool.Get("function"), "name", "description", "parameters", "strict")
	case `"custom"`:
		tool = unnest(tool)
		return tool.With("format", unnest(tool.Get("format")))
	}
	return tool
}

func responsesInstructions(p wire.Prompt) engine.JSON {
	texts := append([]string{p.Addition}, chat.API.SystemTexts(p.System)...)
	if texts = slices.DeleteFunc(texts, func(text string) bool { return text == "" }); len(texts) == 0 {
		return ""
	}
	return engine.JSONString(strings.Join(texts, "\n\n"))
}

// unnest turns the chat API's {"type":"x","x":{...}} into {"type":"x",...}.
func unnest(object engine.JSON) engine.JSON {
	kind, _ := object.Get("type").Text()
	flat := copyMembers("", object, "type")
	for name, value := range object.Get(kind).Members() {
		flat = flat.With(name, value)
	}
	return flat
}

// copyMembers returns to with each of the named members that from has and is not null.
func copyMembers(to, from engine.JSON, names ...string) engine.JSON {
	for _, name := range names {
		if value := from.Get(name); value != "" && value != "null" {
			to = to.With(name, value)
		}
	}
	return to
}

// responsesList converts each element, and leaves out those that become absent.
func responsesList(list engine.JSON, convert func(engine.JSON) engine.JSON) engine.JSON {
	var converted []string
	for element := range list.Elements() {
		if element = convert(element); element != "" {
			converted = append(converted, string(element))
		}
	}
	if len(converted) == 0 {
		return ""
	}
	return engine.JSON("[" + strings.Join(converted, ",") + "]")
}
