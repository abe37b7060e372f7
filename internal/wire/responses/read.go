package responses

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/internal/wire/chat"
)

// ReadWhole reads a response that came as one valid JSON document.
func ReadWhole(doc string, out *chat.Outlet) (*chat.Reply, error) {
	root := gjson.Parse(wire.Compact(doc))
	if !root.Get("output.0").Exists() && root.Get("status").Str != "incomplete" {
		if err := chat.EmbeddedError(root); err != nil {
			return nil, err
		}
	}
	if !root.Get("output").IsArray() {
		return nil, wire.Cutf("has no output: %s", doc)
	}
	return newReply(out).finish(root, "")
}

// ReadStream has no end marker to go by: the last event holds the whole response.
func ReadStream(next wire.Events, out *chat.Outlet) (*chat.Reply, error) {
	r := newReply(out)
	for r.Err == nil {
		ev, err := next()
		root := gjson.Parse(ev.Data)
		switch kind := cmp.Or(root.Get("type").Str, ev.Name); {
		case errors.Is(err, io.EOF) || ev.Data == wire.DoneMarker:
			return nil, wire.Cutf("ended before the response was complete")
		case err != nil:
			return nil, err
		case kind == "error" || kind == "response.error" || ev.IsJSON && chat.IsSet(root.Get("error")):
			return nil, &wire.ReportedError{Body: ev.Data}
		case kind == "ping" || kind == "keepalive":
		case !ev.IsJSON || !root.IsObject():
			return nil, wire.Cutf("has an event that is not a JSON object: %s", ev.Data)
		case kind == "response.completed" || kind == "response.incomplete" || kind == "response.failed":
			return r.finish(root.Get("response"), strings.TrimPrefix(kind, "response."))
		default:
			r.event(kind, root)
		}
	}
	return nil, r.Err
}

// cutReason returns the finish reason of a response that was cut short, "" for one
// that is complete, and an error for any other.
func cutReason(response gjson.Result, announced string) (string, error) {
	switch status := cmp.Or(response.Get("status").Str, announced, "completed"); {
	case chat.IsSet(response.Get("error")):
		return "", &wire.ReportedError{Body: `{"error":` + response.Get("error").Raw + `}`}
	case status == "failed" || status == "cancelled" || announced == "failed":
		return "", wire.Failf(wire.KindRefused, "the upstream's response failed or was cancelled, with no explanation")
	case !response.IsObject() || status != "completed" && status != "incomplete":
		return "", wire.Cutf("holds no finished response")
	case status == "completed":
		return "", nil
	case response.Get("incomplete_details.reason").Str == "content_filter":
		return "content_filter", nil
	}
	return "length", nil
}

// chatUsage renames the counts. Those of the input cover the whole thread.
func chatUsage(usage gjson.Result) engine.JSON {
	count := func(path string) engine.JSON {
		if n := usage.Get(path); n.Type == gjson.Number {
			return engine.JSON(n.Raw)
		}
		return ""
	}
	return cmp.Or(engine.ObjectOf(
		"prompt_tokens", count("input_tokens"), "completion_tokens", count("output_tokens"), "total_tokens", count("total_tokens"),
		"prompt_tokens_details", engine.ObjectOf("cached_tokens", count("input_tokens_details.cached_tokens")),
		"completion_tokens_details", engine.ObjectOf("reasoning_tokens", count("output_tokens_details.reasoning_tokens"))), "{}")
}

// chatFields maps the events that carry text, and the parts that hold it in the
// end, to the fields of a chat message.
var chatFields = map[string]string{
	"response.output_text.delta": "content", "output_text": "content",
	"response.refusal.delta": "refusal", "refusal": "refusal",
	"response.reasoning_summary_text.delta": "reasoning_content", "summary_text": "reasoning_content",
	"response.reasoning_text.delta": "reasoning_content", "reasoning_text": "reasoning_content",
}

// blockKinds has the fields of a chat message that become blocks.
var blockKinds = map[string]engine.BlockType{"content": engine.BlockText, "reasoning_content": engine.BlockThinking}

// reply is a response that is being read. It sends nothing until the model has said something,
// so an error before that can still be hidden. The whole response then supplies whatever no event did.
type reply struct {
	chat.Recaster
	texts  paragraphs
	calls  []*toolCall
	callAt map[int64]*toolCall // by output index
}

type toolCall struct {
	index     int
	announced bool
	arguments strings.Builder
}

// paragraphs holds the text of each field of a message.
type paragraphs map[string]*paragraph

type paragraph struct {
	strings.Builder
	source string
}

// add appends text to a field, after a blank line if its source is new, and returns all that it added.
func (p paragraphs) add(field, source, text string) string {
	if p[field] == nil {
		p[field] = &paragraph{}
	}
	if last := p[field]; text != "" {
		if last.Len() > 0 && last.source != source {
			text = "\n\n" + text
		}
		last.source = source
		last.WriteString(text)
	}
	return text
}

func (p paragraphs) text(field string) string { return cmp.Or(p[field], &paragraph{}).String() }

