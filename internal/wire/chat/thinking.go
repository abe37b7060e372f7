package chat

import (
	"slices"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire"
)

// A chat message carries Anthropic's thinking in its member thinking_blocks. Those are
// Anthropic's own blocks, with text_offset and call_offset where any bytes of the text
// or any tool calls came first.
const (
	thinkingField = "thinking_blocks"
	// signedKey is the member of Extra that marks a thinking block as Anthropic's.
	signedKey = "anthropic"
)

func isThinking(b engine.Block) bool { return b.Type == engine.BlockThinking }

// SignedThinking returns m's thinking as elements of thinking_blocks. Prefix identifies
// the prompt that they answered, and is empty if they came from a client.
func SignedThinking(m engine.Message) (blocks []engine.JSON, prefix string) {
	for _, b := range m.Content {
		if !isThinking(b) || b.Extra.Get(signedKey) == "" {
			continue
		}
		var out engine.Object
		if b.Extra.Get("redacted") == "true" {
			out.AddText("type", "redacted_thinking")
			out.AddText("data", b.ThinkingSignature)
		} else {
			out.AddText("type", "thinking")
			out.AddText("thinking", b.Thinking)
			out.AddText("signature", b.ThinkingSignature)
		}
		out.AddAll(b.Extra.Get(signedKey), "prefix")
		blocks = append(blocks, out.JSON())
		prefix, _ = b.Extra.Get(signedKey).Get("prefix").Text()
	}
	if len(blocks) == 0 {
		return slices.Collect(m.Extra.Get(extraKey).Get(thinkingField).Elements()), ""
	}
	return blocks, prefix
}

// Unsigned returns m without the reasoning that a provider checks a signature on: Anthropic's,
// OpenRouter's and Gemini's. It reports whether there was any. Plain reasoning stays.
func (api) Unsigned(m engine.Message) (_ engine.Message, changed bool) {
	strip := func(extra engine.JSON) engine.JSON {
		for _, name := range []string{thinkingField, "reasoning_details", "extra_content"} {
			if fields := extra.Get(extraKey); !wire.IsBlank(fields.Get(name)) {
				extra, changed = extra.With(extraKey, fields.Without(name)), true
			}
		}
		return extra
	}
	blocks := make([]engine.Block, 0, len(m.Content))
	for _, b := range m.Content {
		if isThinking(b) && b.Extra.Get(signedKey) != "" {
			changed = true
			continue
		}
		b.Extra = strip(b.Extra)
		blocks = append(blocks, b)
	}
	m.Content, m.Extra = blocks, strip(m.Extra)
	return m, changed
}

// formatReply is [FormatMessage], with citations and Anthropic's thinking, which no chat prompt is given.
func formatReply(m engine.Message) engine.JSON {
	message := FormatMessage(m)
	if cited := citations(m); cited != "" {
		message = message.With("annotations", cited)
	}
	blocks, prefix := SignedThinking(m)
	if prefix == "" {
		return message
	}
	var reasoning strings.Builder
	for _, b := range m.Content {
		reasoning.WriteString(b.Thinking)
	}
	if reasoning.Len() > 0 {
		message = message.With("reasoning_content", engine.JSONString(reasoning.String()))
	}
	return message.With(thinkingField, wire.Array(blocks))
}

// Echoed takes out of a client's echo of a reply what [formatReply] put in. That is
// the gateway's own rendering of Anthropic's thinking, which no other provider is to get.
func (api) Echoed(echo, reply engine.Message) engine.Message {
	if !slices.ContainsFunc(reply.Content, func(b engine.Block) bool { return isThinking(b) && b.Extra.Get(signedKey) != "" }) {
		return echo
	}
	echo.Content = slices.DeleteFunc(slices.Clone(echo.Content), isThinking)
	echo.Extra = echo.Extra.With(extraKey, echo.Extra.Get(extraKey).Without(thinkingField))
	return echo
}
