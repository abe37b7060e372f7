package tokens

import (
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/tiktoken-go/tokenizer/codec"

	"github.com/turnpipe/turnpipe/engine"
)

const (
	// perMessage and perToolCall cover the markup that providers put around them.
	perMessage  = 5
	perToolCall = 8
	// betweenParts covers the line break that providers join a message's texts with.
	betweenParts = 1

	// pieceBytes bounds the tokenizer's working memory.
	pieceBytes = 32 << 10
	// exactBytes bounds its time. Text beyond it, which is more than any window
	// holds, is taken to be as dense as the text before.
	exactBytes = 4 << 20
)

var encoding = sync.OnceValue(codec.NewO200kBase)

// Text counts the tokens of text.
func Text(text string) int {
	count, done := 0, 0
	for done < len(text) && done < exactBytes {
		piece := nextPiece(text[done:])
		count, done = count+countPiece(piece), done+len(piece)
	}
	if done < len(text) {
		count = int(int64(count) * int64(len(text)) / int64(done))
	}
	return count
}

// nextPiece ends before a space where it can, since tokens begin there too.
func nextPiece(text string) string {
	if len(text) <= pieceBytes {
		return text
	}
	end := pieceBytes
	if space := strings.LastIndexByte(text[:end], ' '); space > pieceBytes/2 {
		return text[:space]
	}
	for end > pieceBytes-utf8.UTFMax && !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end]
}

// Message estimates what m adds to a prompt. It errs high for text. An attachment counts about what
// providers charge for it. What is signed or encrypted counts nothing: only reported usage shows its cost.
func Message(m engine.Message) int {
	fields := m.Extra.Get(chatFields)
	if words := m.Extra.Get("saidWithoutText"); words != "" {
		fields = words // a prompt has them in place of the reply's audio
	}
	count := perMessage + Text(m.Name) + Text(m.ToolName) + Text(m.ToolCallID) + value(fields, 0)
	if m.Role == engine.RoleCompactionSummary {
		count += summaryFraming + Text(m.Summary)
	}
	separator, thinking := 0, 0
	for _, b := range m.Content {
		switch b.Type {
		case engine.BlockText:
			count, separator = count+separator+Text(b.Text), betweenParts
		case engine.BlockThinking:
			thinking += Text(b.Thinking)
		case engine.BlockToolCall:
			// Arguments may be kept twice, parsed and as written, but are sent once.
			count += perToolCall + Text(b.ID) + Text(b.Name) + max(Text(string(b.Arguments)), value(b.Extra.Get(chatFields), 0))
		case engine.BlockImage:
			count += image(b.Data)
		default:
			count += value(b.Extra, 0)
		}
	}
	// These repeat the thinking, with its signatures.
	return count + max(thinking, value(fields.Get("reasoning_details"), 0), value(fields.Get("thinking_blocks"), 0))
}

// chatFields is the member of an Extra with the fields that go back to a provider of OpenAI's chat.
const chatFields = "openai"

// summaryFraming covers the words that tell a model what a summary is.
const summaryFraming = 50

// Entry returns m as an entry of an engine's own, with its count.
func Entry(m engine.Message) engine.Entry { return engine.Entry{Message: m, Tokens: Message(m)} }
