package testmodel

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
)

const maxCallIDLength = 40

var callIDPattern = regexp.MustCompile(`^[a-zA-Z0-9_-]+$`)

// partTypes lists the roles, and the content parts that each may carry.
var partTypes = map[string][]string{
	"system":    {"text"},
	"developer": {"text"},
	"user":      {"text", "image_url", "input_audio", "file"},
	"assistant": {"text", "refusal"},
	"tool":      {"text"},
}

// Check returns the reason why a model would answer body with a 400, whatever
// its size, or nil. The rules are OpenAI's and the portable ones of stricter
// providers: call ids unique and plain, system messages first, and no
// assistant message last.
func Check(body []byte) error {
	req, refused := parse(body)
	if refused == nil {
		refused = req.check(false)
	}
	if refused != nil {
		return refused
	}
	return nil
}

func (r *request) check(anyOrder bool) *refusalError {
	switch {
	case len(r.messages) == 0:
		return invalid("messages", "there must be at least one message")
	case r.StreamOptions != nil && !r.Stream:
		return invalid("stream_options", "it is allowed only when stream is true")
	case r.MaxTokens < 0 || r.MaxCompletionTokens < 0:
		return invalid("max_tokens", "it must not be negative")
	}
	begun := false
	for i, m := range r.messages {
		if refused := m.check(messageParam(i)); refused != nil {
			return refused
		}
		instruction := m.Role == "system" || m.Role == "developer"
		if instruction && begun && !anyOrder {
			return invalid(messageParam(i), "a %s message must come before the conversation", m.Role)
		}
		begun = begun || !instruction
	}
	if refused := r.checkPairing(); refused != nil {
		return refused
	}
	if last := len(r.messages) - 1; r.messages[last].Role == "assistant" && !anyOrder {
		return invalid(messageParam(last), "the last message must not be from the assistant")
	}
	return nil
}

// checkPairing holds each call to exactly one result, in the run of tool
// messages that directly follows it.
func (r *request) checkPairing() *refusalError {
	seen, open := map[string]bool{}, map[string]bool{}
	unanswered := func(param string) *refusalError {
		return invalid(param, "these tool calls are not answered right after they are made: %v", slices.Sorted(maps.Keys(open)))
	}
	for i, m := range r.messages {
		switch {
		case m.Role == "tool" && !open[m.ToolCallID]:
			return invalid(messageParam(i), "the tool message for %q answers no open tool call", m.ToolCallID)
		case m.Role == "tool":
			delete(open, m.ToolCallID)
		case len(open) > 0:
			return unanswered(messageParam(i))
		}
		for _, c := range m.ToolCalls {
			if seen[c.ID] {
				return invalid(messageParam(i), "the tool call id %q is used twice", c.ID)
			}
			seen[c.ID], open[c.ID] = true, true
		}
	}
	if len(open) > 0 {
		return unanswered("messages")
	}
	return nil
}

func (m message) check(param string) *refusalError {
	allowed, known := partTypes[m.Role]
	switch {
	case !known:
		return invalid(param+".role", "unknown role %q", m.Role)
	case m.ToolCalls != nil && len(m.ToolCalls) == 0:
		return invalid(param+".tool_calls", "it must not be an empty array")
	case m.ToolCalls != nil && m.Role != "assistant":
		return invalid(param+".tool_calls", "only the assistant makes tool calls")
	case m.Content == nil && m.ToolCalls == nil:
		return invalid(param+".content", "it may be null only on an assistant message with tool calls")
	case m.Content != nil && len(m.Content) == 0:
		return invalid(param+".content", "it must not be an empty array")
	}
	for i, p := range m.Content {
		param := fmt.Sprintf("%s.content[%d]", param, i)
		switch {
		case !slices.Contains(allowed, p.Type):
			return invalid(param, "unknown part type %q for the role %s", p.Type, m.Role)
		case p.Type == "text" && p.Text == nil:
			return invalid(param, "a text part needs text")
		case p.Type == "image_url" && p.ImageURL.URL == "":
			return invalid(param, "an image part needs image_url.url")
		}
	}
	for i, c := range m.ToolCalls {
		if refused := c.check(fmt.Sprintf("%s.tool_calls[%d]", param, i)); refused != nil {
			return refused
		}
	}
	return nil
}

func (c toolCall) check(param string) *refusalError {
	switch {
	case len(c.ID) > maxCallIDLength:
		return invalid(param+".id", "it has %d characters, and at most %d are allowed", len(c.ID), maxCallIDLength)
	case !callIDPattern.MatchString(c.ID):
		return invalid(param+".id", "%q does not match %s", c.ID, callIDPattern)
	case c.Type != "function":
		return invalid(param+".type", `it must be "function"`)
	case c.Function.Name == "":
		return invalid(param+".function.name", "it must not be empty")
	case c.Function.Arguments == nil:
		return invalid(param+".function.arguments", "it must be a string")
	}
	return nil
}
