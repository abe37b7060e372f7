package testmodel

import (
	"encoding/json"
	"fmt"
	"strings"
	"unicode/utf8"
)

// request is the part of a chat request that the model judges. Other fields are
// allowed, since the gateway has to pass them through.
type request struct {
	Model         string            `json:"model"`
	RawMessages   []json.RawMessage `json:"messages"`
	Tools         json.RawMessage   `json:"tools"`
	Stream        bool              `json:"stream"`
	StreamOptions *struct {
		IncludeUsage bool `json:"include_usage"`
	} `json:"stream_options"`
	MaxTokens           int `json:"max_tokens"`
	MaxCompletionTokens int `json:"max_completion_tokens"`

	messages []message
	raw      []byte
}

type message struct {
	Role       string     `json:"role"`
	Name       string     `json:"name"`
	Content    content    `json:"content"`
	ToolCalls  []toolCall `json:"tool_calls"` // nil when absent or null, empty for []
	ToolCallID string     `json:"tool_call_id"`

	raw json.RawMessage
}

// content is nil when absent or null. A string is held as one text part.
type content []part

type part struct {
	Type     string  `json:"type"`
	Text     *string `json:"text"`
	ImageURL struct {
		URL string `json:"url"`
	} `json:"image_url"`
}

type toolCall struct {
	ID       string `json:"id"`
	Type     string `json:"type"`
	Function struct {
		Name      string  `json:"name"`
		Arguments *string `json:"arguments"`
	} `json:"function"`
}

// parse returns as much of the request as it could read, even with a refusal.
func parse(body []byte) (*request, *refusalError) {
	req := &request{raw: body}
	if !utf8.Valid(body) {
		return req, invalid("", "the body is not valid UTF-8")
	}
	if err := json.Unmarshal(body, req); err != nil {
		return req, invalid("", "the body is not a chat request: %v", err)
	}
	for i, raw := range req.RawMessages {
		m := message{raw: raw}
		if err := json.Unmarshal(raw, &m); err != nil {
			return req, invalid(messageParam(i), "a field has the wrong type: %v", err)
		}
		req.messages = append(req.messages, m)
	}
	return req, nil
}

func messageParam(index int) string { return fmt.Sprintf("messages[%d]", index) }

func (r *request) outputTokens() int { return max(r.MaxTokens, r.MaxCompletionTokens) }

func (c *content) UnmarshalJSON(raw []byte) error {
	if raw[0] != '"' {
		return json.Unmarshal(raw, (*[]part)(c))
	}
	*c = content{{Type: "text"}}
	return json.Unmarshal(raw, &(*c)[0].Text)
}

func (m message) text() string {
	var texts []string
	for _, p := range m.Content {
		if p.Text != nil {
			texts = append(texts, *p.Text)
		}
	}
	return strings.Join(texts, "\n")
}

func (m message) images() int {
	count := 0
	for _, p := range m.Content {
		if p.Type == "image_url" {
			count++
		}
	}
	return count
}

func (c toolCall) arguments() string {
	if c.Function.Arguments == nil {
		return ""
	}
	return *c.Function.Arguments
}
