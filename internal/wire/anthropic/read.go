package anthropic

import (
	"cmp"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/internal/wire/chat"
)

// errorStatuses has the status of each type of error, which a stream cannot give.
var errorStatuses = map[string]int{
	"invalid_request_error": http.StatusBadRequest,
	"request_too_large":     http.StatusRequestEntityTooLarge,
	"rate_limit_error":      http.StatusTooManyRequests,
	"api_error":             http.StatusInternalServerError,
	"overloaded_error":      529,
}

func reportedError(body string) error {
	return &wire.ReportedError{Status: errorStatuses[gjson.Get(body, "error.type").Str], Body: body}
}

// ReadWhole reads a message that came as one valid JSON document.
func ReadWhole(doc string, out *chat.Outlet) (*chat.Reply, error) {
	message := gjson.Parse(wire.Compact(doc))
	switch {
	case chat.IsSet(message.Get("error")):
		return nil, reportedError(message.Raw)
	case !message.Get("content").IsArray():
		return nil, wire.Cutf("is not a message of Anthropic's API: %s", message.Raw)
	}
	r := reply{Recaster: chat.Recaster{Out: out}}
	r.begin(message)
	return r.end(true)
}

// ReadStream reads a message from its events.
func ReadStream(next wire.Events, out *chat.Outlet) (*chat.Reply, error) {
	r := reply{Recaster: chat.Recaster{Out: out}}
	for r.Err == nil {
		ev, err := next()
		root := gjson.Parse(ev.Data)
		switch kind := cmp.Or(root.Get("type").Str, ev.Name); {
		case err != nil && r.stopReason != "":
			// However the connection ended, the model had said all it would.
			return r.end(false)
		case errors.Is(err, io.EOF):
			return nil, wire.Cutf("ended before a stop reason or message_stop")
		case err != nil:
			return nil, err
		case ev.Name == "error" || ev.IsJSON && chat.IsSet(root.Get("error")):
			return nil, reportedError(ev.Data)
		case !ev.IsJSON:
			return nil, wire.Cutf("has an event that is not JSON: %s", ev.Data)
		case kind == "message_stop":
			return r.end(true)
		case kind == "message_start" && r.Envelope != "":
			return nil, wire.Cutf("begins twice")
		case strings.HasPrefix(kind, "content_block_") && !r.expects(kind, root.Get("index").Int()):
			return nil, wire.Cutf("has a %s out of its order", kind)
		default:
			r.event(kind, root)
		}
	}
	return nil, r.Err
}

// expects reports whether an event about the block with that index can come now.
func (r *reply) expects(kind string, index int64) bool {
	return r.Envelope != "" && (kind == "content_block_start" || r.open != nil && r.open.index == index)
}

// event passes over pings, and the types that later versions of the API may add.
func (r *reply) event(kind string, root gjson.Result) {
	switch kind {
	case "message_start":
		r.begin(root.Get("message"))
	case "content_block_start":
		r.openBlock(root.Get("index").Int(), root.Get("content_block"))
	case "content_block_delta":
		r.extendBlock(root.Get("delta"))
	case "content_block_stop":
		r.closeBlock()
	case "message_delta":
		r.update(root.Get("delta"), root.Get("usage"))
	}
}

// finishReasons has the stop reasons that mean something other than "stop".
var finishReasons = map[string]string{
	"tool_use":                      "tool_calls",
	"max_tokens":                    "length",
	"model_context_window_exceeded": "length",
	"refusal":                       "content_filter",
}

// reply is a message that is being read.
type reply struct {
	chat.Recaster
	// open is nil between blocks. The API sends one at a time.
	open             *partialBlock
	textBytes, calls int
	// thinking holds the elements of thinking_blocks. They go out together, since
	// clients have no common way to join the pieces of a list.
	thinking   []engine.JSON
	stopReason string
	usage      struct{ input, cacheRead, cacheWritten, output int }
}

type partialBlock struct {
	index int64
	kind  string
	start gjson.Result
	// body is the thinking or the tool input so far.
	body      strings.Builder
	signature string
}

// begin takes in a message, which is empty at the start of a stream.
func (r *reply) begin(message gjson.Result) {
	r.Envelope = chat.ChunkEnvelope(message.Get("id").Str, message.Get("model").Str)
	r.update(message, message.Get("usage"))
	for i, start := range message.Get("content").Array() {
		r.openBlock(int64(i), start)
	}
	r.closeBlock()
}

// sendRole is not called before the first block. An overload often comes right after
// message_start, and can be waited out only while the client has been sent nothing.
func (r *reply) sendRole() {
	if !r.Begun {
		r.Delta("", "")
	}
}

