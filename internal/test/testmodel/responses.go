package testmodel

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"

	"github.com/tidwall/gjson"
)

// serveResponses speaks OpenAI's Responses API. A call's Messages and Tokens are
// those of all that the model sees: its instructions, its thread and its input.
func serveResponses(m *Model, mux *http.ServeMux) {
	mux.HandleFunc("POST /v1/responses", m.responses)
	mux.HandleFunc("GET /v1/models", m.models)
}

// Forget drops every stored response, as a provider does after a time.
func (m *Model) Forget() { m.threads.Clear() }

func (m *Model) responses(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(io.LimitReader(r.Body, maxBodyBytes+1))
	if err != nil {
		return // the client has gone
	}
	root := gjson.ParseBytes(body)
	thread, malformed := m.thread(root)
	req := &request{Model: root.Get("model").Str, Stream: root.Get("stream").Bool(), Tools: []byte(root.Get("tools").Raw), messages: thread}
	if text := root.Get("instructions").Str; text != "" { // they are no part of the thread
		req.messages = slices.Concat(conversation{{Role: "system", Content: content{{Type: "text", Text: &text}}}}, thread)
	}
	call := req.call(body)
	call.Header, call.Context, call.Tokens = r.Header.Clone(), r.Context(), m.scale(req.tokens())
	refused := cmp.Or(m.authorise(call.Header), checkResponsesRequest(body), malformed, m.checkResponsesSize(&call))
	if refused != nil {
		call.Rejected = refused.message
	}
	number, respond := m.record(call)
	if refused != nil {
		refused.write(w)
		return
	}

	a := answer{Response: respond(&call), call: &call, number: number, scale: m.scale}
	if a.Status != 0 {
		a.write(w, false)
		return
	}
	var reply message
	_ = json.Unmarshal(a.message(), &reply) // a scripted message may be malformed on purpose
	response := a.response(reply)
	stored := root.Get("store").Type != gjson.False
	if response["store"] = stored; stored {
		m.threads.Store(response["id"], append(thread, reply))
	}
	a.writeResponse(w, response)
}

// thread returns the stored conversation that a request continues, with its input.
func (m *Model) thread(request gjson.Result) (conversation, *refusalError) {
	previous := request.Get("previous_response_id")
	stored, _ := m.threads.Load(previous.Str)
	earlier, found := stored.(conversation)
	if previous.Type != gjson.Null && !found {
		return nil, &refusalError{
			status: http.StatusBadRequest, code: "previous_response_not_found", param: "previous_response_id",
			message: fmt.Sprintf("Previous response with id '%s' not found.", previous.Str),
		}
	}
	return earlier.extend(request.Get("input"))
}

// checkResponsesSize names no figures for an overflow, since this API does not.
func (m *Model) checkResponsesSize(call *Call) *refusalError {
	switch output := int(gjson.GetBytes(call.Body, "max_output_tokens").Int()); {
	case len(call.Body) > m.cfg.MaxBytes:
		return &refusalError{status: http.StatusRequestEntityTooLarge, code: "request_too_large", message: "The request is too large."}
	case m.cfg.Window > 0 && call.Tokens+output > m.cfg.Window:
		return &refusalError{
			status: http.StatusBadRequest, code: "context_length_exceeded", param: "input",
			message: "Your input exceeds the context window of this model.",
		}
	}
	return nil
}
