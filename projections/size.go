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
	frameBytes   = 1024
	literalBytes = 320
)

func (l *Literal) bytes() int { return literalBytes + l.Size() + len(l.Value) }

// measureBytes works out [Session.Bytes] for a session that has just been trimmed. It takes
// the number and the size of the entries that only its prompts have.
func (s *Session) measureBytes(loose, looseBytes int) int {
	const pointerBytes, keyBytes, retirementBytes = 8, 4, 64
	size := loose*entryBytes + looseBytes + len(s.Path)*pointerBytes + len(s.trim.keys)*keyBytes + len(s.Retired)*retirementBytes
	size += (len(s.Prompts) + len(s.Subagents)) * frameBytes
	for _, n := range s.nodes {
		size += entryBytes + len(n.Content)*blockBytes + n.Size()
		if n.Sent != nil {
			size += n.Sent.Size()
		}
	}
	for _, literal := range s.literals {
		size += literal.bytes()
	}
	for _, call := range s.SideCalls {
		size += call.Asked.Size() + call.Reply.Size()
	}
	return size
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
		b := &m.Content[i]
		own(&b.Text, &b.Thinking, &b.ThinkingSignature, &b.ID, &b.Name, &b.Data, &b.MIMEType, &b.URL, (*string)(&b.Type), (*string)(&b.Arguments))
	}
	return e
}

func own(texts ...*string) {
	for _, text := range texts {
		*text = strings.Clone(*text)
	}
}
