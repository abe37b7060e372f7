package render

import (
	"crypto/sha256"
	"fmt"
	"hash"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire/chat"
)

// anthropicPrefix is a running hash of a prompt, without its cache markers. Newer models
// refuse thinking once anything before it has changed, so it is stored with the hash of
// its prompt and sent only after the same prompt.
type anthropicPrefix struct{ hash hash.Hash }

func newAnthropicPrefix() anthropicPrefix { return anthropicPrefix{sha256.New()} }

func (p anthropicPrefix) add(place string, blocks ...anthropicBlock) {
	for _, b := range blocks {
		fmt.Fprint(p.hash, place, string(b.json))
	}
}

func (p anthropicPrefix) String() string { return fmt.Sprintf("%x", p.hash.Sum(nil)[:12]) }

// Keep returns the reply to a body from the named renderer, as it is to be stored.
func Keep(renderer string, body []byte, reply engine.Message) engine.Message {
	if renderer != Anthropic.Name {
		return reply
	}
	if thinking, _ := chat.SignedThinking(reply); len(thinking) == 0 {
		return reply
	}
	prefix, request := newAnthropicPrefix(), engine.JSON(body)
	add := func(place string, blocks engine.JSON) {
		for block := range blocks.Elements() {
			prefix.add(place, anthropicBlock{json: block.With("cache_control", "")})
		}
	}
	add("tools", request.Get("tools"))
	add("system", request.Get("system"))
	for message := range request.Get("messages").Elements() {
		role, _ := message.Get("role").Text()
		add(role, message.Get("content"))
	}
	return chat.KeepThinking(reply, prefix.String())
}

// reply returns an assistant's blocks, with its thinking where the model put it.
func (a *anthropicPrompt) reply(m engine.Message) (blocks []anthropicBlock) {
	text, calls := m.Text(), a.ids.calls(m)
	textAt, callAt := 0, 0
	advance := func(textEnd, callEnd int) {
		textEnd, callEnd = min(max(textEnd, textAt), len(text)), min(max(callEnd, callAt), len(calls))
		for textEnd < len(text) && !utf8.RuneStart(text[textEnd]) {
			textEnd++
		}
		blocks = append(append(blocks, anthropicText(text[textAt:textEnd])...), calls[callAt:callEnd]...)
		textAt, callAt = textEnd, callEnd
	}
	for _, thinking := range a.validThinking(m) {
		advance(anthropicInt(thinking.Get("text_offset")), anthropicInt(thinking.Get("call_offset")))
		blocks = append(blocks, anthropicThinking(thinking))
	}
	advance(len(text), len(calls))

	// A model thinks at the start of a tool loop, and need not at its own later steps.
	if len(blocks) > 0 && !blocks[0].isThinking() {
		foreign := slices.ContainsFunc(m.ToolCalls(), func(call engine.Block) bool { return !strings.HasPrefix(call.ID, "toolu_") })
		a.unthought = a.unthought || foreign || len(a.messages) == a.turn+1
	}
	for _, b := range m.Content {
		markLast(blocks, anthropicMarker(b.Extra.Get("openai")))
	}
	markLast(blocks, anthropicMarker(m.Extra.Get("openai")))
	return blocks
}

// validThinking returns all of m's thinking or none. What a client sent has no hash, and
// is trusted for as long as the prompt is the client's own.
func (a *anthropicPrompt) validThinking(m engine.Message) []engine.JSON {
	blocks, prefix := chat.SignedThinking(m)
	unsigned := slices.ContainsFunc(blocks, func(j engine.JSON) bool { return anthropicThinking(j).json == "" })
	if len(blocks) == 0 || unsigned || prefix == "" && a.edited || prefix != "" && prefix != a.prefix.String() {
		return nil
	}
	return blocks
}

// anthropicThinking returns the zero block unless j is signed.
func anthropicThinking(j engine.JSON) (b anthropicBlock) {
	text, _ := j.Get("thinking").Text()
	signature, _ := j.Get("signature").Text()
	data, _ := j.Get("data").Text()
	switch kind := j.Get("type"); {
	case kind == `"thinking"` && signature != "":
		b.json = chatObject("type", kind, "thinking", engine.JSONString(text), "signature", engine.JSONString(signature))
	case kind == `"redacted_thinking"` && data != "":
		b.json = chatObject("type", kind, "data", engine.JSONString(data))
	}
	return b
}

func (b anthropicBlock) isThinking() bool { return strings.HasSuffix(b.kind(), "thinking") }

// anthropicInt reads a count, and gives 0 for anything else.
func anthropicInt(j engine.JSON) int {
	n, _ := strconv.ParseFloat(string(j), 64)
	return int(min(max(n, 0), 1<<30))
}
