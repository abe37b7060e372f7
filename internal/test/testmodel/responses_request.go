package testmodel

import (
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

const (
	minOutputTokens       = 16
	maxResponsesCallIDLen = 64
)

// responsesFields lists the members that each kind of object may have. The Responses
// API refuses any other.
var responsesFields = map[string]string{
	"request": "model input instructions previous_response_id store stream tools tool_choice parallel_tool_calls text reasoning " +
		"max_output_tokens temperature top_p user metadata service_tier prompt_cache_key prompt_cache_retention safety_identifier " +
		"include prompt_cache_options",
	"reasoning":            "type id summary encrypted_content status",
	"function":             "type name description parameters strict",
	"message":              "type role content id status phase",
	"function_call":        "type call_id name arguments id status",
	"function_call_output": "type call_id output",
	"input_text":           "type text prompt_cache_breakpoint",
	"output_text":          "type text annotations logprobs",
	"input_image":          "type image_url detail",
	"input_file":           "type file_id file_data filename",
}

func checkFields(param, kind string, object gjson.Result) *refusalError {
	allowed := strings.Fields(responsesFields[kind])
	if !object.IsObject() || len(allowed) == 0 {
		return invalid(param, "unknown type %q", kind)
	}
	for name := range object.ForEach {
		if !slices.Contains(allowed, name.Str) {
			return invalid(param, "unknown parameter %q", name.Str)
		}
	}
	return nil
}

// checkResponsesRequest judges all of a body but its input's items.
func checkResponsesRequest(body []byte) *refusalError {
	if !utf8.Valid(body) || !json.Valid(body) {
		return invalid("", "the body is not JSON in UTF-8")
	}
	root := gjson.ParseBytes(body)
	for _, tool := range root.Get("tools").Array() {
		if refused := checkFields("tools", tool.Get("type").Str, tool); refused != nil {
			return refused
		}
		if tool.Get("name").Str == "" {
			return invalid("tools", "a tool needs a name")
		}
	}
	switch limit, choice := root.Get("max_output_tokens"), root.Get("tool_choice"); {
	case root.Get("model").Str == "":
		return invalid("model", "it is required")
	case limit.Exists() && limit.Int() < minOutputTokens:
		return invalid("max_output_tokens", "it must be at least %d", minOutputTokens)
	case choice.Get("type").Str == "function" && choice.Get("name").Str == "":
		return invalid("tool_choice.name", "it is required")
	case root.Get("text.format.type").Str == "json_schema" && !root.Get("text.format.schema").IsObject():
		return invalid("text.format.schema", "it is required")
	case !root.Get("input.0").Exists():
		return invalid("input", "there must be at least one item")
	}
	return checkFields("", "request", root)
}

// conversation is a thread, in the chat format's terms.
type conversation []message

// extend returns c with the items of input, each call beside the text before it.
func (c conversation) extend(input gjson.Result) (conversation, *refusalError) {
	c, held := slices.Clone(c), len(c)
	used := map[string]bool{}
	for _, item := range input.Array() {
		kind, id := item.Get("type").Str, item.Get("call_id").Str
		if kind == "" {
			kind = "message"
		}
		refused := checkFields("input", kind, item)
		m := message{Role: item.Get("role").Str, raw: json.RawMessage(item.Raw)}
		switch {
		case refused != nil:
		case kind == "reasoning" && item.Get("encrypted_content").Str == "":
			refused = invalid("input", "the item %q was not found: items are not kept when store is false", item.Get("id").Str)
		case kind == "reasoning":
			continue
		case kind == "message":
			m.Content, refused = responsesContent(m.Role, item.Get("content"))
		case id == "" || len(id) > maxResponsesCallIDLen:
			refused = invalid("input.call_id", "it must have 1 to %d characters", maxResponsesCallIDLen)
		case kind == "function_call_output":
			m.Role, m.ToolCallID = "tool", id
			m.Content, refused = responsesContent("user", item.Get("output"))
		case used[id] || item.Get("name").Str == "" || item.Get("arguments").Type != gjson.String:
			refused = invalid("input", "the function call %q needs an id of its own, a name and arguments", id)
		default:
			if m.Role = "assistant"; len(c) > held && c[len(c)-1].Role == m.Role {
				c, m = c[:len(c)-1], c[len(c)-1]
			}
			call := toolCall{ID: id, Type: "function"}
			call.Function.Name, call.Function.Arguments = item.Get("name").Str, new(item.Get("arguments").Str)
			m.ToolCalls, used[id] = append(m.ToolCalls, call), true
		}
		if refused != nil {
			return c, refused
		}
		c = append(c, m)
	}
	return c, c.checkAnswers()
}

func responsesContent(role string, value gjson.Result) (parts content, _ *refusalError) {
	switch {
	case role == "tool" || partTypes[role] == nil:
		return nil, invalid("input.role", "unknown role %q", role)
	case value.Type == gjson.String:
		return content{{Type: "text", Text: &value.Str}}, nil
	case !value.IsArray():
		return nil, invalid("input.content", "it must be a string or an array")
	}
	for _, p := range value.Array() {
		kind := p.Get("type").Str
		switch refused := checkFields("input.content", kind, p); {
		case refused != nil:
			return nil, refused
		case strings.HasPrefix(kind, "input_") == (role == "assistant"):
			return nil, invalid("input.content", "the role %s cannot have a part of type %s", role, kind)
		case kind == "input_image" && p.Get("image_url").Str == "":
			return nil, invalid("input.content.image_url", "it must be a string")
		case kind == "input_image":
			parts = append(parts, part{Type: "image_url"})
		case kind != "input_file":
			parts = append(parts, part{Type: "text", Text: new(p.Get("text").Str)})
		}
	}
	return parts, nil
}

// checkAnswers holds each call to one output, in the words that OpenAI uses.
func (c conversation) checkAnswers() *refusalError {
	refuse := func(message string) *refusalError {
		return &refusalError{status: http.StatusBadRequest, message: message, param: "input"}
	}
	open := map[string]bool{}
	for _, m := range c {
		if m.Role == "tool" && !open[m.ToolCallID] {
			return refuse("No tool call found for function call output with call_id " + m.ToolCallID + ".")
		}
		if m.Role != "tool" && len(open) > 0 {
			break
		}
		delete(open, m.ToolCallID)
		for _, call := range m.ToolCalls {
			open[call.ID] = true
		}
	}
	if len(open) > 0 {
		return refuse("No tool output found for function call " + slices.Min(slices.Collect(maps.Keys(open))) + ".")
	}
	return nil
}
