package testmodel

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

func (r *anthropicRequest) checkMessages() *refusalError {
	messages := r.Get("messages").Array()
	if len(messages)%2 == 0 {
		return invalid("messages", "the conversation must begin and end with a user message")
	}
	r.calls = map[string]bool{}
	var open []string
	for i, m := range messages {
		role, blocks := []string{"user", "assistant"}[i%2], contentBlocks(m.Get("content"))
		if m.Get("role").Str != role || len(blocks) == 0 || stray(m, "role content") != "" {
			return invalid(messageParam(i), "expected a %s message with content and nothing else", role)
		}
		before := r.end().hash
		for _, block := range blocks {
			if problem := cmp.Or(blockProblem(role, block), signatureProblem(before, block), r.pair(&open, role, block)); problem != "" {
				return invalid(messageParam(i), "%s", problem)
			}
			r.extend(role, block)
		}
		if role == "user" && len(open) > 0 {
			return invalid(messageParam(i), "tool_use ids were found without tool_result blocks immediately after: %v", open)
		}
	}
	return nil
}

// pair keeps the list of unanswered calls.
func (r *anthropicRequest) pair(open *[]string, role string, block gjson.Result) string {
	switch block.Get("type").Str {
	case "tool_use":
		id := block.Get("id").Str
		if r.calls[id] {
			return "tool_use ids must be unique"
		}
		r.calls[id], *open = true, append(*open, id)
	case "tool_result":
		i := slices.Index(*open, block.Get("tool_use_id").Str)
		if i < 0 {
			return "a tool_result answers no tool_use of the message before"
		}
		*open = slices.Delete(*open, i, i+1)
	default:
		return when(role == "user" && len(*open) > 0, "tool_result blocks must come first")
	}
	return ""
}

func signatureProblem(prefix string, block gjson.Result) string {
	signature := cmp.Or(block.Get("signature").Str, block.Get("data").Str)
	return when(strings.HasSuffix(block.Get("type").Str, "thinking") && signature != signThinking(prefix, block.Get("thinking").Str),
		"invalid signature in thinking block: it is changed, foreign or bound to a different conversation")
}

func blockProblem(place string, block gjson.Result) string {
	kind, source := block.Get("type").Str, block.Get("source")
	rules := anthropicBlocks[kind]
	inline := source.Get("data").Str != "" && anthropicMedia.MatchString(kind+" "+source.Get("media_type").Str)
	plain := callIDPattern.MatchString(block.Get("id").Str) && callIDPattern.MatchString(block.Get("name").Str)
	problem := cmp.Or(
		when(!slices.Contains(strings.Fields(rules.places), place), "a block of type %q cannot stand in %s", kind, place),
		when(stray(block, "type "+rules.fields) != "", "a %s block has an unknown field", kind),
		when(kind == "text" && strings.TrimSpace(block.Get("text").Str) == "", "text content blocks must contain non-whitespace text"),
		when((kind == "image" || kind == "document") && !inline && !strings.HasPrefix(source.Get("url").Str, "http"), "a %s has a bad source", kind),
		when(kind == "tool_use" && (!plain || !block.Get("input").IsObject()), "a tool_use has a plain id and name, and an object as input"),
		when(block.Get("is_error").Bool() && len(block.Get("content").Array()) == 0, "content cannot be empty if is_error is true"),
	)
	for _, inner := range contentBlocks(block.Get("content")) {
		problem = cmp.Or(problem, blockProblem("tool_result", inner))
	}
	return problem
}

// view lists the messages as a chat request would, so that one script serves any API.
func (r *anthropicRequest) view() (messages []Message) {
	if system := r.Get("system"); system.Exists() {
		messages = viewBlocks("system", system)
	}
	for _, m := range r.Get("messages").Array() {
		messages = append(messages, viewBlocks(m.Get("role").Str, m.Get("content"))...)
	}
	return messages
}

func viewBlocks(role string, content gjson.Result) (messages []Message) {
	m := Message{Role: role, Raw: []byte(content.Raw)}
	var texts []string
	blocks := contentBlocks(content)
	for _, block := range blocks {
		switch block.Get("type").Str {
		case "text":
			texts = append(texts, block.Get("text").Str)
		case "image":
			m.Images++
		case "tool_use":
			m.ToolCalls = append(m.ToolCalls, ToolCall{block.Get("id").Str, block.Get("name").Str, block.Get("input").Raw})
		case "tool_result":
			result := viewBlocks("tool", block.Get("content"))[0]
			result.ToolCallID = block.Get("tool_use_id").Str
			messages = append(messages, result)
		}
	}
	if m.Text = strings.Join(texts, "\n"); len(messages) < len(blocks) || len(blocks) == 0 {
		messages = append(messages, m)
	}
	return messages
}
