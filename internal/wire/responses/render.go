// Package responses renders prompts for OpenAI's Responses API, and reads its replies.
package responses

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/internal/wire/chat"
)

// Renderer writes for OpenAI's Responses API.
var Renderer = wire.Renderer{Name: "responses/1", Reads: chat.API, Body: render, KeepsThreads: true}

func init() { wire.Register(Renderer) }

// sharedFields are the fields that mean the same in both of OpenAI's APIs. This one
// refuses a field that it does not know, so any that is not here or translated is dropped.
var sharedFields = []string{
	"model", "stream", "temperature", "top_p", "parallel_tool_calls", "user", "safety_identifier",
	"metadata", "service_tier", "prompt_cache_key", "prompt_cache_retention",
}

// render always has the instructions and the tools, since no thread keeps those.
func render(p wire.Prompt) []byte {
	body := copyMembers("", p.Fields, sharedFields...).
		With("max_output_tokens", outputCap(p)).
		With("reasoning", reasoningField(p.Fields)).
		With("text", textField(p.Fields)).
		With("tool_choice", toolChoice(p.Fields.Get("tool_choice"))).
		With("tools", convertEach(p.Tools, toolOf)).
		With("instructions", instructions(p)).
		With("store", engine.JSON(strconv.FormatBool(p.Thread.Keep)))
	if p.Thread.Previous != "" {
		body = body.With("previous_response_id", engine.JSONString(p.Thread.Previous))
	}
	return []byte(body.With("input", input(p.Messages[:p.Thread.Held], p.Messages[p.Thread.Held:])))
}

func outputCap(p wire.Prompt) engine.JSON {
	const least = 16 // the API refuses less
	asked := max(wire.Count(p.Fields.Get("max_completion_tokens")), wire.Count(p.Fields.Get("max_tokens")))
	if limit := cmp.Or(p.MaxOutput, asked); limit > 0 {
		return wire.Number(max(least, limit))
	}
	return ""
}

// reasoningField also takes the API's own field, which is how to ask for summaries.
func reasoningField(fields engine.JSON) engine.JSON {
	reasoning := copyMembers("", fields.Get("reasoning"), "effort", "summary")
	if effort := fields.Get("reasoning_effort"); effort != "" && effort != "null" {
		return reasoning.With("effort", effort)
	}
	return reasoning
}

func textField(fields engine.JSON) engine.JSON {
	return copyMembers("", fields, "verbosity").With("format", unnest(fields.Get("response_format")))
}

func toolChoice(choice engine.JSON) engine.JSON {
	if _, isText := choice.Text(); isText {
		return choice
	}
	choice = unnest(choice)
	return choice.With("tools", convertEach(choice.Get("tools"), unnest))
}

// toolOf always states "strict", whose default is not the same in the two APIs.
func toolOf(tool engine.JSON) engine.JSON {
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

func instructions(p wire.Prompt) engine.JSON {
	texts := append([]string{p.Addition}, chat.API.SystemTexts(p.System)...)
	texts = slices.DeleteFunc(texts, func(text string) bool { return text == "" })
	if len(texts) == 0 {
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

// convertEach converts each element, and leaves out those that become absent.
func convertEach(list engine.JSON, convert func(engine.JSON) engine.JSON) engine.JSON {
	var converted []engine.JSON
	for element := range list.Elements() {
		if result := convert(element); result != "" {
			converted = append(converted, result)
		}
	}
	return wire.ArrayOrAbsent(converted)
}
