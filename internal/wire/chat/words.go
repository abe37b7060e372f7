package chat

import (
	"cmp"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire"
)

const untranscribedText = "[This reply was spoken, and has no transcript.]"

// keepWords gives a place in later prompts to a reply that has a refusal or audio, and no text.
// Speech goes back as its transcript, since the id of its audio expires. Sender is as the API in [wire.WithWords].
func keepWords(m engine.Message, sender string) engine.Message {
	if m.Role != engine.RoleAssistant || m.Extra == "" {
		return m
	}
	fields := m.Extra.Get(extraKey)
	words := wire.TextOf(fields.Get("refusal"))
	for _, b := range m.Content {
		if strings.TrimSpace(b.Text) != "" {
			return m
		}
		if b.Type == extraKey+":refusal" {
			words = cmp.Or(words, wire.TextOf(b.Extra.Get(extraKey).Get("refusal")))
		}
	}
	if audio := fields.Get("audio"); audio.IsObject() {
		words = cmp.Or(words, wire.TextOf(audio.Get("transcript")), untranscribedText)
	}
	if strings.TrimSpace(words) == "" {
		return m
	}
	return wire.WithWords(m, words, sender)
}
