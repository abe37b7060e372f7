package wire

import (
	"bytes"
	"slices"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
)

// unsettledReplies is how many of a prompt's last replies are rendered again in the next, with all
// after them. That is where clients move their cache markers.
const unsettledReplies = 2

// Memo holds what a renderer has made of the start of a session's previous prompt, so that it
// renders only the rest of the next. It changes no body. Its zero value is ready, for one prompt at a time.
type Memo struct {
	// Prefix is for the [Call] that sends the latest body.
	Prefix string

	// list is the renderer's, after messages. Text is what it has settled of them.
	setup, list any
	messages    []engine.Message
	text        []byte
}

// Bytes is about how much memory the memo takes beside its messages' text, which the session has too.
func (m *Memo) Bytes() int {
	const messageBytes = 256 // with the id of a call
	return cap(m.text) + len(m.messages)*messageBytes
}

// List is a renderer's state as it goes through a prompt's messages.
type List[L any] interface {
	Add(*engine.Entry)
	// Settle moves to dst the JSON of the elements that no later message can change, each with a comma after it.
	Settle(dst []byte) []byte
	// Clone returns a copy that shares nothing which either will change.
	Clone() L
}

// ListMessages adds a prompt's messages to an empty list, or only the new ones to the list that its memo has.
// Setup is all else of the prompt that the elements depend on. It returns the list, and what it has settled.
func ListMessages[L List[L], S comparable](p Prompt, setup S, list L) (_ L, settled []byte) {
	end := 0
	if p.Memo != nil {
		memo := *p.Memo
		*p.Memo = Memo{} // it is not valid again until its list is
		known := min(p.Series.list(p.Messages), len(memo.messages))
		if earlier, same := memo.list.(L); same && memo.setup == any(setup) && goesOnFrom(p.Messages[known:], memo.messages[known:]) {
			list = earlier
		} else {
			memo = Memo{setup: setup}
			p.Series.restart()
		}
		end = max(len(memo.messages), settledLength(p.Messages))
		memo.messages = slices.Grow(memo.messages, end-len(memo.messages))
		for _, e := range p.Messages[len(memo.messages):end] {
			list.Add(e)
			memo.messages = append(memo.messages, keptForm(e))
		}
		memo.text = list.Settle(memo.text)
		memo.list = list.Clone()
		*p.Memo, settled = memo, memo.text
	}
	for _, e := range p.Messages[end:] {
		list.Add(e)
	}
	return list, settled
}

// keptForm copies a message that is no entry of the session's, and so may be its request's.
func keptForm(e *engine.Entry) engine.Message {
	if e.ID == "" {
		return Detached(e.Message)
	}
	return e.Message
}

// Detached copies a message's strings. They are pieces of its request's body, and would each keep all of that in memory.
func Detached(m engine.Message) engine.Message {
	clone := func(fields ...*string) {
		for _, field := range fields {
			*field = strings.Clone(*field)
		}
	}
	clone((*string)(&m.Role), &m.Name, &m.ToolCallID, &m.ToolName, &m.Summary, (*string)(&m.Extra))
	m.Content = slices.Clone(m.Content)
	for i := range m.Content {
		b := &m.Content[i]
		clone((*string)(&b.Type), &b.Text, &b.Thinking, &b.ThinkingSignature, &b.ID, &b.Name, (*string)(&b.Arguments), &b.Data, &b.MIMEType, &b.URL, (*string)(&b.Extra))
	}
	return m
}

// goesOnFrom also replaces entries in start by their equals. One that was respelled is at first
// made of pieces of its request's body, and the memo would otherwise keep one body for each.
func goesOnFrom(messages []*engine.Entry, start []engine.Message) bool {
	if len(messages) <= len(start) {
		return false
	}
	for i := range start {
		if !messages[i].Equal(start[i]) {
			return false
		}
		if messages[i].ID != "" {
			start[i] = messages[i].Message
		}
	}
	return true
}

func settledLength(messages []*engine.Entry) int {
	replies := 0
	for i, e := range slices.Backward(messages) {
		if e.Role == engine.RoleAssistant {
			replies++
		}
		if replies == unsettledReplies {
			return i
		}
	}
	return 0
}

// EndWithArray returns the prompt's body, whose last member is an array. Settled is as [ListMessages] has returned
// it, and the other elements come before and after that. Each has a comma after it.
func (p Prompt) EndWithArray(body engine.Object, name string, before, settled, after []byte) []byte {
	body.Add(name, "[")
	body = append(body, before...)
	// The last comma gives way to the closing bracket.
	switch {
	case len(after) > 0:
		after = after[:len(after)-1]
	case len(settled) > 0:
		return bytes.Join([][]byte{body, settled[:len(settled)-1], []byte("]}")}, nil)
	case len(before) > 0:
		body = body[:len(body)-1]
	}
	return p.Series.join(body, settled, append(after, "]}"...))
}