func newReply(out *chat.Outlet) *reply {
	return &reply{Recaster: chat.Recaster{Out: out, Envelope: `{"object":"chat.completion.chunk"}`}, texts: paragraphs{}, callAt: map[int64]*toolCall{}}
}

// describe keeps the response's id as the completion's, which is how the log has it.
// Every chunk repeats these fields, so a long one is left out.
func (r *reply) describe(response gjson.Result) {
	const maxBytes = 4 << 10
	for _, name := range []string{"id", "model", "service_tier"} {
		if value := response.Get(name).Str; value != "" && len(value) <= maxBytes {
			r.Envelope = r.Envelope.With(name, engine.JSONString(value))
		}
	}
	if created := response.Get("created_at"); created.Exists() {
		r.Envelope = r.Envelope.With("created", wire.Number(created.Int()))
	}
}

func (r *reply) event(kind string, e gjson.Result) {
	at, item, delta := e.Get("output_index").Int(), e.Get("item"), e.Get("delta").Str
	switch call := r.callAt[at]; {
	case kind == "response.created":
		r.describe(e.Get("response"))
	case chatFields[kind] != "":
		r.Say(chatFields[kind], r.texts.add(chatFields[kind], fmt.Sprint(at, e.Get("summary_index").Int()), delta))
	case kind == "response.function_call_arguments.delta" && call != nil && call.announced:
		r.extend(call, delta)
	case isCall(item):
		if call == nil || kind == "response.output_item.added" {
			call = r.call(len(r.calls))
			r.callAt[at] = call
		}
		if kind == "response.output_item.done" || item.Get("type").Str == "function_call" {
			r.catchUp(call, item) // a custom tool's call is sent whole
		}
	}
}

func isCall(item gjson.Result) bool {
	return item.Get("type").Str == "function_call" || item.Get("type").Str == "custom_tool_call"
}

// call returns the call with that index, which may be the next.
func (r *reply) call(index int) *toolCall {
	if index == len(r.calls) {
		r.calls = append(r.calls, &toolCall{index: index})
	}
	return r.calls[index]
}

// catchUp sends what item has of a call that has not been sent.
func (r *reply) catchUp(call *toolCall, item gjson.Result) {
	id, name := item.Get("call_id").Str, item.Get("name").Str
	switch {
	case call.announced:
	case item.Get("type").Str == "custom_tool_call":
		r.OpenCall(call.index, id, name, "custom", "input", item.Get("input").Str)
	default:
		r.OpenCall(call.index, id, name, "function", "arguments", "")
	}
	call.announced = true
	r.extend(call, unsent(item.Get("arguments").Str, call.arguments.String()))
}

func (r *reply) extend(call *toolCall, arguments string) {
	call.arguments.WriteString(arguments)
	r.ExtendCall(call.index, arguments)
}

// unsent is empty if whole contradicts what the client has seen, which then stands.
func unsent(whole, sent string) string {
	if rest, ok := strings.CutPrefix(whole, sent); ok {
		return rest
	}
	return ""
}

// finish takes the whole response, and the status that its event announced, if any.
func (r *reply) finish(response gjson.Result, announced string) (*chat.Reply, error) {
	reason, err := cutReason(response, announced)
	if err != nil {
		return nil, err
	}
	r.describe(response)
	r.complete(response.Get("output"))
	if !r.Begun {
		r.Delta("content", `""`)
	}
	if r.HasCalls() {
		reason = cmp.Or(reason, "tool_calls")
	}
	r.Finish(cmp.Or(reason, "stop"), "")
	if usage := response.Get("usage"); usage.IsObject() {
		r.Usage(chatUsage(usage))
	}
	if response.Get("store").Type == gjson.False {
		r.MarkUnstored() // so that no later step tries to continue it
	}
	return r.End(true)
}

// complete sends what the output has and no event carried, and notes its order.
func (r *reply) complete(output gjson.Result) {
	whole := paragraphs{}
	add := func(field, source, text string) {
		added := whole.add(field, source, text)
		if kind, isBlock := blockKinds[field]; isBlock {
			r.Out.Layout.Add(kind, len(added))
		}
	}
	var calls []gjson.Result
	for at, item := range output.Array() {
		if kind := item.Get("type").Str; isCall(item) {
			calls = append(calls, item)
			r.Out.Layout.Add(engine.BlockToolCall, wire.WholeBlock)
		} else if kind != "message" && kind != "reasoning" {
			unknown, _ := engine.ParseJSON([]byte(item.Raw)) // the response is valid JSON
			r.Out.Layout.AddUnknown(unknown)
		}
		for i, part := range item.Get("summary").Array() {
			add("reasoning_content", fmt.Sprint(at, i), part.Get("text").Str)
		}
		for _, part := range item.Get("content").Array() {
			add(chatFields[part.Get("type").Str], fmt.Sprint(at, 0), cmp.Or(part.Get("text").Str, part.Get("refusal").Str))
		}
	}
	for _, field := range []string{"reasoning_content", "content", "refusal"} {
		r.Say(field, unsent(whole.text(field), r.texts.text(field)))
	}
	for i, item := range calls {
		r.catchUp(r.call(i), item)
	}
}
