package chat

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire"
)

// maxResponseDepth is far more than any provider nests, and far less than the
// log can be read at.
const maxResponseDepth = 1000

// SplitResponse parts a chat completion into its first message and the rest.
func SplitResponse(completion []byte) (message engine.Message, envelope engine.JSON, err error) {
	if wire.Depth(completion) > maxResponseDepth {
		return message, "", fmt.Errorf("it nests deeper than %d levels", maxResponseDepth)
	}
	response, err := engine.ParseJSON(completion)
	if err != nil {
		return message, "", err
	}
	choices := slices.Collect(response.Get("choices").Elements())
	if len(choices) == 0 {
		return message, "", errors.New("it has no choices")
	}
	message, fieldErr := ParseMessage(choices[0].Get("message").With("role", `"assistant"`))
	if fieldErr != nil {
		return message, "", fieldErr.Under("choices[0].message")
	}
	choices[0] = choices[0].With("message", "0") // holds the member's place
	return message, response.With("choices", wire.Array(choices)), nil
}

// JoinResponse undoes [SplitResponse].
func JoinResponse(envelope engine.JSON, message engine.Message) []byte {
	choices := slices.Collect(envelope.Get("choices").Elements())
	if len(choices) > 0 {
		choices[0] = choices[0].With("message", formatReply(message))
	}
	return []byte(envelope.With("choices", wire.Array(choices)))
}

// TextResponse returns a chat completion that no model made.
func TextResponse(id, model, text string, created time.Time) []byte {
	return fmt.Appendf(nil, `{"id":%s,"object":"chat.completion","created":%d,"model":%s,`+
		`"choices":[{"index":0,"message":{"role":"assistant","content":%s},"finish_reason":"stop"}],`+
		`"usage":{"prompt_tokens":0,"completion_tokens":0,"total_tokens":0}}`,
		engine.JSONString("chatcmpl-"+id), created.Unix(), engine.JSONString(model), engine.JSONString(text))
}

// ChunkText returns the text that a chunk of a stream adds to its reply.
func ChunkText(chunk []byte) string { return gjson.GetBytes(chunk, "choices.0.delta.content").Str }

// ReplyOf describes what [SplitResponse] has returned.
func ReplyOf(message engine.Message, envelope engine.JSON) wire.Reply {
	reply, usage := wire.Reply{Message: message, Envelope: envelope, Unstored: envelope.Get("store") == "false"}, envelope.Get("usage")
	reply.ID, _ = envelope.Get("id").Text()
	reply.Model, _ = envelope.Get("model").Text()
	reasoning := usage.Get("completion_tokens_details").Get("reasoning_tokens")
	reply.Reasoned = reasoning != "" && reasoning != "0"
	for _, count := range []engine.JSON{
		usage.Get("prompt_tokens_details").Get("cached_tokens"), usage.Get("prompt_cache_hit_tokens"),
		usage.Get("cache_read_input_tokens"), usage.Get("cache_creation_input_tokens"), envelope.Get("timings").Get("cache_n"),
	} {
		n, _ := strconv.ParseInt(string(count), 10, 32) // 0 if it is absent
		reply.CachedTokens = max(reply.CachedTokens, int(n))
	}
	return reply
}
