package chat

import (
	"cmp"
	"net/http"
	"slices"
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
	NoteCache(&reply.Usage, usage)
	raise(&reply.Usage.CacheRead, root, "timings.cache_n") // llama.cpp's
	return reply
}

// NoteCache takes the counts of a cache from the usage of any API, since routers pass one's names on in another.
// A count only grows, as in a stream.
func NoteCache(u *events.Usage, reported engine.JSON) {
	usage := gjson.Parse(string(reported))
	raise(&u.CacheRead, usage, "prompt_tokens_details.cached_tokens", "input_tokens_details.cached_tokens",
		"cache_read_input_tokens", "prompt_cache_hit_tokens", "cached_tokens")
	raise(&u.CacheWritten, usage, "prompt_tokens_details.cache_write_tokens", "input_tokens_details.cache_write_tokens",
		"cache_creation_input_tokens", "prompt_tokens_details.cache_creation_input_tokens")
}

func raise(count **int, object gjson.Result, paths ...string) {
	for _, path := range paths {
		if found := object.Get(path); found.Type == gjson.Number && (*count == nil || TokenCount(found) > **count) {
			*count = new(TokenCount(found))
		}
	}
}

// headOf takes a completion or a chunk.
func headOf(root gjson.Result) wire.Head {
	return wire.Head{ID: root.Get("id").Str, Model: root.Get("model").Str, Created: time.Unix(root.Get("created").Int(), 0)}
}
