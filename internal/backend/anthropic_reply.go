package backend

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// anthropicFinishes has the stop reasons that mean something other than "stop".
var anthropicFinishes = map[string]string{
	"tool_use":                      "tool_calls",
	"max_tokens":                    "length",
	"model_context_window_exceeded": "length",
	"refusal":                       "content_filter",
}

// anthropicReply recasts a message as chat chunks, and folds them as any others.
type anthropicReply struct {
	out      *outlet
	fold     fold
	envelope string
	// announced says that the chunk with the role has gone out.
	announced bool
	// block is the open one. The API sends one at a time.
	block            *anthropicBlock
	textBytes, calls int
	// thinking holds the elements of thinking_blocks. They go out together, since
	// clients have no common way to join the pieces of a list.
	thinking   []string
	stopReason string
	usage      struct{ input, cacheRead, cacheWritten, output int }
}

type anthropicBlock struct {
	index int64
	kind  string
	start gjson.Result
	// body is the thinking or the tool input so far.
	body      strings.Builder
	signature string
}

// begin takes in a message, which is empty at the start of a stream.
func (a *anthropicReply) begin(message gjson.Result) error {
	if a.envelope != "" {
		return cutError("begins twice")
	}
	a.envelope = fmt.Sprintf(`{"id":%s,"object":"chat.completion.chunk","created":%d,"model":%s,"choices":[]}`,
		quote(message.Get("id").Str), time.Now().Unix(), quote(message.Get("model").Str))
	a.note(message, message.Get("usage"))
	for i, block := range message.Get("content").Array() {
		if err := a.openBlock(int64(i), block); err != nil {
			return err
		}
	}
	return a.closeBlock()
}

// announce waits for the first block. An overload often comes right after message_start,
// and can be waited out only while the client has been sent nothing.
func (a *anthropicReply) announce() error {
	if a.announced {
		return nil
	}
	a.announced = true
	return a.delta("role", `"assistant"`)
}

// note keeps the stop reason and the counts, which are totals so far.
func (a *anthropicReply) note(ending, usage gjson.Result) {
	a.stopReason = cmp.Or(ending.Get("stop_reason").Str, a.stopReason)
	for name, count := range map[string]*int{
		"input_tokens": &a.usage.input, "output_tokens": &a.usage.output,
		"cache_read_input_tokens": &a.usage.cacheRead, "cache_creation_input_tokens": &a.usage.cacheWritten,
	} {
		*count = cmp.Or(tokenCount(usage.Get(name)), *count)
	}
}

func (a *anthropicReply) openBlock(index int64, start gjson.Result) error {
	if err := a.announce(); err != nil {
		return err
	}
	if err := a.closeBlock(); err != nil {
		return err
	}
	a.block = &anthropicBlock{index: index, kind: start.Get("type").Str, start: start}
	if a.block.kind != "tool_use" {
		return a.extendBlock(start)
	}
	a.calls++
	return a.delta("tool_calls", fmt.Sprintf(`[{"index":%d,"id":%s,"type":"function","function":{"name":%s,"arguments":""}}]`,
		a.calls-1, quote(start.Get("id").Str), quote(start.Get("name").Str)))
}

// extendBlock passes over the blocks that a chat message has no place for.
func (a *anthropicReply) extendBlock(delta gjson.Result) error {
	b := a.block
	b.signature = cmp.Or(delta.Get("signature").Str, b.signature)
	text, thinking, input := delta.Get("text").Str, delta.Get("thinking").Str, delta.Get("partial_json").Str
	switch {
	case b.kind == "text" && text != "":
		a.textBytes += len(text)
		return a.delta("content", quote(text))
	case b.kind == "thinking" && thinking != "":
		b.body.WriteString(thinking)
		return a.delta("reasoning_content", quote(thinking))
	case b.kind == "tool_use" && input != "":
		b.body.WriteString(input)
		return a.arguments(input)
	}
	return nil
}

func (a *anthropicReply) closeBlock() error {
	b := a.block
	switch a.block = nil; {
	case b == nil:
	case b.kind == "tool_use" && b.body.Len() == 0:
		return a.arguments(cmp.Or(b.start.Get("input").Raw, "{}"))
	case b.kind == "thinking":
		a.keepThinking(fmt.Sprintf(`{"type":"thinking","thinking":%s,"signature":%s}`, quote(b.body.String()), quote(b.signature)))
	case b.kind == "redacted_thinking":
		a.keepThinking(fmt.Sprintf(`{"type":"redacted_thinking","data":%s}`, quote(b.start.Get("data").Str)))
	}
	return nil
}

// keepThinking notes how much came before the block, so that it can go back in its place.
func (a *anthropicReply) keepThinking(block string) {
	if a.textBytes > 0 {
		block = setRaw(block, "text_offset", strconv.Itoa(a.textBytes))
	}
	if a.calls > 0 {
		block = setRaw(block, "call_offset", strconv.Itoa(a.calls))
	}
	a.thinking = append(a.thinking, block)
}

// end returns the completion. Done says that the message was seen to its very end.
func (a *anthropicReply) end(done bool) ([]byte, error) {
	if a.envelope == "" || a.block != nil && a.stopReason == "" {
		return nil, cutError("ended before its message was whole")
	}
	err := a.announce()
	if err == nil {
		err = a.closeBlock()
	}
	if err == nil && len(a.thinking) > 0 {
		err = a.delta("thinking_blocks", jsonArray(a.thinking))
	}
	if err == nil && a.stopReason != "" {
		finish := finishChunk(a.envelope, 0, cmp.Or(anthropicFinishes[a.stopReason], "stop"))
		err = a.emit(setRaw(finish, "choices.0.native_finish_reason", quote(a.stopReason)))
	}
	if err == nil {
		u := a.usage
		prompt := u.input + u.cacheRead + u.cacheWritten
		err = a.emit(setRaw(a.envelope, "usage", fmt.Sprintf(
			`{"prompt_tokens":%d,"completion_tokens":%d,"total_tokens":%d,"prompt_tokens_details":{"cached_tokens":%d,"cache_write_tokens":%d}}`,
			prompt, u.output, prompt+u.output, u.cacheRead, u.cacheWritten)))
	}
	if err != nil {
		return nil, err
	}
	return endStream(&a.fold, done, a.out)
}

func (a *anthropicReply) arguments(text string) error {
	return a.delta("tool_calls", fmt.Sprintf(`[{"index":%d,"function":{"arguments":%s}}]`, a.calls-1, quote(text)))
}

func (a *anthropicReply) delta(field, value string) error {
	return a.emit(setRaw(a.envelope, "choices", fmt.Sprintf(`[{"index":0,"delta":{%q:%s},"finish_reason":null}]`, field, value)))
}

func (a *anthropicReply) emit(chunk string) error {
	chunk, err := a.fold.add(gjson.Parse(chunk))
	if err != nil {
		return err
	}
	return a.out.send(chunk)
}
