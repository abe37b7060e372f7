package chat

import (
	"errors"
	"io"

	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/internal/wire"
)

// ReadWhole reads a completion that came as one valid JSON document. A client that
// asked for a stream gets it as one.
func ReadWhole(doc string, to *wire.Outlet) (wire.Reply, error) {
	out := &outlet{Outlet: to}
	root := gjson.Parse(doc)
	if err := EmbeddedError(root); err != nil {
		return wire.Reply{}, err
	}
	choices := root.Get("choices")
	if !choices.IsArray() || !choices.Get("0.message").IsObject() {
		return wire.Reply{}, wire.Cutf("has no choices[0].message: %s", doc)
	}
	if choices.Get("#").Int() > maxChoices {
		return wire.Reply{}, wire.Cutf("has more than %d choices", maxChoices)
	}
	doc, err := editEach(doc, "choices", repairChoice)
	if err != nil {
		return wire.Reply{}, err
	}
	if out.Relays() {
		for _, chunk := range chunks(doc, true) {
			if err := out.send(chunk); err != nil {
				return wire.Reply{}, err
			}
		}
	}
	return out.finish(doc)
}

func repairChoice(choice gjson.Result) (string, error) {
	var calls toolCalls
	return editEach(choice.Raw, "message.tool_calls", func(call gjson.Result) (string, error) {
		_, repaired, err := calls.open(call)
		if err != nil {
			return "", err
		}
		if fn := call.Get("function"); fn.IsObject() && fn.Get("arguments").Type == gjson.Null {
			return setRaw(repaired, "function.arguments", `"{}"`), nil
		}
		return stringifyArguments(repaired), nil
	})
}

// ReadStream folds a stream into a completion, passing its chunks to out.
func ReadStream(next wire.Events, to *wire.Outlet) (wire.Reply, error) {
	out := &outlet{Outlet: to}
	var f fold
	for {
		ev, err := next()
		switch {
		case err != nil && f.finished():
			// However the connection ended, the model had said all it would.
			return endStream(&f, false, out)
		case errors.Is(err, io.EOF):
			return wire.Reply{}, wire.Cutf("ended before a finish reason or %s", wire.DoneMarker)
		case err != nil:
			return wire.Reply{}, err
		case ev.Data == wire.DoneMarker:
			return endStream(&f, true, out)
		case ev.Name == "error":
			return wire.Reply{}, &wire.ReportedError{Body: ev.Data}
		case ev.Name == "ping" || ev.Name == "keepalive":
			continue
		}

		root := gjson.Parse(ev.Data)
		if ev.IsJSON {
			if err := EmbeddedError(root); err != nil {
				return wire.Reply{}, err
			}
		}
		if !ev.IsJSON || !root.IsObject() {
			return wire.Reply{}, wire.Cutf("has an event that is not a JSON object: %s", ev.Data)
		}
		if err := f.relay(root, out); err != nil {
			return wire.Reply{}, err
		}
	}
}

// endStream judges a stream that had a finish reason, [DONE], or both. With
// only one of them, arguments that do not parse show that it was cut.
func endStream(f *fold, done bool, out *outlet) (wire.Reply, error) {
	choices := f.sortedChoices()
	if len(choices) == 0 {
		return wire.Reply{}, wire.Cutf("has no choices")
	}
	for _, c := range choices {
		if finished := c.finishReason != ""; (!done || !finished) && !c.calls.whole(finished) {
			return wire.Reply{}, wire.Cutf("ended in the middle of a tool call")
		}
	}
	for _, c := range choices {
		if c.finishReason != "" {
			continue
		}
		c.finishReason = "stop"
		if len(c.calls.list) > 0 {
			c.finishReason = "tool_calls"
		}
		if err := out.send(finishChunk(f.envelope(), c.index, c.finishReason)); err != nil {
			return wire.Reply{}, err
		}
	}
	return out.finish(f.completion())
}

// EmbeddedError finds an error in a body or chunk that came under 200. It goes
// by structure alone, so a reply that quotes an error stays a reply.
func EmbeddedError(root gjson.Result) error {
	if root.IsArray() {
		root = root.Get("0")
	}
	failed := IsSet(root.Get("error"))
	choices := root.Get("choices")
	if !choices.Exists() {
		failed = failed || root.Get("message").Str != "" || IsSet(root.Get("detail"))
	}
	if !choices.Get("0").Exists() {
		failed = failed || root.Get("object").Str == "error" || root.Get("type").Str == "error" || IsSet(root.Get("base_resp.status_code"))
	}
	if failed {
		return &wire.ReportedError{Body: root.Raw}
	}
	for _, choice := range choices.ForEach {
		if IsSet(choice.Get("error")) {
			return &wire.ReportedError{Body: choice.Raw}
		}
		if choice.Get("finish_reason").Str == "error" {
			return wire.Failf(wire.KindRefused, `the upstream's reply ended with the finish reason "error"`)
		}
	}
	return nil
}

// IsSet tells an error from the null, false, 0, "" or {} that stands for none.
func IsSet(v gjson.Result) bool {
	if v.Type != gjson.JSON {
		return v.Type == gjson.True || v.Str != "" || v.Num != 0
	}
	for _, member := range v.ForEach {
		if member.Type == gjson.JSON || IsSet(member) {
			return true
		}
	}
	return false
}
