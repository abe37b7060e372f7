package transcript

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/turnpipe/turnpipe/engine"
)

// CanCut reports whether entries can be parted before index i without parting a
// tool call from its result.
func CanCut(entries []engine.Entry, i int) bool {
	return i <= 0 || i >= len(entries) || entries[i].Role != engine.RoleToolResult && Sendable(entries[i].Message)
}

// Recent returns the index from which the latest entries fit into budget, with
// tool calls and their results together. It is len(entries) if none fit.
func Recent(entries []engine.Entry, budget int) int {
	start := len(entries)
	for i, e := range slices.Backward(entries) {
		if budget -= e.Tokens; budget < 0 {
			break
		}
		if CanCut(entries, i) {
			start = i
		}
	}
	return start
}

// ImageMarker is the text that stands in for an image that was left out.
const ImageMarker = "[An image was left out here to fit the model's limits.]"

// AttachmentMarker is the same for a file, a recording or the like.
const AttachmentMarker = "[An attachment was left out here to fit the model's limits.]"

// Excerpt returns e cut down to at most limit tokens, or to the least that still
// says what it was. Text keeps its beginning and end around a marker, tool
// calls keep their ids and names, and reasoning goes whole, since cutting voids
// its signature. The result is a message of its own, with no id, and names e as its source.
func Excerpt(e engine.Entry, limit int, count Counter) engine.Entry {
	if limit = max(limit, 0); e.Tokens <= limit {
		return e
	}
	// Start from the entry's own density, and tighten in proportion to the miss.
	textBytes := e.Size()
	for _, b := range e.Content {
		textBytes -= len(b.Data)
	}
	keepBytes := int(int64(textBytes) * int64(limit) / int64(e.Tokens))
	if e.Tokens-limit < limit || textBytes < e.Size() {
		keepBytes = min(textBytes, limit*maxBytesPerToken) // dropping images or reasoning may be enough
	}
	var cut engine.Entry
	for tries := 1; ; tries++ {
		if m := shorten(e.Message, keepBytes); tries == 1 || !m.Equal(cut.Message) {
			cut = count.made(m)
		}
		cut.Pinned, cut.Sources = e.Pinned, e.SourcesForExcerpt()
		switch {
		case cut.Tokens <= limit:
			return cut
		case keepBytes > 0:
			keepBytes = int(int64(keepBytes) * int64(limit) / int64(cut.Tokens) * 15 / 16)
			// Where most of a message cannot be cut, each miss is small, and hundreds could follow.
			keepBytes >>= max(0, tries-gentleTries)
		case cut.Tokens < e.Tokens:
			return cut
		default:
			return e
		}
	}
}

const (
	// maxBytesPerToken is more than ordinary text reaches.
	maxBytesPerToken = 8
	// gentleTries are enough for an ordinary message.
	gentleTries = 8
)

// shorten shares keepBytes among the parts of m that are longer than their share.
func shorten(m engine.Message, keepBytes int) engine.Message {
	var texts []string
	var calls []engine.Block
	for _, b := range m.Content {
		switch b.Type {
		case engine.BlockThinking:
		case engine.BlockText:
			texts = append(texts, b.Text)
		case engine.BlockToolCall:
			calls = append(calls, b)
		case engine.BlockImage:
			texts = append(texts, ImageMarker)
		default:
			texts = append(texts, AttachmentMarker)
		}
	}
	if words, said := m.Extra.Get(saidWithoutText).Text(); said {
		texts = append(texts, words)
	}
	share := keepBytes / max(1, len(calls)+min(1, len(texts)))
	out := engine.Message{
		Role: m.Role, Name: m.Name, ToolCallID: m.ToolCallID, ToolName: m.ToolName, IsError: m.IsError,
		Summary: Clip(m.Summary, keepBytes),
	}
	if len(texts) > 0 {
		out.Content = append(out.Content, engine.Text(Clip(strings.Join(texts, "\n"), share)))
	}
	for _, call := range calls {
		if clipped := Clip(string(call.Arguments), share); clipped != string(call.Arguments) || len(call.Extra) > share {
			call.Arguments, call.Extra = engine.JSON("").With("excerpt", engine.JSONString(clipped)), ""
		}
		out.Content = append(out.Content, call)
	}
	return out
}

// Clip keeps about keepBytes of text, two thirds from its beginning and one
// from its end, and marks the gap. It cuts between characters.
func Clip(text string, keepBytes int) string {
	const markerBytes = 48
	if keepBytes = max(keepBytes, 0); len(text)-markerBytes <= keepBytes {
		return text
	}
	head, tail := keepBytes*2/3, len(text)-keepBytes/3
	for head > 0 && !utf8.RuneStart(text[head]) {
		head--
	}
	for tail < len(text) && !utf8.RuneStart(text[tail]) {
		tail++
	}
	return fmt.Sprintf("%s\n[… truncated: %d bytes left out …]\n%s", text[:head], tail-head, text[tail:])
}
