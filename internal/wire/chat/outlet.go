package chat

import (
	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire"
)

// outlet passes on chunks that have been repaired, so each call has its own index and its id comes first.
type outlet struct {
	*wire.Outlet
	// calls holds the id and the name of each so far. A name can come in pieces, so a call
	// is opened only when its arguments begin.
	calls []wire.Delta
}

func (o *outlet) send(chunk string) error {
	if o.Relay == nil {
		return nil
	}
	root := gjson.Parse(chunk)
	choices := root.Get("choices")
	delta := choices.Get("0.delta")
	if o.Translates() {
		o.Head = headOf(root)
		o.translate(delta)
		return o.Err
	}
	if usage := root.Get("usage"); usage.Exists() && !o.Client.WantsUsage {
		if usage.IsObject() && !choices.Get("0").Exists() {
			return nil
		}
		chunk = unset(chunk, "usage")
	}
	o.Say(wire.DeltaText, delta.Get("content").Str)
	if event := (wire.Event{Data: chunk, IsJSON: true}); anyFinished(choices) {
		o.Hold(event)
	} else {
		o.Pass(event)
	}
	return o.Err
}

func anyFinished(choices gjson.Result) bool {
	for _, choice := range choices.ForEach {
		if choice.Get("finish_reason").Str != "" {
			return true
		}
	}
	return false
}

func (o *outlet) translate(delta gjson.Result) {
	for _, field := range reasoningFields {
		if thinking := delta.Get(field).Str; thinking != "" {
			o.Say(wire.DeltaThinking, thinking)
			break // some servers give it under both names
		}
	}
	content := delta.Get("content")
	o.Say(wire.DeltaText, content.Str)
	for _, part := range content.Get(`#(type=="text")#.text`).Array() {
		o.Say(wire.DeltaText, part.Str)
	}
	o.Say(wire.DeltaRefusal, delta.Get("refusal").Str)
	for _, call := range delta.Get("tool_calls").Array() {
		index, arguments := int(call.Get("index").Int()), call.Get("function.arguments").Str
		if !call.IsObject() {
			continue
		}
		if index == len(o.calls) {
			o.calls = append(o.calls, wire.Delta{ID: call.Get("id").Str})
		}
		o.calls[index].Name += call.Get("function.name").Str
		for arguments != "" && o.Calls() <= index {
			o.OpenCall(o.calls[o.Calls()])
		}
		o.ExtendCall(index, arguments)
	}
}

// finish takes a completion whose chunks have all been sent.
func (o *outlet) finish(completion string) (wire.Reply, error) {
	reply, err := splitResponse(completion)
	if err != nil {
		return reply, err
	}
	o.Hold(doneEvent)
	if o.Translates() {
		reply.Message = forOtherAPIs(reply.Message)
	}
	return o.Finish(reply, CallDelta)
}

// forOtherAPIs gives a reply's refusal a block, and keeps one copy of reasoning that came under two names.
func forOtherAPIs(m engine.Message) engine.Message {
	if len(m.Content) > 1 && isThinking(m.Content[1]) && m.Content[0].Thinking == m.Content[1].Thinking {
		m.Content = m.Content[1:]
	}
	extra := m.Extra.Get(extraKey)
	if refusal := wire.TextOf(extra.Get("refusal")); refusal != "" {
		m.Content = append(m.Content, wire.AsRefusal(engine.Text(refusal)))
		m.Extra = wrap(extra.Without("refusal"))
	}
	return m
}
