package events

import (
	"errors"
	"unicode/utf8"

	"github.com/turnpipe/turnpipe/engine"
)

// Wording is an entry as its client now sends it. It is given as edits of the stored
// message's JSON, without its timestamp, so that what both have is not stored twice.
type Wording struct {
	Entry string `json:"entry"`
	// Edits is empty if the client has gone back to the stored message.
	Edits  []Edit `json:"edits,omitempty"`
	Tokens int    `json:"tokens,omitempty"`
}

// Edit writes Text, and then Bytes bytes of the stored JSON that start at From.
type Edit struct {
	Text  string `json:"text,omitempty"`
	From  int    `json:"from,omitempty"`
	Bytes int    `json:"bytes,omitempty"`
}

// minCopyBytes is about what an edit takes to write down.
const minCopyBytes = 32

// EditsOf returns the edits that make sent of stored, in time linear in the two.
func EditsOf(stored, sent engine.Message) (edits []Edit) {
	base, target := timeless(stored), timeless(sent)
	blocks := make(map[string]int, len(base)/minCopyBytes)
	for at := len(base) - len(base)%minCopyBytes - minCopyBytes; at >= 0; at -= minCopyBytes {
		blocks[base[at:at+minCopyBytes]] = at
	}
	written := 0
	for at := 0; at+minCopyBytes <= len(target); at++ {
		from, found := blocks[target[at:at+minCopyBytes]]
		if !found {
			continue
		}
		start, end := at, at+minCopyBytes
		for end < len(target) && from+end-at < len(base) && target[end] == base[from+end-at] {
			end++
		}
		for start > written && from+start-at > 0 && target[start-1] == base[from+start-at-1] {
			start--
		}
		// Text is stored as a JSON string, so it has to hold whole characters.
		for !utf8.RuneStart(target[start]) {
			start++
		}
		for end < len(target) && !utf8.RuneStart(target[end]) {
			end--
		}
		edits = append(edits, Edit{Text: target[written:start], From: from + start - at, Bytes: end - start})
		written, at = end, end-1
	}
	if written < len(target) {
		edits = append(edits, Edit{Text: target[written:]})
	}
	return edits
}

// Apply returns the message that the edits make of stored.
func (w Wording) Apply(stored engine.Message) (sent engine.Message, err error) {
	base := timeless(stored)
	var text []byte
	for _, edit := range w.Edits {
		if edit.From < 0 || edit.Bytes < 0 || edit.Bytes > len(base)-edit.From {
			return sent, errors.New("an edit reaches outside the stored message")
		}
		text = append(append(text, edit.Text...), base[edit.From:edit.From+edit.Bytes]...)
	}
	err = sent.UnmarshalJSON(text)
	sent.Timestamp = stored.Timestamp
	return sent, err
}

func timeless(m engine.Message) string {
	m.Timestamp = 0
	text, _ := m.MarshalJSON() // it cannot fail
	return string(text)
}
