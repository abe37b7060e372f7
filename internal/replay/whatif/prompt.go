package whatif

import (
	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/wire/chat"
	"github.com/turnpipe/turnpipe/projections"
)

// The roles of the parts that are no message.
const (
	roleRequest  engine.Role = "request"
	roleAddition engine.Role = "systemPromptAddition"
	roleSystem   engine.Role = "system"
)

// prompt is a request in the order that a model reads it.
type prompt struct {
	parts []part
	// hash is the body's, and maxOutput is as in [events.Planned].
	hash      string
	maxOutput int
}

// part is an entry, under the id that both runs know it by, with what is sent for it.
type part struct {
	engine.Entry
	sent string
}

// promptOf describes the session's latest turn prompt.
func promptOf(s *projections.Session, plan *events.Planned, renamed origins) prompt {
	p := prompt{hash: plan.Hash, maxOutput: plan.MaxOutput, parts: []part{requestPart(plan.Model, plan.Tools+plan.EngineTools, plan.Tokens.Tools)}}
	if addition := literal(s, plan.Addition); plan.Addition != "" {
		text, _ := addition.Value.Text()
		p.parts = append(p.parts, part{engine.Entry{Message: engine.NewMessage(roleAddition, text), Tokens: addition.Tokens}, plan.Addition})
	}
	if plan.System != "" {
		p.parts = append(p.parts, part{engine.Entry{Message: engine.Message{Role: roleSystem}, Tokens: plan.Tokens.System}, plan.System})
	}
	messages := make([]engine.Entry, len(s.LastPrompt))
	for i, e := range s.LastPrompt {
		messages[i] = *e
	}
	p.parts = append(p.parts, partsOf(messages, renamed)...)
	return p
}

// requestPart stands for the model and the tools, on which all of a cache depends.
func requestPart(model, toolsHash string, count int) part {
	return part{engine.Entry{Message: engine.Message{Role: roleRequest}, Tokens: count}, events.HashStrings(model, toolsHash)}
}

func partsOf(messages []engine.Entry, renamed origins) []part {
	parts := make([]part, len(messages))
	for i, sent := range chat.FormatHistory(messages) {
		parts[i] = part{messages[i], string(sent)}
		parts[i].ID = renamed.of(parts[i].ID)
	}
	return parts
}

// after measures p, given the prompt that was sent before it.
func (p prompt) after(previous prompt) (size Size) {
	repeats := true
	for i, part := range p.parts {
		if repeats = repeats && i < len(previous.parts) && previous.parts[i].sent == part.sent; repeats {
			size.Reusable += part.Tokens
		}
		size.Tokens += part.Tokens
	}
	return size
}
