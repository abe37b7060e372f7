// Package text renders prompts for a program's standard input, and reads its output as a reply.
package text

import (
	"regexp"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/internal/wire/chat"
)

// Renderer writes a conversation as plain text, for a program's standard input. Its body is
// {"model":…,"prompt":…}, so that it reads like any other in the log.
var Renderer = wire.Renderer{
	Name: "text/1", Body: render,
	Takes: func(field string) bool { return field == "model" }, Shows: func(engine.Role, engine.Block) bool { return false },
}

func init() { wire.Register(Renderer) }

const opening = "Write the assistant's next message, with no label. " +
	"Each message below follows its speaker in brackets. A label after a backslash is only quoted.\n"

// speakerLabel matches what could be taken for a speaker's label: one that begins a line
// of any kind, however it is padded, with any backslashes that it has already.
var speakerLabel = regexp.MustCompile(strings.NewReplacer("PAD", `[\p{Z}\p{C}]*`).Replace(
	`(?i)((?:^|[\n\v\f\r\x1c-\x1e\x{85}\x{2028}\x{2029}])PAD)(\\*[\[［]PAD(?:system|developer|user|assistant|tool(?:PAD(?:call|result))?)PAD[\]］])`))

func render(p wire.Prompt) []byte {
	var text strings.Builder
	text.WriteString(opening)
	say := func(speaker, said string) {
		text.WriteString("\n[" + speaker + "]\n" + speakerLabel.ReplaceAllString(said, `$1\$2`) + "\n")
	}
	if p.Addition != "" {
		say("system", p.Addition)
	}
	for _, system := range chat.API.SystemTexts(p.System) {
		say("system", system)
	}
	for _, e := range p.Messages {
		switch e.Role {
		case engine.RoleCompactionSummary:
			say("user", wire.FramedSummary(e.Summary))
		case wire.RoleSystem:
			say("system", e.Text())
		case engine.RoleToolResult:
			say("tool result", contentOf(e.Message))
		case engine.RoleUser:
			say("user", contentOf(e.Message))
		case engine.RoleAssistant:
			calls := e.ToolCalls()
			if said := contentOf(wire.Joined(e.Message)); said != "" || len(calls) == 0 {
				say("assistant", said)
			}
			for _, call := range calls {
				say("tool call", call.Name+" "+string(call.Arguments))
			}
		}
	}
	return []byte(engine.ObjectOf("model", p.Fields.Get("model"), "prompt", engine.JSONString(text.String())))
}

// contentOf leaves out thinking, and marks what text cannot hold.
func contentOf(m engine.Message) string {
	var parts []string
	for _, b := range m.Content {
		switch b.Type {
		case engine.BlockText:
			parts = append(parts, b.Text)
		case engine.BlockImage:
			parts = append(parts, "[An image cannot be shown here.]")
		case engine.BlockThinking, engine.BlockToolCall:
		default:
			if m.Role != engine.RoleAssistant {
				parts = append(parts, "[An attachment cannot be shown here.]")
			}
		}
	}
	return strings.Join(parts, "\n")
}
