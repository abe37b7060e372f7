package responses

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/internal/wire/chat"
)

// Renderer writes for OpenAI's Responses API.
var Renderer = wire.Renderer{
	Name: "responses/2", Speaks: API, Native: renderNative, Prepare: noteBreakpoint, Body: render, Takes: takes, Shows: shows, KeepsThreads: true,
}

func init() {
	wire.RegisterAPI(API)
	wire.Register(Renderer, firstRenderer)
}

// sharedFields are the fields that mean the same in both of OpenAI's APIs. This one
// refuses a field that it does not know, so any that is not here or translated is dropped.
var sharedFields = []string{
	"model", "stream", "temperature", "top_p", "parallel_tool_calls", "user", "safety_identifier",
	"metadata", "service_tier", "prompt_cache_key", "prompt_cache_retention",
}

var translatedFields = []string{
	"max_tokens", "max_completion_tokens", "reasoning", "reasoning_effort", "verbosity", "response_format", "tool_choice", "store", cacheOptions,
}

// Both APIs have these, on a request and on a part of a message.
const cacheOptions, cacheBreakpoint = "prompt_cache_options", "prompt_cache_breakpoint"

func takes(field string) bool {
	return slices.Contains(sharedFields, field) || slices.Contains(translatedFields, field)
}

func shows(_ engine.Role, b engine.Block) bool {
	return b.Type == engine.BlockImage || b.Type == chat.FileBlock || b.Extra.Get(extraKey) != ""
}

// cannotReason matches OpenAI's models that have no reasoning, and may refuse a request for it.
var cannotReason = regexp.MustCompile(`gpt-[34]|chatgpt-|-chat`)

// render takes a prompt in the common form. The model's reasoning is asked for in its encrypted form,
// which is the only one that a later prompt can give back without a thread.
func render(p wire.Prompt) []byte {
	w := itemWriter{edited: true, plain: true, tools: toolTable(convertEach(p.Tools, toolOf))}
	if systemIsInput(p) {
		for message := range p.System.Elements() {
			m, _ := chat.ParseMessage(message.With("role", `"user"`)) // it was checked with the request
			w.addMessage(engine.Message{Role: wire.RoleSystem, Content: m.Content})
		}
		p.System = ""
	}
	// A result that answers the thread's last reply keeps its id, which the provider chose, and is of its call's kind.
	if p.Thread.Held > 0 {
		w.addMessage(p.Messages[p.Thread.Held-1].Message)
		w.items = nil
	}
	ids := wire.NewCallIDs(maxCallIDLength)
	for _, e := range p.Messages[p.Thread.Held:] {
		w.addMessage(selfContained(ids.Rename(e.Message)))
	}
	body := copyMembers(settings(p), p.Fields, cacheOptions)
	if !cannotReason.MatchString(string(p.Fields.Get("model"))) {
		body = body.With("include", `["reasoning.encrypted_content"]`)
	}
	return []byte(body.With("input", wire.Array(w.items)))
}

// selfContained takes a reply's reasoning away, and its ids with it, unless the API can read that from
// the prompt alone. It refuses an item that it would have to look up, and reasoning that led to nothing.
func selfContained(m engine.Message) engine.Message {
	for i, b := range m.Content {
		item := b.Extra.Get(extraKey).Get(itemKey)
		if b.Type == engine.BlockThinking && item != "" && (wire.TextOf(item.Get(encryptedPart)) == "" || i == len(m.Content)-1) {
			m, _ = API.Unsigned(m)
			break
		}
	}
	return m
}

// systemIsInput is true of a system prompt with a cache breakpoint, for which instructions have no place.
// A thread would keep such input, whatever the next system prompt is.
func systemIsInput(p wire.Prompt) bool { return hasBreakpoint(p.System) && !p.Thread.Keep }

func hasBreakpoint(j engine.JSON) bool { return strings.Contains(string(j), `"`+cacheBreakpoint+`":{`) }

func noteBreakpoint(p *wire.Prompt, c *wire.Carrier) {
	if hasBreakpoint(p.System) && !systemIsInput(*p) {
		c.Lose("system." + cacheBreakpoint)
	}
}

// settings returns all of a body but its input. It always has the instructions and the tools, since no thread keeps those.
func settings(p wire.Prompt) engine.JSON {
	body := copyMembers("", p.Fields, sharedFields...).
		With("max_output_tokens", outputCap(p)).
		With("reasoning", reasoningField(p.Fields)).
		With("text", textField(p.Fields)).
		With("tool_choice", toolChoice(p.Fields.Get("tool_choice"))).
		With("tools", convertEach(p.Tools, toolOf)).
		With("instructions", instructions(p)).
		With("store", engine.JSON(strconv.FormatBool(p.Thread.Keep)))
	return body.With("previous_response_id", wire.TextOrAbsent(p.Thread.Previous))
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

// textOf returns the text of a message that can hold nothing else.
func textOf(content engine.JSON) string {
	if text, ok := content.Text(); ok {
		return text
	}
	var texts []string
	for part := range content.Elements() {
		if text, ok := cmp.Or(part.Get("text"), part.Get("refusal")).Text(); ok {
			texts = append(texts, text)
		}
	}
	return strings.Join(texts, "\n")
}

func partOf(part engine.JSON) engine.JSON {
	switch part.Get("type") {
	case `"text"`:
		return copyMembers(`{"type":"input_text"}`, part, "text")
	case `"image_url"`:
		image := part.Get("image_url")
		return copyMembers(`{"type":"input_image","detail":"auto"}`, image, "detail").With("image_url", image.Get("url"))
	case `"file"`:
		return copyMembers(`{"type":"input_file"}`, part.Get("file"), "file_id", "filename", "file_data")
	}
	return `{"type":"input_text","text":"[An attachment cannot be shown to this model.]"}`
}
