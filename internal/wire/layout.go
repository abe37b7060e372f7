package wire

import (
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/turnpipe/turnpipe/engine"
)

// Layout is the order in which a provider gave a reply's blocks. The reply's content is what
// the client was streamed, with its repairs, so the order is kept beside it and applied last.
type Layout struct {
	pieces       []piece
	unknownBytes int
}

// piece is so many bytes of text or thinking, a whole block, or else an unknown one.
type piece struct {
	kind    engine.BlockType
	size    int
	unknown engine.JSON
}

const (
	// WholeBlock is the size of a piece that is never parted, nor joined to another.
	WholeBlock = math.MaxInt

	// continuesKey marks, in a block's Extra, the rest of the last block of its type.
	continuesKey = "continuesBlock"
	// unknownKey lists, in a message's Extra, the blocks that have no neutral form. In Content they
	// would change its fingerprint, and no chat client's copy of the reply would match it.
	unknownKey = "unknownBlocks"
	// Unknown blocks are only for the record, so they must not make a reply too large or deep to store.
	maxUnknownBytes, maxUnknownDepth = 128 << 10, 200
)

// Add notes that size more bytes of that kind come next.
func (l *Layout) Add(kind engine.BlockType, size int) {
	if last := len(l.pieces) - 1; last >= 0 && l.pieces[last].kind == kind && size != WholeBlock {
		l.pieces[last].size += size
	} else if size > 0 {
		l.pieces = append(l.pieces, piece{kind: kind, size: size})
	}
}

// AddUnknown keeps the next block as its API wrote it, if there is room.
func (l *Layout) AddUnknown(block engine.JSON) {
	if block.IsObject() && l.unknownBytes+len(block) <= maxUnknownBytes && Depth([]byte(block)) <= maxUnknownDepth {
		l.unknownBytes += len(block)
		l.pieces = append(l.pieces, piece{unknown: block})
	}
}

// Arrange puts a reply's blocks in order. What the layout does not account for comes last.
func (l *Layout) Arrange(m engine.Message) engine.Message {
	if len(l.pieces) == 0 {
		return m
	}
	left := map[engine.BlockType][]engine.Block{}
	for _, b := range m.Content {
		left[b.Type] = append(left[b.Type], b)
	}
	var ordered []engine.Block
	var unknown []engine.JSON
	for _, p := range l.pieces {
		if p.unknown != "" {
			unknown = append(unknown, engine.ObjectOf("before", Number(len(ordered)), "block", p.unknown))
		}
		if len(left[p.kind]) == 0 {
			continue
		}
		rest := &left[p.kind][0]
		head := *rest
		if words := *wordsOf(rest); p.size < len(words) && utf8.RuneStart(words[p.size]) {
			*wordsOf(&head), *wordsOf(rest) = words[:p.size], words[p.size:]
			rest.Extra = engine.ObjectOf(continuesKey, "true")
		} else {
			left[p.kind] = left[p.kind][1:]
		}
		ordered = append(ordered, head)
	}
	m.Content = slices.Concat(ordered, left[engine.BlockThinking], left[engine.BlockText], left[engine.BlockToolCall])
	m.Extra = m.Extra.With(unknownKey, ArrayOrAbsent(unknown))
	return m
}

// Joined makes whole again each block that [Layout.Arrange] parted. Renderers and chat
// clients go by that, so a reply gives the same bytes whether or not it was arranged.
func Joined(m engine.Message) engine.Message {
	if !slices.ContainsFunc(m.Content, continues) {
		return m
	}
	var blocks []engine.Block
	latest, added := map[engine.BlockType]int{}, map[int][]string{}
	for _, b := range m.Content {
		if i, begun := latest[b.Type]; begun && continues(b) {
			added[i] = append(added[i], *wordsOf(&b))
			continue
		}
		latest[b.Type] = len(blocks)
		blocks = append(blocks, b)
	}
	for i, words := range added {
		*wordsOf(&blocks[i]) += strings.Join(words, "")
	}
	m.Content = blocks
	return m
}

func continues(b engine.Block) bool {
	return (b.Type == engine.BlockText || b.Type == engine.BlockThinking) && b.Extra.Get(continuesKey) == "true"
}

func wordsOf(b *engine.Block) *string {
	if b.Type == engine.BlockThinking {
		return &b.Thinking
	}
	return &b.Text
}
