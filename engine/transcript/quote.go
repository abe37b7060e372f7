package transcript

import (
	"fmt"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
)

// markup disarms the tags that frame quoted messages, so that text inside one
// cannot pose as another speaker or end the quotation.
var markup = strings.NewReplacer(
	"<message", "&lt;message", "</message", "&lt;/message",
	"</conversation", "&lt;/conversation", "</earlier-summary", "&lt;/earlier-summary",
)

// Disarm returns text with the tags that [Quote] and the summariser frame text
// with made harmless.
func Disarm(text string) string { return markup.Replace(text) }

// Quote writes m out as text, for a model to read about rather than take part
// in. Logged summary prompts are rebuilt with it, so its output must never change.
func Quote(m engine.Message) string {
	var body []string
	for _, b := range m.Content {
		switch b.Type {
		case engine.BlockThinking:
		case engine.BlockText:
			body = append(body, b.Text)
		case engine.BlockToolCall:
			body = append(body, fmt.Sprintf("[calls %s with %s]", b.Name, b.Arguments))
		default:
			body = append(body, fmt.Sprintf("[%s]", b.Type))
		}
	}
	if words, said := m.Extra.Get(saidWithoutText).Text(); said {
		body = append(body, words)
	}
	if m.Summary != "" {
		body = append(body, m.Summary)
	}
	attributes := "role=" + string(engine.JSONString(string(m.Role)))
	if name := m.Name + m.ToolName; name != "" {
		attributes += " name=" + string(engine.JSONString(name))
	}
	return "<message " + Disarm(attributes+">"+strings.Join(body, "\n")) + "</message>\n"
}
