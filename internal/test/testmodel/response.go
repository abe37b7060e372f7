package testmodel

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
)

// created is every reply's timestamp, fixed so that replies can be compared.
const created = 1_700_000_000

// Response scripts the answer to one call. The zero value is an empty reply.
type Response struct {
	// Text and ToolCalls make up the message. A call without an ID gets one
	// that is unique to the model, and one without Arguments gets "{}".
	Text      string
	ToolCalls []ToolCall
	// Message, a JSON object, is sent instead of Text and ToolCalls.
	Message json.RawMessage
	// FinishReason defaults to "tool_calls" if there are any, else "stop".
	FinishReason string

	// Usage replaces the model's own count; &Usage{} reports zeros.
	Usage *Usage
	// OmitUsage reports none, even when it is asked for.
	OmitUsage bool

	// Status, if set, is sent with Body in place of a completion. Body is sent
	// as it is; for an error status it defaults to an error in OpenAI's shape.
	Status int
	Body   string
	// Header is added to any response.
	Header http.Header

	// Cut breaks the connection halfway through a body, or before a stream's
	// finish reason.
	Cut bool
	// Between is called between the events of a stream, with the number sent
	// and flushed so far. Event 1 carries the role, and event 2 the first text.
	// If it blocks, it must also wait on the call's Context.
	Between func(sent int)
}

// Usage is the token usage that a response reports.
type Usage struct{ PromptTokens, CompletionTokens int }

// Default answers with a short text, or a short summary if one is asked for.
// Scripts can fall back on it for the calls they do not care about.
func Default(c *Call) Response {
	if c.Summary {
		return Response{Text: fmt.Sprintf("Summary of %d tokens of conversation.", c.Tokens)}
	}
	return Response{Text: fmt.Sprintf("Reply to message %d.", len(c.Messages))}
}

type object = map[string]any

// answer is a Response on its way out.
type answer struct {
	Response
	call    *Call
	number  int // of the call, from 1
	scale   func(tokens int) int
	profile string
}

func (a *answer) write(w http.ResponseWriter, includeUsage bool) {
	w.Header().Set("Content-Type", "application/json")
	for name, values := range a.Header {
		w.Header()[http.CanonicalHeaderKey(name)] = values
	}
	if a.Status != 0 {
		if a.Body == "" && a.Status >= http.StatusBadRequest {
			a.Body = `{"error":{"message":"The test model was told to fail.","type":"server_error","param":null,"code":null}}`
		}
		a.writeBody(w, a.Status, []byte(a.Body))
		return
	}

	raw := inProfile(a.profile, a.message(), a.number)
	// A scripted message may be malformed on purpose; what parses is counted.
	var parsed message
	_ = json.Unmarshal(raw, &parsed)
	reason := "stop"
	if len(parsed.ToolCalls) > 0 {
		reason = "tool_calls"
	}
	reason = cmp.Or(a.FinishReason, reason)

	usage := a.usage(parsed)
	if a.call.Stream {
		a.writeStream(w, raw, reason, usage, includeUsage)
		return
	}
	completion := a.envelope("chat.completion", object{"message": raw, "finish_reason": reason})
	if usage != nil {
		completion["usage"] = usage
	}
	a.writeBody(w, http.StatusOK, marshal(completion))
}

func (a *answer) message() json.RawMessage {
	if a.Message != nil {
		return a.Message
	}
	m := object{"role": "assistant", "content": a.Text}
	if len(a.ToolCalls) == 0 {
		return marshal(m)
	}
	if a.Text == "" {
		m["content"] = nil
	}
	calls := make([]object, len(a.ToolCalls))
	for i, c := range a.ToolCalls {
		calls[i] = object{
			"id":       cmp.Or(c.ID, fmt.Sprintf("call_%d_%d", a.number, i)),
			"type":     "function",
			"function": object{"name": c.Name, "arguments": cmp.Or(c.Arguments, "{}")},
		}
	}
	m["tool_calls"] = calls
	return marshal(m)
}

func (a *answer) usage(reply message) object {
	if a.OmitUsage {
		return nil
	}
	u := cmp.Or(a.Usage, &Usage{PromptTokens: a.call.Tokens, CompletionTokens: a.scale(reply.tokens())})
	return object{"prompt_tokens": u.PromptTokens, "completion_tokens": u.CompletionTokens, "total_tokens": u.PromptTokens + u.CompletionTokens}
}

// envelope wraps a choice, or none if it is nil, as a completion or a chunk.
func (a *answer) envelope(kind string, choice object) object {
	choices := []object{}
	if choice != nil {
		choices = append(choices, object{"index": 0, "finish_reason": nil})
		maps.Copy(choices[0], choice)
	}
	return object{"id": fmt.Sprintf("chatcmpl-%d", a.number), "object": kind, "created": created, "model": a.call.Model, "choices": choices}
}

// Errors from writing are ignored throughout: they mean that the client has
// gone, which many tests intend.
func (a *answer) writeBody(w http.ResponseWriter, status int, body []byte) {
	w.WriteHeader(status)
	if a.Cut {
		_, _ = w.Write(body[:len(body)/2])
		breakConnection(w)
	}
	_, _ = w.Write(body)
}

func breakConnection(w http.ResponseWriter) {
	_ = http.NewResponseController(w).Flush()
	panic(http.ErrAbortHandler)
}

func writeJSON(w http.ResponseWriter, status int, v any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(marshal(v))
}

// marshal fails only on a Response.Message that is not JSON: a bug in the test.
func marshal(v any) []byte {
	raw, err := json.Marshal(v)
	if err != nil {
		panic("testmodel: " + err.Error())
	}
	return raw
}
