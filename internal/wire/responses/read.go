package responses

import (
	"cmp"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/internal/wire/chat"
)

// ReadWhole reads a response that came as one valid JSON document.
func ReadWhole(doc string, out *wire.Outlet) (wire.Reply, error) {
	root := gjson.Parse(doc)
	if !root.Get("output.0").Exists() && root.Get("status").Str != "incomplete" {
		if err := chat.EmbeddedError(root); err != nil {
			return wire.Reply{}, err
		}
	}
	if !root.Get("output").IsArray() {
		return wire.Reply{}, wire.Cutf("has no output: %s", wire.Compact(doc))
	}
	response, err := wire.ParseReply(doc)
	if err != nil {
		return wire.Reply{}, err
	}
	return newReader(out).finish(response, "")
}

// ReadStream has no end marker to go by: the last event holds the whole response.
func ReadStream(next wire.Events, out *wire.Outlet) (wire.Reply, error) {
	r := newReader(out)
	for out.Err == nil {
		ev, err := next()
		root := gjson.Parse(ev.Data)
		kind := cmp.Or(root.Get("type").Str, ev.Name)
		switch {
		case errors.Is(err, io.EOF) || ev.Data == wire.DoneMarker:
			return wire.Reply{}, wire.Cutf("ended before the response was complete")
		case err != nil:
			return wire.Reply{}, err
		case kind == "error" || kind == "response.error" || ev.IsJSON && chat.IsSet(root.Get("error")):
			return wire.Reply{}, &wire.ReportedError{Body: ev.Data}
		case kind == "ping" || kind == "keepalive":
			continue
		case !ev.IsJSON || !root.IsObject():
			return wire.Reply{}, wire.Cutf("has an event that is not a JSON object: %s", ev.Data)
		}
		data, err := wire.ParseReply(ev.Data)
		if err != nil {
			return wire.Reply{}, err
		}
		if kind == "response.completed" || kind == "response.incomplete" || kind == "response.failed" {
			out.Hold(ev)
			return r.finish(data.Get("response"), strings.TrimPrefix(kind, "response."))
		}
		r.take(kind, data)
		if len(r.items)+len(r.sources) == 0 {
			out.Open(ev)
		} else {
			out.Pass(ev)
		}
	}
	return wire.Reply{}, out.Err
}

// deltaKinds has the events that carry text.
var deltaKinds = map[string]wire.DeltaKind{
	"response.output_text.delta": wire.DeltaText, "response.refusal.delta": wire.DeltaRefusal,
	"response.reasoning_summary_text.delta": wire.DeltaThinking, "response.reasoning_text.delta": wire.DeltaThinking,
}

// reader follows a response's events. The whole response then supplies whatever none of them did.
type reader struct {
	out *wire.Outlet
	// items holds the latest form of each, by its output index. Some servers leave them out of the last event.
	items map[int]engine.JSON
	// sources holds where the latest text of each kind came from.
	sources map[wire.DeltaKind]engine.JSON
	// calls holds the number of each call that has been opened, by its output index, and callIDs the ids by number.
	calls   map[int]int
	callIDs []string
}

func newReader(out *wire.Outlet) *reader {
	return &reader{out: out, items: map[int]engine.JSON{}, sources: map[wire.DeltaKind]engine.JSON{}, calls: map[int]int{}}
}

// describe keeps what every chunk for a chat client repeats, so a long value is left out.
func (r *reader) describe(response engine.JSON) {
	const maxBytes = 4 << 10
	head := &r.out.Head
	for name, field := range map[string]*string{"id": &head.ID, "model": &head.Model, "service_tier": &head.ServiceTier} {
		if value := wire.TextOf(response.Get(name)); value != "" && len(value) <= maxBytes {
			*field = value
		}
	}
	if created := response.Get("created_at"); created != "" {
		head.Created = time.Unix(gjson.Parse(string(created)).Int(), 0)
	}
}

func (r *reader) take(kind string, e engine.JSON) {
	at, delta := wire.Count(e.Get("output_index")), wire.TextOf(e.Get("delta"))
	call, opened := r.calls[at]
	textKind, isText := deltaKinds[kind]
	switch {
	case kind == "response.created":
		r.describe(e.Get("response"))
	case isText && delta != "":
		source := wire.Number(at) + "/" + e.Get("summary_index")
		if last := r.sources[textKind]; last != "" && last != source {
			delta = gap + delta
		}
		r.sources[textKind] = source
		r.out.Say(textKind, delta)
	case kind == "response.function_call_arguments.delta" && opened:
		r.out.ExtendCall(call, delta)
	case kind == "response.output_item.added" || kind == "response.output_item.done":
		r.takeItem(at, e.Get("item"), kind == "response.output_item.done")
	}
}

