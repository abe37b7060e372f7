package chat

import (
	"slices"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire"
)

// Prompts tidy away what a provider's reply has and its requests need not: null and empty
// members, and a call's index. A client that sends those itself gets its own request through,
// so its messages say so in this member of their Extra.
const spellingKey = "openaiSpelling"

// keepSpelling marks m, which was parsed from a client's message j, if tidying would change it.
func keepSpelling(m engine.Message, j engine.JSON) engine.Message {
	var spelling engine.Object
	for name, value := range m.Extra.Get(extraKey).Members() {
		if name != "content" && isValidBlank(name, value) {
			spelling.Add("blanks", "true")
			break
		}
	}
	first := slices.IndexFunc(m.Content, wire.IsToolCall)
	if (first >= 0 || wire.HasWords(m)) && j.Get("content") == "" {
		spelling.Add("noContent", "true")
	}
	if wire.HasWords(m) {
		spelling.Add("noText", "true")
	}
	if first >= 0 {
		calls := m.Content[first:]
		for call := range j.Get("tool_calls").Elements() {
			if index := call.Get("index"); index != "" {
				calls[0].Extra = calls[0].Extra.With(spellingKey, engine.JSON("").With("index", index))
			}
			calls = calls[1:]
		}
	}
	if len(spelling) > 0 {
		m.Extra = m.Extra.With(spellingKey, spelling.JSON())
	}
	return m
}

// isValidBlank is false of an empty list of calls, which OpenAI refuses.
func isValidBlank(name string, value engine.JSON) bool {
	return value == "null" || value == "[]" && name != "tool_calls"
}
