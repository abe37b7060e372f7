package transcript

import (
	"crypto/sha256"
	"encoding/binary"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
)

// Fingerprint identifies what a message says, however a client has
// re-serialised it. Logs hold digests made from it, so it must never change.
type Fingerprint [16]byte

// FingerprintOf ignores what clients drop or respell: reasoning, names,
// timestamps, unknown fields, how text is split into parts, white space around
// it, and the spelling of tool arguments.
func FingerprintOf(m engine.Message) Fingerprint {
	buf := make([]byte, 0, 512)
	add := func(parts ...string) {
		for _, part := range parts {
			buf = append(binary.AppendUvarint(buf, uint64(len(part))), part...)
		}
	}
	add(string(m.Role), m.ToolCallID, m.Summary)
	texts := make([]string, 0, 1)
	for i := range m.Content {
		switch b := &m.Content[i]; b.Type {
		case engine.BlockThinking:
		case engine.BlockText:
			texts = append(texts, b.Text)
		case engine.BlockToolCall:
			add(string(b.Type), b.ID, b.Name, Meaning(b.Arguments))
		case engine.BlockImage:
			add(string(b.Type), b.Data, b.URL)
		default:
			add(string(b.Type), Meaning(b.Extra))
		}
	}
	add(visibleText(m.Role, strings.Join(texts, "")))
	sum := sha256.Sum256(buf)
	return Fingerprint(sum[:len(Fingerprint{})])
}

// VisibleText returns a message's text without the reasoning that some models put inline, which clients drop.
func VisibleText(m engine.Message) string { return visibleText(m.Role, m.Text()) }

func visibleText(role engine.Role, text string) string {
	text = strings.TrimSpace(text)
	if role == engine.RoleAssistant && strings.HasPrefix(text, "<think>") {
		if _, after, closed := strings.Cut(text, "</think>"); closed {
			return strings.TrimSpace(after)
		}
	}
	return text
}
