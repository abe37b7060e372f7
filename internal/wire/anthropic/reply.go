package anthropic

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire"
)

// reply returns an assistant's blocks, for the prompt of another API's client.
func (a *prompt) reply(m engine.Message) (blocks []block) {
	if a.wholeReplies && m.Extra.Get(extraKey) != "" {
		blocks = a.wholeReply(m)
	} else {
		blocks = a.chatReply(m)
	}
	// A model thinks at the start of a tool loop, and need not at its own later steps.
	if len(blocks) > 0 && !blocks[0].isThinking() {
		foreign := slices.ContainsFunc(m.ToolCalls(), func(call engine.Block) bool { return !strings.HasPrefix(call.ID, "toolu_") })
		a.lacksThinking = a.lacksThinking || foreign || len(a.messages) == a.turn+1
	}
	for _, b := range m.Content {
		markLast(blocks, markerOf(b.Extra.Get("openai")))
	}
	markLast(blocks, markerOf(m.Extra.Get("openai")))
	return blocks
}

// chatReply takes one text and a list of calls, and puts the thinking where the model put it.
func (a *prompt) chatReply(m engine.Message) (blocks []block) {
	text, calls := wire.Joined(m).Text(), toolUses(a.ids.Rename(m))
	textAt, callAt := 0, 0
	advance := func(textEnd, callEnd int) {
		textEnd = min(max(textEnd, textAt), len(text))
		callEnd = min(max(callEnd, callAt), len(calls))
		for textEnd < len(text) && !utf8.RuneStart(text[textEnd]) {
			textEnd++
		}
		blocks = append(append(blocks, textBlocks(text[textAt:textEnd])...), calls[callAt:callEnd]...)
		textAt, callAt = textEnd, callEnd
	}
	for _, thinking := range a.validThinking(m) {
		advance(wire.Count(thinking.Get("text_offset")), wire.Count(thinking.Get("call_offset")))
		blocks = append(blocks, thinkingBlock(thinking))
	}
	advance(len(text), len(calls))
	return blocks
}

// wholeReply takes a message that came in this API.
func (a *prompt) wholeReply(m engine.Message) []block {
	blocks := replyBlocks(a.ids.Rename(m))
	if a.validThinking(m) == nil {
		blocks = slices.DeleteFunc(blocks, block.isThinking)
	}
	return a.pairServerCalls(blocks)
}

// replyBlocks joins blank text, which the API gives between citations and then refuses, to the text before it.
func replyBlocks(m engine.Message) []block {
	var content []engine.Block
	for _, b := range m.Content {
		last := len(content) - 1
		switch {
		case b.Type != engine.BlockText || strings.TrimSpace(b.Text) != "":
			content = append(content, b)
		case last >= 0 && content[last].Type == engine.BlockText:
			content[last].Text += b.Text
		}
	}
	return nativeBlocks(engine.Message{Content: content}, "")
}

// pairServerCalls leaves out what the API refuses: a result whose call has left the prompt, and a call
// that was cut off. One beside a call to the client's own tool is answered in the next reply, and stays.
func (a *prompt) pairServerCalls(blocks []block) []block {
	answered, goesOn := map[engine.JSON]bool{}, false
	for _, b := range blocks {
		answered[b.json.Get("tool_use_id")] = true
		goesOn = goesOn || b.kind() == "tool_use"
	}
	return slices.DeleteFunc(blocks, func(b block) bool {
		if !strings.HasSuffix(b.kind(), "_tool_use") {
			call := b.json.Get("tool_use_id")
			return call != "" && !a.serverCalls[call]
		}
		id := b.json.Get("id")
		a.serverCalls[id] = answered[id] || goesOn
		return !a.serverCalls[id]
	})
}
