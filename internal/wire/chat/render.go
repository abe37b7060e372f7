package chat

import (
	"slices"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire"
)

// maxCallIDLength is OpenAI's limit.
const maxCallIDLength = 40

// Renderer passes on all that a client or a provider wrote, for servers that take it.
var Renderer = wire.Renderer{Name: wire.DefaultRenderer, Speaks: API, Body: render, Native: render, Takes: takes, Shows: usersOnly}

func init() {
	wire.RegisterAPI(API)
	wire.Register(Renderer)
	for name, p := range map[string]profile{
		"openai-strict/1": strictOpenAI, "mistral/1": mistral, "qwen/2": qwen, "gemini/1": gemini, "deepseek/2": deepSeek,
		"qwen/1": qwen.inFormat1(), "deepseek/1": deepSeek.inFormat1(),
	} {
		wire.Register(wire.Renderer{Name: name, Speaks: API, Body: p.body, Takes: p.takes, Shows: p.shows})
	}
}

// takes is for the clients of other APIs. Only the Responses API has a reasoning field that every
// server of it knows.
func takes(field string) bool { return field != "reasoning" }

func usersOnly(role engine.Role, _ engine.Block) bool { return role == engine.RoleUser }

// render returns the request body. Messages come last, so that the body of each
// call in a session begins as the one before it did.
func render(p wire.Prompt) []byte {
	var head engine.Object
	for name, value := range p.Fields.Members() {
		if p.MaxOutput > 0 && slices.Contains(outputCapFields, name) && !wire.IsBlank(value) {
			value = wire.Number(p.MaxOutput)
		}
		head.Add(name, value)
	}
	head.Add("tools", p.Tools)
	var system []byte
	for _, message := range systemMessages(p) {
		system = append(append(system, message...), ',')
	}
	list, settled := wire.ListMessages(p, struct{}{}, &messageList{ids: wire.NewCallIDs(maxCallIDLength)})
	return p.EndWithArray(head, "messages", system, settled, list.text)
}

// messageList implements [wire.List].
type messageList struct {
	ids  *wire.CallIDs
	text []byte
}

func (l *messageList) Add(e *engine.Entry) {
	m := l.ids.Rename(e.Message)
	l.text = append(appendMessage(slices.Grow(l.text, m.Size()), &m, true), ',')
}

func (l *messageList) Settle(dst []byte) []byte {
	dst, l.text = append(dst, l.text...), nil
	return dst
}

func (l *messageList) Clone() *messageList {
	return &messageList{ids: l.ids.Clone(), text: slices.Clone(l.text)}
}

// systemMessages folds the addition into the first system message, since some
// servers refuse a second one.
func systemMessages(p wire.Prompt) []engine.JSON {
	system := slices.Collect(p.System.Elements())
	switch {
	case p.Addition == "":
		return system
	case len(system) == 0:
		return []engine.JSON{SystemMessage(p.Addition)}
	}
	content := system[0].Get("content")
	if text, ok := content.Text(); ok {
		content = engine.JSONString(p.Addition + "\n\n" + text)
	} else {
		content = wire.Array(slices.AppendSeq([]engine.JSON{formatPart(engine.Text(p.Addition))}, content.Elements()))
	}
	system[0] = system[0].With("content", content)
	return system
}

// SystemMessage returns a system message with that text.
func SystemMessage(text string) engine.JSON {
	return engine.JSON(`{"role":"system"}`).With("content", engine.JSONString(text))
}

// FormatHistory returns messages, which must pass transcript.Validate, as a prompt
// would hold them.
func FormatHistory(messages []engine.Entry) []engine.JSON {
	ids := wire.NewCallIDs(maxCallIDLength)
	formatted := make([]engine.JSON, len(messages))
	for i := range messages {
		formatted[i] = format(ids.Rename(messages[i].Message), true)
	}
	return formatted
}
