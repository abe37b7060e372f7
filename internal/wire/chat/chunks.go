package chat

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/internal/wire"
)

// chunks renders a completion as the chunks of a stream, without [DONE]: each
// choice's message, then each choice's finish reason, then the usage if it is
// wanted and known. It returns nil unless completion is a JSON object.
func chunks(completion string, withUsage bool) []string {
	root := gjson.Parse(wire.Compact(completion))
	if !root.IsObject() {
		return nil
	}
	envelope := chunkEnvelope(root)
	var chunks, endings []string
	for _, choice := range root.Get("choices").ForEach {
		index := len(chunks)
		if index == maxChoices {
			break
		}
		if choice.IsObject() {
			chunks = append(chunks, setRaw(envelope, "choices", "["+messageChoice(index, choice)+"]"))
			reason := cmp.Or(choice.Get("finish_reason").Str, finishReason(choice))
			endings = append(endings, finishChunk(envelope, index, reason))
		}
	}
	chunks = append(chunks, endings...)
	if usage := root.Get("usage"); withUsage && usage.IsObject() {
		chunks = append(chunks, setRaw(envelope, "usage", usage.Raw))
	}
	return chunks
}

// chunkEnvelope is a chunk with a completion's top-level fields and no choices.
func chunkEnvelope(completion gjson.Result) string {
	envelope := setRaw(completion.Raw, "choices", "[]")
	return unset(setRaw(envelope, "object", `"chat.completion.chunk"`), "usage")
}

// messageChoice recasts a whole choice as one delta that does not yet finish.
func messageChoice(index int, choice gjson.Result) string {
	delta := "{}"
	if message := choice.Get("message"); message.IsObject() {
		delta = message.Raw
	}
	if gjson.Get(delta, "role").Str == "" {
		delta = setRaw(delta, "role", `"assistant"`)
	}
	position := -1
	indexed, err := editEach(delta, "tool_calls", func(call gjson.Result) (string, error) {
		position++
		return setRaw(call.Raw, "index", strconv.Itoa(position)), nil
	})
	if err == nil {
		delta = indexed
	}
	out := setRaw(unset(choice.Raw, "message"), "index", strconv.Itoa(index))
	return setRaw(setRaw(out, "finish_reason", "null"), "delta", delta)
}

func finishChunk(envelope string, index int, reason string) string {
	return setRaw(envelope, "choices", fmt.Sprintf(`[{"index":%d,"delta":{},"finish_reason":%s}]`, index, quote(reason)))
}

// finishReason is for a whole choice that has none.
func finishReason(choice gjson.Result) string {
	if choice.Get("message.tool_calls.0").Exists() {
		return "tool_calls"
	}
	return "stop"
}
