package testmodel

import (
	"fmt"
	"maps"
	"net/http"

	"github.com/tidwall/gjson"
)

// response recasts the scripted message as a response object.
func (a *answer) response(reply message) object {
	output := []object{}
	add := func(prefix string, item object) {
		item["id"], item["status"] = fmt.Sprintf("%s_%d_%d", prefix, a.number, len(output)), "completed"
		output = append(output, item)
	}
	thought := gjson.GetBytes(a.message(), "reasoning_content").Str
	if thought != "" {
		add("rs", object{"type": "reasoning", "summary": []object{{"type": "summary_text", "text": thought}}})
	}
	said := object{"type": "output_text", "text": reply.text(), "annotations": []object{}}
	if refusal := gjson.GetBytes(a.message(), "refusal").Str; refusal != "" {
		said = object{"type": "refusal", "refusal": refusal}
	}
	if reply.text() != "" || len(reply.ToolCalls) == 0 {
		add("msg", object{"type": "message", "role": "assistant", "content": []object{said}})
	}
	for _, c := range reply.ToolCalls {
		add("fc", object{"type": "function_call", "call_id": c.ID, "name": c.Function.Name, "arguments": c.arguments()})
	}
	response := object{
		"id": fmt.Sprintf("resp_%d", a.number), "object": "response", "created_at": created, "model": a.call.Model,
		"status": "completed", "error": nil, "incomplete_details": nil, "output": output,
	}
	if reason := map[string]string{"length": "max_output_tokens", "content_filter": "content_filter"}[a.FinishReason]; reason != "" {
		response["status"], response["incomplete_details"] = "incomplete", object{"reason": reason}
	}
	if u := a.usage(reply); u != nil {
		response["usage"] = object{
			"input_tokens": u["prompt_tokens"], "output_tokens": u["completion_tokens"], "total_tokens": u["total_tokens"],
			"input_tokens_details": object{"cached_tokens": 0}, "output_tokens_details": object{"reasoning_tokens": countText(thought)},
		}
	}
	return response
}

func (a *answer) writeResponse(w http.ResponseWriter, response object) {
	w.Header().Set("Content-Type", "application/json")
	for name, values := range a.Header {
		w.Header()[http.CanonicalHeaderKey(name)] = values
	}
	if !a.call.Stream {
		a.writeBody(w, http.StatusOK, marshal(response))
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	sent := 0
	send := func(kind string, event object) {
		if sent > 0 && a.Between != nil {
			a.Between(sent)
		}
		if a.call.Context.Err() != nil {
			breakConnection(w)
		}
		event["type"], event["sequence_number"] = "response."+kind, sent
		fmt.Fprintf(w, "event: response.%s\ndata: %s\n\n", kind, marshal(event))
		_ = http.NewResponseController(w).Flush()
		sent++
	}
	begun := maps.Clone(response)
	maps.Copy(begun, object{"status": "in_progress", "output": []object{}, "usage": nil, "incomplete_details": nil})
	send("created", object{"response": begun})
	for i, item := range gjson.ParseBytes(marshal(response["output"])).Array() {
		streamItem(i, item, send)
	}
	if a.Cut {
		breakConnection(w)
	}
	send(fmt.Sprint(response["status"]), object{"response": response})
}

// streamed lists where an item can have text, the member that is empty when the item
// is announced, and the events that carry the text.
var streamed = []struct {
	path, member, event string
	empty               any
}{
	{"summary.0.text", "summary", "reasoning_summary_text", []object{}},
	{"content.0.text", "content", "output_text", []object{}},
	{"content.0.refusal", "content", "refusal", []object{}},
	{"arguments", "arguments", "function_call_arguments", ""},
}

func streamItem(index int, item gjson.Result, send func(string, object)) {
	for _, s := range streamed {
		if text := item.Get(s.path); text.Exists() {
			begun, _ := item.Value().(object)
			begun[s.member], begun["status"] = s.empty, "in_progress"
			send("output_item.added", object{"output_index": index, "item": begun})
			for _, piece := range pieces(text.Str) {
				send(s.event+".delta", object{"output_index": index, "item_id": begun["id"], "content_index": 0, "delta": piece})
			}
		}
	}
	send("output_item.done", object{"output_index": index, "item": item.Value()})
}
