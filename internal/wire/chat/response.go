package chat

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/wire"
)

// splitResponse parts a chat completion into its first message and the rest.
func splitResponse(completion string) (wire.Reply, error) {
	response, err := wire.ParseReply(completion)
	if err != nil {
		return wire.Reply{}, err
	}
	choices := slices.Collect(response.Get("choices").Elements())
	if len(choices) == 0 {
		return wire.Reply{}, wire.Cutf("has no choices")
	}
	message, problem := ParseMessage(choices[0].Get("message").With("role", `"assistant"`))
	if problem != nil {
		return wire.Reply{}, wire.Cutf("cannot be read: %v", problem.Under("choices[0].message"))
	}
	choices[0] = choices[0].With("message", "0") // holds the member's place
	return ReplyOf(keepWords(message, ""), response.With("choices", wire.Array(choices))), nil
}

func (api) Join(_ *wire.Request, reply wire.Reply) engine.JSON {
	choices := slices.Collect(reply.Envelope.Get("choices").Elements())
	if len(choices) > 0 {
		choices[0] = choices[0].With("message", formatReply(reply.Message))
	}
	return reply.Envelope.With("choices", wire.Array(choices))
}

var doneEvent = wire.Event{Data: wire.DoneMarker}

func (api) Stream(req *wire.Request, response engine.JSON) (stream []wire.Event) {
	for _, chunk := range chunks(string(response), req.WantsUsage) {
		stream = append(stream, wire.Event{Data: chunk, IsJSON: true})
	}
	return append(stream, doneEvent)
}

// Refuse leaves a stream without its end marker.
func (api) Refuse(p wire.Problem) (int, engine.JSON, []wire.Event) {
	kind := "invalid_request_error"
	if p.Status >= http.StatusInternalServerError {
		kind = "server_error"
	}
	body := engine.ObjectOf("error", engine.ObjectOf("message", engine.JSONString(p.Message), "type", engine.JSONString(cmp.Or(p.Type, kind)),
		"param", cmp.Or(wire.TextOrAbsent(p.Param), "null"), "code", engine.JSONString(p.Code)))
	return p.Status, body, []wire.Event{{Data: wire.OneLine(body), IsJSON: true}}
}

func (api) KeepAlive(bool) wire.Event { return wire.Event{} }

// ReplyOf describes a message and its envelope.
func ReplyOf(message engine.Message, envelope engine.JSON) wire.Reply {
	usage, root := envelope.Get("usage"), gjson.Parse(string(envelope))
	reply := wire.Reply{
		Head: headOf(root), Message: message, Envelope: envelope, Unstored: envelope.Get("store") == "false",
		FinishReason: cmp.Or(root.Get("choices.0.finish_reason").Str, "stop"),
		Usage:        events.Usage{Input: TokenCount(root.Get("usage.prompt_tokens")), Output: TokenCount(root.Get("usage.completion_tokens"))},
	}
	// A router passes on the usage of a provider that has searched.
	reply.Usage.Summed = wire.CountsAny(cmp.Or(usage.Get("server_tool_use"), usage.Get("server_tool_use_details"))) ||
		strings.Contains(string(message.Extra.Get(extraKey).Get("annotations")), `"url_citation"`)
	// Some servers say "stop" beside tool calls. The envelope keeps their word.
	if reply.FinishReason == "stop" && slices.ContainsFunc(message.Content, wire.IsToolCall) {
		reply.FinishReason = "tool_calls"
	}
	reply.Details.Reasoning = usage.Get("completion_tokens_details").Get("reasoning_tokens")
	reply.Details.CacheRead = cmp.Or(usage.Get("prompt_tokens_details").Get("cached_tokens"), usage.Get("prompt_cache_hit_tokens"))
	for _, count := range []engine.JSON{
		reply.Details.CacheRead, usage.Get("prompt_cache_hit_tokens"),
		usage.Get("cache_read_input_tokens"), usage.Get("cache_creation_input_tokens"), envelope.Get("timings").Get("cache_n"),
	} {
		n, _ := strconv.ParseInt(string(count), 10, 32) // 0 if it is absent
		reply.CachedTokens = max(reply.CachedTokens, int(n))
	}
	return reply
}

// headOf takes a completion or a chunk.
func headOf(root gjson.Result) wire.Head {
	return wire.Head{ID: root.Get("id").Str, Model: root.Get("model").Str, Created: time.Unix(root.Get("created").Int(), 0)}
}
