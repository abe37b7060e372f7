package testmodel

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
)

// piecesPerString is how many chunks a text or a call's arguments is cut into.
const piecesPerString = 4

func (a *answer) writeStream(w http.ResponseWriter, message json.RawMessage, reason string, usage object, includeUsage bool) {
	var events [][]byte
	add := func(choice, usage object) {
		chunk := a.envelope("chat.completion.chunk", choice)
		if includeUsage {
			chunk["usage"] = usage // null until the last chunk, as with OpenAI
		}
		events = append(events, marshal(chunk))
	}
	for _, delta := range deltas(gjson.ParseBytes(message)) {
		add(object{"delta": delta}, nil)
	}
	if !a.Cut {
		add(object{"delta": object{}, "finish_reason": reason}, nil)
		if includeUsage && usage != nil {
			add(nil, usage)
		}
		events = append(events, []byte("[DONE]"))
	}

	w.Header().Set("Content-Type", "text/event-stream")
	for sent, event := range events {
		if sent > 0 && a.Between != nil {
			a.Between(sent)
		}
		if a.call.Context.Err() != nil {
			breakConnection(w)
		}
		fmt.Fprintf(w, "data: %s\n\n", event)
		_ = http.NewResponseController(w).Flush()
	}
	if a.Cut {
		breakConnection(w)
	}
}

// deltas cuts a message up. The first delta has the role and whatever is not
// streamed in pieces.
func deltas(message gjson.Result) []object {
	first := object{"role": "assistant"}
	list := []object{first}
	for key, value := range message.ForEach {
		switch {
		case key.Str == "tool_calls" && value.IsArray():
		case value.Str != "" && slices.Contains([]string{"content", "reasoning_content", "reasoning", "refusal"}, key.Str):
			first[key.Str] = ""
			for _, piece := range pieces(value.Str) {
				list = append(list, object{key.Str: piece})
			}
		default:
			first[key.Str] = json.RawMessage(value.Raw)
		}
	}
	for i, call := range message.Get("tool_calls").Array() {
		// sjson fails only on a malformed path.
		head, _ := sjson.Set(call.Raw, "index", i)
		arguments := call.Get("function.arguments").Str
		if arguments != "" {
			head, _ = sjson.Set(head, "function.arguments", "")
		}
		list = append(list, object{"tool_calls": []any{json.RawMessage(head)}})
		for _, piece := range pieces(arguments) {
			list = append(list, object{"tool_calls": []any{object{"index": i, "function": object{"arguments": piece}}}})
		}
	}
	return list
}

func pieces(s string) []string {
	runes := []rune(s)
	var list []string
	for piece := range slices.Chunk(runes, max(1, (len(runes)+piecesPerString-1)/piecesPerString)) {
		list = append(list, string(piece))
	}
	return list
}
