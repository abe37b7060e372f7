package testmodel

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
)

var anthropicStopReasons = map[string]string{"stop": "end_turn", "tool_calls": "tool_use", "length": "max_tokens", "content_filter": "refusal"}

func (a *answer) writeAnthropic(w http.ResponseWriter, req *anthropicRequest, read, written int) {
	for name, values := range a.Header {
		w.Header()[http.CanonicalHeaderKey(name)] = values
	}
	var reply message
	_ = json.Unmarshal(a.message(), &reply) // a scripted message may be malformed on purpose
	reason := "end_turn"
	if len(reply.ToolCalls) > 0 {
		reason = "tool_use"
	}
	usage := object{
		"input_tokens": max(0, a.call.Tokens-read-written), "output_tokens": a.scale(reply.tokens()),
		"cache_read_input_tokens": read, "cache_creation_input_tokens": written,
	}
	if a.Usage != nil || a.OmitUsage {
		u := cmp.Or(a.Usage, &Usage{})
		usage = object{"input_tokens": u.PromptTokens, "output_tokens": u.CompletionTokens}
	}
	blocks := a.anthropicContent(req, reply)
	whole := object{
		"id": fmt.Sprintf("msg_%d", a.number), "type": "message", "role": "assistant", "model": a.call.Model, "content": blocks,
		"stop_reason": cmp.Or(anthropicStopReasons[a.FinishReason], a.FinishReason, reason), "stop_sequence": nil, "usage": usage,
	}
	if a.call.Stream {
		a.streamAnthropic(w, whole, blocks, usage)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	a.writeBody(w, http.StatusOK, marshal(whole))
}

func (a *answer) anthropicContent(req *anthropicRequest, reply message) []object {
	blocks := []object{}
	if kind := req.Get("thinking.type").Str; kind == "enabled" || kind == "adaptive" {
		blocks = append(blocks,
			object{"type": "thinking", "thinking": Reasoning, "signature": signThinking(req.end().hash, Reasoning)},
			object{"type": "redacted_thinking", "data": signThinking(req.end().hash, "")})
	}
	if text := reply.text(); text != "" {
		blocks = append(blocks, object{"type": "text", "text": text})
	}
	for _, c := range reply.ToolCalls {
		blocks = append(blocks, object{"type": "tool_use", "id": c.ID, "name": c.Function.Name, "input": json.RawMessage(c.arguments())})
	}
	return blocks
}

func (a *answer) streamAnthropic(w http.ResponseWriter, whole object, blocks []object, usage object) {
	w.Header().Set("Content-Type", "text/event-stream")
	sent := 0
	send := func(kind string, event object) {
		if sent > 0 && a.Between != nil {
			a.Between(sent)
		}
		if a.call.Context.Err() != nil {
			breakConnection(w)
		}
		event["type"] = kind
		fmt.Fprintf(w, "event: %s\ndata: %s\n\n", kind, marshal(event))
		_ = http.NewResponseController(w).Flush()
		sent++
	}
	ending := object{
		"delta": object{"stop_reason": whole["stop_reason"], "stop_sequence": nil}, "usage": object{"output_tokens": usage["output_tokens"]},
	}
	whole["content"], whole["stop_reason"], usage["output_tokens"] = []object{}, nil, 0
	send("message_start", object{"message": whole})
	send("ping", object{})
	for i, block := range blocks {
		start, deltas := anthropicDeltas(block)
		send("content_block_start", object{"index": i, "content_block": start})
		for _, delta := range deltas {
			send("content_block_delta", object{"index": i, "delta": delta})
		}
		send("content_block_stop", object{"index": i})
	}
	if a.Cut {
		breakConnection(w)
	}
	send("message_delta", ending)
	send("message_stop", object{})
}

// anthropicDeltas cuts a block up. An empty input comes as one empty piece.
func anthropicDeltas(block object) (start object, deltas []object) {
	start = maps.Clone(block)
	for _, field := range []string{"text", "thinking", "signature"} {
		if text, ok := block[field].(string); ok {
			parts := pieces(text)
			if start[field] = ""; field == "signature" {
				parts = []string{text}
			}
			for _, piece := range parts {
				deltas = append(deltas, object{"type": field + "_delta", field: piece})
			}
		}
	}
	if input, ok := block["input"].(json.RawMessage); ok {
		parts := []string{""}
		if start["input"] = (object{}); string(input) != "{}" {
			parts = append(parts, pieces(string(input))...)
		}
		for _, piece := range parts {
			deltas = append(deltas, object{"type": "input_json_delta", "partial_json": piece})
		}
	}
	return start, deltas
}