// update keeps the stop reason and the counts, which are totals so far.
func (r *reply) update(ending, usage gjson.Result) {
	r.stopReason = cmp.Or(ending.Get("stop_reason").Str, r.stopReason)
	for name, total := range map[string]*int{
		"input_tokens": &r.usage.input, "output_tokens": &r.usage.output,
		"cache_read_input_tokens": &r.usage.cacheRead, "cache_creation_input_tokens": &r.usage.cacheWritten,
	} {
		*total = cmp.Or(chat.TokenCount(usage.Get(name)), *total)
	}
}

func (r *reply) openBlock(index int64, start gjson.Result) {
	r.sendRole()
	r.closeBlock()
	r.open = &partialBlock{index: index, kind: start.Get("type").Str, start: start}
	if r.open.kind != "tool_use" {
		r.extendBlock(start)
		return
	}
	r.OpenCall(r.calls, start.Get("id").Str, start.Get("name").Str, "function", "arguments", "")
	r.Out.Layout.Add(engine.BlockToolCall, wire.WholeBlock)
	r.calls++
}

// extendBlock sends nothing of the blocks that a chat message has no place for.
func (r *reply) extendBlock(delta gjson.Result) {
	b := r.open
	b.signature = cmp.Or(delta.Get("signature").Str, b.signature)
	text, thinking, input := delta.Get("text").Str, delta.Get("thinking").Str, delta.Get("partial_json").Str
	switch b.kind {
	case "text":
		r.textBytes += len(text)
		r.Out.Layout.Add(engine.BlockText, len(text))
		r.Say("content", text)
	case "thinking":
		b.body.WriteString(thinking)
		r.Say("reasoning_content", thinking)
	case "tool_use":
		b.body.WriteString(input)
		r.ExtendCall(r.calls-1, input)
	default:
		b.body.WriteString(input)
	}
}

func (r *reply) closeBlock() {
	b := r.open
	r.open = nil
	switch {
	case b == nil:
	case b.kind == "tool_use" && b.body.Len() == 0:
		r.ExtendCall(r.calls-1, cmp.Or(b.start.Get("input").Raw, "{}"))
	case b.kind == "thinking":
		r.keepThinking(engine.ObjectOf("type", `"thinking"`, "thinking", engine.JSONString(b.body.String()), "signature", engine.JSONString(b.signature)))
	case b.kind == "redacted_thinking":
		r.keepThinking(engine.ObjectOf("type", `"redacted_thinking"`, "data", engine.JSONString(b.start.Get("data").Str)))
	case b.kind != "text" && b.kind != "tool_use":
		unknown, _ := engine.ParseJSON([]byte(b.start.Raw)) // absent if the event had no block
		if input, err := engine.ParseJSON([]byte(b.body.String())); err == nil {
			unknown = unknown.With("input", input)
		}
		r.Out.Layout.AddUnknown(unknown)
	}
}

// keepThinking notes how much came before the block, so that it can go back in its place
// even from a chat client's copy of the message.
func (r *reply) keepThinking(thinking engine.JSON) {
	if r.textBytes > 0 {
		thinking = thinking.With("text_offset", wire.Number(r.textBytes))
	}
	if r.calls > 0 {
		thinking = thinking.With("call_offset", wire.Number(r.calls))
	}
	r.Out.Layout.Add(engine.BlockThinking, wire.WholeBlock)
	r.thinking = append(r.thinking, thinking)
}

// end sends what comes after the blocks. Done says that the message was seen to its very end.
func (r *reply) end(done bool) (*chat.Reply, error) {
	if r.Envelope == "" || r.open != nil && r.stopReason == "" {
		return nil, wire.Cutf("ended before its message was whole")
	}
	r.sendRole()
	r.closeBlock()
	if len(r.thinking) > 0 {
		r.Delta("thinking_blocks", wire.Array(r.thinking))
	}
	if r.stopReason != "" {
		r.Finish(cmp.Or(finishReasons[r.stopReason], "stop"), engine.JSONString(r.stopReason))
	}
	u := r.usage
	input := u.input + u.cacheRead + u.cacheWritten
	r.Usage(engine.ObjectOf(
		"prompt_tokens", wire.Number(input), "completion_tokens", wire.Number(u.output), "total_tokens", wire.Number(input+u.output),
		"prompt_tokens_details", engine.ObjectOf("cached_tokens", wire.Number(u.cacheRead), "cache_write_tokens", wire.Number(u.cacheWritten))))
	return r.End(done)
}
