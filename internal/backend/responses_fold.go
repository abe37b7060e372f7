package backend

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// responseFields maps the events that carry text, and the parts that hold it in the
// end, to the fields of a chat message.
var responseFields = map[string]string{
	"response.output_text.delta": "content", "output_text": "content",
	"response.refusal.delta": "refusal", "refusal": "refusal",
	"response.reasoning_summary_text.delta": "reasoning_content", "summary_text": "reasoning_content",
	"response.reasoning_text.delta": "reasoning_content", "reasoning_text": "reasoning_content",
}

// responseFold recasts a response as chat chunks, and folds those. It sends nothing
// until the model has said something, so an error before that can still be hidden.
// The whole response then supplies whatever no event did.
type responseFold struct {
	chunks   fold
	out      *outlet
	envelope string
	begun    bool
	texts    paragraphs
	calls    []*responseCall
	callAt   map[int64]*responseCall // by output index
	err      error                   // the first, after which nothing is sent
}

type responseCall struct {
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

func newResponseFold(out *outlet) *responseFold {
	return &responseFold{out: out, envelope: `{"object":"chat.completion.chunk"}`, texts: paragraphs{}, callAt: map[int64]*responseCall{}}
}

// describe keeps the response's id as the completion's, which is how the log has it.
// Every chunk repeats these fields, so a long one is left out.
func (f *responseFold) describe(response gjson.Result) {
	const maxBytes = 4 << 10
	for _, name := range []string{"id", "model", "service_tier"} {
		if value := response.Get(name).Str; value != "" && len(value) <= maxBytes {
			f.envelope = setRaw(f.envelope, name, quote(value))
		}
	}
	if created := response.Get("created_at"); created.Exists() {
		f.envelope = setRaw(f.envelope, "created", strconv.FormatInt(created.Int(), 10))
	}
}

func (f *responseFold) event(kind string, e gjson.Result) {
	at, item, delta := e.Get("output_index").Int(), e.Get("item"), e.Get("delta").Str
	switch call := f.callAt[at]; {
	case kind == "response.created":
		f.describe(e.Get("response"))
	case responseFields[kind] != "":
		f.say(responseFields[kind], f.texts.add(responseFields[kind], fmt.Sprint(at, e.Get("summary_index").Int()), delta))
	case kind == "response.function_call_arguments.delta" && call != nil && call.announced:
		f.extend(call, delta)
	case isResponseCall(item):
		if call == nil || kind == "response.output_item.added" {
			call = f.call(len(f.calls))
			f.callAt[at] = call
		}
		if kind == "response.output_item.done" || item.Get("type").Str == "function_call" {
			f.catchUp(call, item) // a custom tool's call is sent whole
		}
	}
}

func isResponseCall(item gjson.Result) bool {
	return item.Get("type").Str == "function_call" || item.Get("type").Str == "custom_tool_call"
}

// call returns the call with that index, which may be the next.
func (f *responseFold) call(index int) *responseCall {
	if index == len(f.calls) {
		f.calls = append(f.calls, &responseCall{index: index})
	}
	return f.calls[index]
}

// catchUp sends what item has of a call that has not been sent.
func (f *responseFold) catchUp(call *responseCall, item gjson.Result) {
	kind, name, value := "function", "arguments", ""
	if item.Get("type").Str == "custom_tool_call" {
		kind, name, value = "custom", "input", item.Get("input").Str
	}
	if !call.announced {
		call.announced = true
		f.delta("tool_calls", fmt.Sprintf(`[{"index":%d,"id":%s,"type":%q,%[3]q:{"name":%s,%q:%s}}]`,
			call.index, quote(item.Get("call_id").Str), kind, quote(item.Get("name").Str), name, quote(value)))
	}
	f.extend(call, unsent(item.Get("arguments").Str, call.arguments.String()))
}

func (f *responseFold) extend(call *responseCall, arguments string) {
	if call.arguments.WriteString(arguments); arguments != "" {
		f.delta("tool_calls", fmt.Sprintf(`[{"index":%d,"function":{"arguments":%s}}]`, call.index, quote(arguments)))
	}
}

// unsent is empty if whole contradicts what the client has seen, which then stands.
func unsent(whole, sent string) string {
	if rest, ok := strings.CutPrefix(whole, sent); ok {
		return rest
	}
	return ""
}

func (f *responseFold) say(field, text string) {
	if text != "" {
		f.delta(field, quote(text))
	}
}

func (f *responseFold) delta(field, raw string) {
	delta := "{}"
	if !f.begun {
		delta, f.begun = `{"role":"assistant"}`, true
	}
	f.send(setRaw(f.envelope, "choices", `[{"index":0,"delta":`+setRaw(delta, field, raw)+`,"finish_reason":null}]`))
}

func (f *responseFold) send(chunk string) {
	if f.err == nil {
		chunk, f.err = f.chunks.add(gjson.Parse(chunk))
	}
	if f.err == nil {
		f.err = f.out.send(chunk)
	}
}

// finish takes the whole response, and the status that its event announced, if any.
func (f *responseFold) finish(response gjson.Result, announced string) ([]byte, error) {
	reason, err := responseEnding(response, announced)
	if err != nil {
		return nil, err
	}
	f.describe(response)
	f.complete(response.Get("output"))
	if !f.begun {
		f.delta("content", `""`)
	}
	if len(f.chunks.choice(0).calls.list) > 0 {
		reason = cmp.Or(reason, "tool_calls")
	}
	f.send(finishChunk(f.envelope, 0, cmp.Or(reason, "stop")))
	if usage := response.Get("usage"); usage.IsObject() {
		f.send(setRaw(setRaw(f.envelope, "choices", "[]"), "usage", responseUsage(usage)))
	}
	if response.Get("store").Type == gjson.False {
		f.chunks.top.set("store", "false") // so that no later step tries to continue it
	}
	if f.err != nil {
		return nil, f.err
	}
	return f.chunks.completion(), nil
}

// complete sends what the output has and no event carried.
func (f *responseFold) complete(output gjson.Result) {
	whole := paragraphs{}
	var calls []gjson.Result
	for at, item := range output.Array() {
		if isResponseCall(item) {
			calls = append(calls, item)
		}
		for i, part := range item.Get("summary").Array() {
			whole.add("reasoning_content", fmt.Sprint(at, i), part.Get("text").Str)
		}
		for _, part := range item.Get("content").Array() {
			whole.add(responseFields[part.Get("type").Str], fmt.Sprint(at, 0), cmp.Or(part.Get("text").Str, part.Get("refusal").Str))
		}
	}
	for _, field := range []string{"reasoning_content", "content", "refusal"} {
		f.say(field, unsent(whole.text(field), f.texts.text(field)))
	}
	for i, item := range calls {
		f.catchUp(f.call(i), item)
	}
}
