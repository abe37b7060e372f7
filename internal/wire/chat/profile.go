package chat

import (
	"slices"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire"
)

// A profile is what one provider demands of a chat request. It rewrites the body of
// [Renderer], and keeps of each message only what it names here, so the fields that
// one provider put in a history never reach another.
type profile struct {
	// renames gives the provider's name for a request field, or "" for one that it refuses.
	// Only fields that cannot change the reply are left out: others are better refused.
	renames map[string]string
	// media lists the parts, other than text, that a user message may have.
	media []string

	// native keeps what only OpenAI has: several system and developer messages, speakers'
	// names, and calls to custom tools.
	native bool
	// alternates joins neighbours of one role, and has the user speak first.
	alternates bool
	// closesRounds lets no user message follow a tool result.
	closesRounds bool
	// plainNames and shortIDs restrict the names and the ids of calls.
	plainNames, shortIDs bool
	// namesResults repeats a call's name on its result.
	namesResults bool
	// signs returns thought signatures, with a stand-in where one is due and there is none.
	signs bool
	// reasons returns reasoning_content, with noReasoning for a message that has none.
	reasons     bool
	noReasoning engine.JSON
	// oneReasoningName overlooks reasoning that came as "reasoning", as the renderers of format 1 did.
	oneReasoningName bool
	// prefill is the member that tells the provider to go on from a last message of the assistant's.
	prefill string
}

var (
	strictOpenAI = profile{
		renames: map[string]string{"max_tokens": "max_completion_tokens"},
		media:   []string{"image_url", "input_audio", "file"},
		native:  true, plainNames: true,
	}
	mistral = profile{
		renames: map[string]string{
			"max_completion_tokens": "max_tokens", "seed": "random_seed", "stream_options": "", "store": "", "user": "",
			"service_tier": "", "safety_identifier": "", "prompt_cache_key": "", "prompt_cache_retention": "",
		},
		media:      []string{"image_url", "document_url"},
		alternates: true, closesRounds: true, plainNames: true, shortIDs: true, namesResults: true, prefill: "prefix",
	}
	qwen = profile{
		media:      []string{"image_url", "input_audio", "video_url"},
		alternates: true, reasons: true, prefill: "partial",
	}
	gemini = profile{
		renames: map[string]string{
			"store": "", "metadata": "", "safety_identifier": "", "prompt_cache_key": "", "prompt_cache_retention": "",
		},
		media:      []string{"image_url", "input_audio"},
		alternates: true, namesResults: true, signs: true,
	}
	deepSeek = profile{
		renames:    map[string]string{"max_completion_tokens": "max_tokens"},
		alternates: true, plainNames: true, reasons: true, noReasoning: `" "`, prefill: "prefix",
	}
)

// inFormat1 returns the profile as logs of that format have it.
func (p profile) inFormat1() profile {
	p.oneReasoningName = true
	return p
}

func (p profile) takes(field string) bool {
	renamed, differs := p.renames[field]
	return takes(field) && (!differs || renamed != "")
}

func (p profile) shows(role engine.Role, b engine.Block) bool {
	kind := strings.TrimPrefix(string(b.Type), extraKey+":")
	if b.Type == engine.BlockImage {
		kind = "image_url"
	}
	return role == engine.RoleUser && slices.Contains(p.media, kind)
}

// body puts the messages last, as [Renderer] does.
func (p profile) body(prompt wire.Prompt) []byte {
	if !p.native {
		prompt.Messages = slices.Clone(prompt.Messages)
		for i, e := range prompt.Messages {
			if e.Role == wire.RoleSystem {
				prompt.Messages[i] = &engine.Entry{Message: wire.AsUser(e.Message)}
			}
		}
	}
	var fields, messages engine.JSON
	for name, value := range engine.JSON(render(prompt)).Members() {
		renamed, differs := p.renames[name]
		switch {
		case name == "messages":
			messages = value
		case value == "null", name == "tools" && value == "[]":
		case !differs:
			fields = fields.With(name, value)
		case renamed != "":
			fields = fields.With(renamed, value)
		}
	}

	var read []profileMessage
	for message := range messages.Elements() {
		read = append(read, p.read(message))
	}
	read = p.arrange(read)
	orderResults(read)
	p.linkCalls(read)
	written := make([]engine.JSON, len(read))
	for i, m := range read {
		written[i] = p.write(m)
	}
	if last := len(written) - 1; prompt.Prefill && p.prefill != "" {
		written[last] = written[last].With(p.prefill, "true")
	}
	return []byte(fields.With("messages", wire.ArrayOrAbsent(written)))
}

// These fill the places where a provider needs a message, and the conversation has none.
const (
	openingText  = "[The conversation begins.]"
	noAnswerText = "[The turn ended here, with no reply to these results.]"
)

// arrange puts the roles in an order that the provider takes. What it makes of a message
// depends only on those before it. A summary is a user message by now, so it opens the
// conversation, and shares its turn with a user message that follows.
func (p profile) arrange(messages []profileMessage) (arranged []profileMessage) {
	last := ""
	for _, m := range messages {
		switch {
		case m.role == last && m.role != "tool" && p.alternates:
			arranged[len(arranged)-1].join(m)
			continue
		case m.role == "assistant" && p.alternates && (last == "" || last == "system"):
			arranged = append(arranged, profileMessage{role: "user", parts: []profilePart{{text: openingText}}})
		case m.role == "user" && last == "tool" && p.closesRounds:
			arranged = append(arranged, profileMessage{role: "assistant", parts: []profilePart{{text: noAnswerText}}})
		}
		arranged = append(arranged, m)
		last = m.role
	}
	return arranged
}
