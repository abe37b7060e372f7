package chat

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/internal/wire"
)

// maxChoices is the largest n that OpenAI's API takes.
const maxChoices = 128

// fold accumulates a stream's chunks into a completion, in linear time.
type fold struct {
	top     object
	choices map[int]*foldedChoice
}

type foldedChoice struct {
	index        int
	fields       object
	message      object
	calls        toolCalls
	finishReason string
}

// relay takes in one chunk and passes it to out: unchanged, unless the client would
// then fold it into something else.
func (f *fold) relay(chunk gjson.Result, out *outlet) error {
	for key, value := range chunk.ForEach {
		if key.Str != "choices" {
			f.top.replace(key.Str, value)
		}
	}
	repaired, err := editEach(chunk.Raw, "choices", func(choice gjson.Result) (string, error) {
		index := choice.Get("index").Int()
		if index < 0 || index >= maxChoices {
			return "", wire.Cutf("has a choice index outside 0 to %d", maxChoices-1)
		}
		return f.choice(int(index)).add(choice)
	})
	if err != nil {
		return err
	}
	return out.send(repaired)
}

func (f *fold) choice(index int) *foldedChoice {
	if f.choices == nil {
		f.choices = map[int]*foldedChoice{}
	}
	if f.choices[index] == nil {
		f.choices[index] = &foldedChoice{index: index}
	}
	return f.choices[index]
}

func (f *fold) sortedChoices() []*foldedChoice {
	return slices.SortedFunc(maps.Values(f.choices), func(a, b *foldedChoice) int { return a.index - b.index })
}

// finished reports whether there are choices and each has a finish reason.
func (f *fold) finished() bool {
	for _, c := range f.choices {
		if c.finishReason == "" {
			return false
		}
	}
	return len(f.choices) > 0
}

func (f *fold) envelope() string { return chunkEnvelope(gjson.Parse(f.top.render())) }

func (f *fold) completion() string {
	var choices []string
	for _, c := range f.sortedChoices() {
		choices = append(choices, c.render())
	}
	f.top.set("object", `"chat.completion"`)
	f.top.set("choices", wire.Array(choices))
	// Only now: a character may have been split between two chunks.
	return strings.ToValidUTF8(f.top.render(), "\uFFFD")
}

func (c *foldedChoice) add(choice gjson.Result) (string, error) {
	// Some servers stream a whole message. Others repeat it after the deltas.
	message := choice.Get("message")
	if message.IsObject() && !choice.Get("delta").Exists() && c.message.empty() && len(c.calls.list) == 0 {
		choice = gjson.Parse(setRaw(unset(choice.Raw, "message"), "delta", message.Raw))
	}
	for key, value := range choice.ForEach {
		switch key.Str {
		case "index", "message":
		case "delta":
			c.addDelta(value)
		case "finish_reason":
			if value.Str != "" {
				c.finishReason = value.Str
			}
		case "logprobs":
			c.fields.extend(key.Str, value, 0)
		default:
			c.fields.replace(key.Str, value)
		}
	}
	return editEach(choice.Raw, "delta.tool_calls", c.calls.add)
}

func (c *foldedChoice) addDelta(delta gjson.Result) {
	if !delta.IsObject() {
		return
	}
	for key, value := range delta.ForEach {
		if key.Str != "tool_calls" {
			c.message.extend(key.Str, value, 0)
		}
	}
}

func (c *foldedChoice) render() string {
	c.message.set("role", `"assistant"`)
	if details := c.message.fields["reasoning_details"]; details != nil {
		details.items = joinReasoning(details.items)
	}
	// Strict providers take null content only beside tool calls.
	content := c.message.field("content")
	if len(c.calls.list) > 0 {
		c.message.set("tool_calls", c.calls.render())
	} else if content.isNull() {
		c.message.set("content", `""`)
	}
	c.fields.set("index", strconv.Itoa(c.index))
	c.fields.set("message", c.message.render())
	c.fields.set("finish_reason", quote(c.finishReason))
	return c.fields.render()
}
