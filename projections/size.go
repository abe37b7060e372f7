package projections

import (
	"slices"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
)

// What the parts of a session take in memory beside their text. An entry has its node, its blocks, and its
// places in the context and the indexes. For a short message that is nearly all.
const (
	entryBytes, blockBytes = 1024, 192
	// A frame leaves a plan, a commit or the like.
	frameBytes                  = 1024
	literalBytes, sentFormBytes = 320, 256
)

func (l *Literal) bytes() int { return literalBytes + l.Size() + len(l.Value) }

// measureBytes works out [Session.Bytes] for a session that has just been trimmed. It takes
// the number and the size of the entries that only its prompts have.
func (s *Session) measureBytes(loose, looseBytes int) int {
	const pointerBytes, keyBytes, retirementBytes = 8, 4, 64
	size := loose*entryBytes + looseBytes + len(s.Path)*pointerBytes + len(s.trim.keys)*keyBytes + len(s.Retired)*retirementBytes
	size += (len(s.Prompts) + len(s.Subagents)) * frameBytes
	for _, n := range s.nodes {
		size += entryBytes + len(n.Content)*blockBytes + n.Size() + n.sentBytes()
	}
	for _, literal := range s.literals {
		size += literal.bytes()
	}
	for _, call := range s.SideCalls {
		size += call.Asked.Size() + call.Reply.Size()
	}
	return size
}

// shareText has a client's form of a message use the stored one's text where that is the same. It mostly is, since the
// usual difference is a cache marker. The rest is copied out of the JSON that it was decoded from, which can then go.
func shareText(sent *engine.Message, stored []engine.Block) {
	own(&sent.Name, &sent.ToolCallID, &sent.ToolName, &sent.Summary, (*string)(&sent.Role))
	for i := range sent.Content {
		var same [blockStrings]*string
		if i < len(stored) {
			same = stringsOf(&stored[i])
		}
		for j, text := range stringsOf(&sent.Content[i]) {
			if same[j] != nil && *same[j] == *text {
				*text = *same[j]
			} else {
				own(text)
			}
		}
	}
}

// sentBytes is what the client's form of an entry takes, beside what [shareText] has spared.
func (n *Node) sentBytes() int {
	if n.Sent == nil {
		return 0
	}
	size := sentFormBytes + len(n.Sent.Content)*blockBytes + n.Sent.Size()
	for i := range min(len(n.Sent.Content), len(n.Content)) {
		stored := stringsOf(&n.Content[i])
		for j, text := range stringsOf(&n.Sent.Content[i]) {
			if *stored[j] == *text {
				size -= len(*text)
			}
		}
	}
	return size
}

const blockStrings = 10

// stringsOf leaves out Extra, which is never a slice of a longer string.
func stringsOf(b *engine.Block) [blockStrings]*string {
	return [...]*string{&b.Text, &b.Thinking, &b.ThinkingSignature, &b.ID, &b.Name, &b.Data, &b.MIMEType, &b.URL, (*string)(&b.Type), (*string)(&b.Arguments)}
}

// withOwnStrings returns an entry that takes no more memory than its size. A decoded entry's short strings
// are slices of its JSON, and so keep all of that beside the text that has been unescaped from it.
func withOwnStrings(e engine.Entry) engine.Entry {
	const minBytes = 512
	if e.Size() < minBytes {
		return e
	}
	e.Content = slices.Clone(e.Content)
	m := &e.Message
	own(&e.ID, &m.Name, &m.ToolCallID, &m.ToolName, &m.Summary, (*string)(&m.Role))
	for i := range m.Content {
		texts := stringsOf(&m.Content[i])
		own(texts[:]...)
	}
	return e
}

func own(texts ...*string) {
	for _, text := range texts {
		*text = strings.Clone(*text)
	}
}