// takeItem opens a call to a function when it is added. Any other is sent whole.
func (r *reader) takeItem(at int, item engine.JSON, done bool) {
	r.items[at] = item
	h := headerOf(item)
	if h.kind != "function_call" && (h.kind != "custom_tool_call" || !done) {
		return
	}
	d := callDelta(parseCall(item, h))
	if !d.Custom {
		d.Text = wire.TextOf(item.Get("arguments"))
	}
	if call, opened := r.calls[at]; opened && done {
		r.out.CompleteCall(call, d.Text)
		return
	}
	d.ID = r.out.CallID(d.ID)
	r.calls[at], r.callIDs = r.out.Calls(), append(r.callIDs, d.ID)
	r.out.OpenCall(d)
}

// cutReason returns the finish reason of a response that was cut short, "" for one
// that is complete, and an error for any other.
func cutReason(response engine.JSON, announced string) (string, error) {
	switch status := cmp.Or(wire.TextOf(response.Get("status")), announced, "completed"); {
	case chat.IsSet(gjson.Parse(string(response.Get("error")))):
		return "", &wire.ReportedError{Body: string(engine.ObjectOf("error", response.Get("error")))}
	case status == "failed" || status == "cancelled" || announced == "failed":
		return "", wire.Failf(wire.KindRefused, "the upstream's response failed or was cancelled, with no explanation")
	case !response.IsObject() || status != "completed" && status != "incomplete":
		return "", wire.Cutf("holds no finished response")
	case status == "completed":
		return "", nil
	case response.Get("incomplete_details").Get("reason") == `"content_filter"`:
		return "content_filter", nil
	}
	return "length", nil
}

// finish takes the whole response, and the status that its event announced, if any.
func (r *reader) finish(response engine.JSON, announced string) (wire.Reply, error) {
	reason, err := cutReason(response, announced)
	if err != nil {
		return wire.Reply{}, err
	}
	r.describe(response)
	message, at, problem := parseReply(r.outputOf(response))
	if problem != nil {
		return wire.Reply{}, wire.Cutf("cannot be read: output[%d].%v", at, problem)
	}
	if slices.ContainsFunc(message.Content, wire.IsToolCall) {
		reason = cmp.Or(reason, "tool_calls")
	}
	usage := response.Get("usage")
	reply := wire.Reply{
		Head: r.out.Head, Message: message, FinishReason: cmp.Or(reason, "stop"), Unstored: response.Get("store") == "false",
		Usage: events.Usage{Input: wire.Count(usage.Get("input_tokens")), Output: wire.Count(usage.Get("output_tokens"))},
	}
	reply.Usage.Summed = slices.ContainsFunc(message.Content, isHostedCall)
	reply.Details.Reasoning = usage.Get("output_tokens_details").Get("reasoning_tokens")
	chat.NoteCache(&reply.Usage, usage)
	if !r.out.Translates() {
		setEnvelope(&reply, response)
	}
	return r.out.Finish(reply, callDelta)
}

// outputOf returns a response's items, with each call under the id that the client has been given.
func (r *reader) outputOf(response engine.JSON) []engine.JSON {
	output := slices.Collect(response.Get("output").Elements())
	if len(output) == 0 {
		for _, at := range slices.Sorted(maps.Keys(r.items)) {
			output = append(output, r.items[at])
		}
	}
	output = slices.DeleteFunc(output, func(item engine.JSON) bool { return headerOf(item).kind == "" })
	ids := r.callIDs
	for i, item := range output {
		h := headerOf(item)
		switch {
		case h.kind != "function_call" && h.kind != "custom_tool_call":
		case len(ids) > 0:
			output[i], ids = item.With("call_id", engine.JSONString(ids[0])), ids[1:]
		default:
			output[i] = item.With("call_id", engine.JSONString(r.out.CallID(h.callID)))
		}
	}
	return output
}

// isHostedCall is true of a call that the provider has run. The client's calls are not opaque.
func isHostedCall(b engine.Block) bool {
	return strings.HasPrefix(string(b.Type), extraKey+":") && strings.HasSuffix(string(b.Type), "_call")
}
