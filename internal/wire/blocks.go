package wire

import (
	"cmp"
	"slices"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
)

const (
	// continuesKey marks, in a block's Extra, one that goes on from the last of its type. An API
	// with one text for each reply has them end to end, so its client's copy still matches.
	continuesKey = "continuesBlock"
	// refusalKey marks text with which the model declines to answer.
	refusalKey = "refusal"
	// summaryKey marks what a client has been given for a request that [Request.Compacts].
	summaryKey = "historySummary"
	// keepKey names, in the Extra of a reply with no text and no call, the API that has a use for it.
	// It is true where that is any API.
	keepKey = "keepInContext"
	// wordsKey holds, there, what a reply has said other than in text: in speech, or as a refusal.
	// It is no block, since a client's copy of the reply need not have it, and must still match.
	wordsKey = "saidWithoutText"
)

// NewReply returns an assistant's message of blocks that an API has given in order.
func NewReply(api string, blocks []engine.Block) engine.Message {
	m := engine.Message{Role: engine.RoleAssistant, Content: blocks}
	begun, saysAnything := map[engine.BlockType]bool{}, false
	for i := range blocks {
		b := &blocks[i]
		saysAnything = saysAnything || IsToolCall(*b) || strings.TrimSpace(b.Text) != ""
		// Signed reasoning is void once it is changed.
		if !joinable(b) || b.Type == engine.BlockThinking && b.ThinkingSignature != PlainReasoning {
			continue
		}
		if begun[b.Type] {
			b.Extra = b.Extra.With(continuesKey, "true")
		}
		begun[b.Type] = true
	}
	if !saysAnything && slices.ContainsFunc(blocks, func(b engine.Block) bool { return b.Type != engine.BlockText }) {
		m.Extra = engine.ObjectOf(keepKey, engine.JSONString(api))
	}
	if m.Content == nil {
		m.Content = []engine.Block{}
	}
	return m
}

// Concat returns a reply with the blocks of an earlier one before its own.
func Concat(api string, earlier, reply engine.Message) engine.Message {
	whole := NewReply(api, slices.Concat(earlier.Content, reply.Content))
	reply.Content, reply.Extra = whole.Content, reply.Extra.With(keepKey, whole.Extra.Get(keepKey))
	return reply
}

// WithWords notes what a reply with no text has said. Prompts have that as its text, but for those
// of a client of the named API, which has sent the reply itself. A model's own reply names none.
func WithWords(m engine.Message, words, api string) engine.Message {
	m.Extra = m.Extra.With(keepKey, cmp.Or(TextOrAbsent(api), "true")).With(wordsKey, engine.JSONString(words))
	return m
}

// HasWords reports whether m has been through [WithWords].
func HasWords(m engine.Message) bool { return m.Extra.Get(wordsKey) != "" }

// inWords returns a message of [WithWords] as one with text, and with nothing of its API's own.
func inWords(m engine.Message) engine.Message {
	before := slices.DeleteFunc(slices.Clone(m.Content), func(b engine.Block) bool { return b.Type != engine.BlockThinking && b.Text == "" })
	text := engine.Text(TextOf(m.Extra.Get(wordsKey)))
	return engine.Message{Role: m.Role, Name: m.Name, Content: slices.Concat(before, []engine.Block{text}, m.ToolCalls())}
}

// PlainReasoning is the signature of reasoning that any model may be shown.
const PlainReasoning = "reasoning_content"

// AsRefusal marks a text block as one with which the model declines to answer.
func AsRefusal(b engine.Block) engine.Block {
	b.Extra = b.Extra.With(refusalKey, "true")
	return b
}

// IsRefusal reports whether b has been through [AsRefusal].
func IsRefusal(b engine.Block) bool {
	return b.Type == engine.BlockText && b.Extra.Get(refusalKey) == "true"
}

// AsSummary marks a block as one that stands for the history before it.
func AsSummary(b engine.Block) engine.Block {
	b.Extra = b.Extra.With(summaryKey, "true")
	return b
}

// IsSummary reports whether b has been through [AsSummary].
func IsSummary(b engine.Block) bool { return b.Extra.Get(summaryKey) == "true" }

// Joined returns a message of [NewReply] with one block for its text, and one for its plain reasoning.
func Joined(m engine.Message) engine.Message {
	if !slices.ContainsFunc(m.Content, continues) {
		return m
	}
	var blocks []engine.Block
	latest, added := map[engine.BlockType]int{}, map[int][]string{}
	for _, b := range m.Content {
		if i, begun := latest[b.Type]; begun && continues(b) {
			added[i] = append(added[i], b.Text+b.Thinking)
			continue
		}
		if joinable(&b) {
			latest[b.Type] = len(blocks)
		}
		blocks = append(blocks, b)
	}
	for i, pieces := range added {
		_, words := Words(&blocks[i])
		*words += strings.Join(pieces, "")
	}
	m.Content = blocks
	return m
}

func joinable(b *engine.Block) bool {
	return b.Type == engine.BlockText || b.Type == engine.BlockThinking && b.Thinking != ""
}

func continues(b engine.Block) bool { return joinable(&b) && b.Extra.Get(continuesKey) == "true" }

// Words returns a block's text or thinking, and which of them it is.
func Words(b *engine.Block) (DeltaKind, *string) {
	switch {
	case b.Type == engine.BlockThinking:
		return DeltaThinking, &b.Thinking
	case IsRefusal(*b):
		return DeltaRefusal, &b.Text
	}
	return DeltaText, &b.Text
}
