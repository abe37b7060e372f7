package anthropic

import (
	"cmp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/internal/wire/chat"
)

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
