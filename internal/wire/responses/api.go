package responses

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/internal/wire/chat"
)

// API is OpenAI's Responses API.
var API wire.API = api{}

const extraKey = "responses"

type api struct{}

func (api) Name() string { return extraKey }

func (api) WithOutputCap(fields engine.JSON) engine.JSON {
	if wire.IsBlank(fields.Get("max_output_tokens")) {
		return fields.With("max_output_tokens", "0")
	}
	return fields
}

// SystemTexts takes an object with the request's instructions, and as its input the system and
// developer messages that come first.
func (api) SystemTexts(system engine.JSON) (texts []string) {
	if instructions := wire.TextOf(system.Get("instructions")); instructions != "" {
		texts = append(texts, instructions)
	}
	for item := range system.Get("input").Elements() {
		texts = append(texts, textOf(item.Get("content")))
	}
	return texts
}

func (api) ToolNames(tools engine.JSON) (names []string) {
	for t := range eachTool(tools, "") {
		names = append(names, t.flatName())
	}
	return names
}

func (a api) DeclaredTools(req *wire.Request) []string { return a.ToolNames(declaredTools(req)) }

// WithTools says that they are not strict. By default this API rewrites a schema so that it requires every argument.
func (api) WithTools(tools engine.JSON, more []engine.Tool) engine.JSON {
	return wire.AppendTools(tools, more, func(name, description, schema engine.JSON) engine.JSON {
		return engine.ObjectOf("type", `"function"`, "name", name, "description", description, "parameters", schema, "strict", "false")
	})
}

func (api) Param(index int, part wire.MessagePart) string {
	names := map[wire.MessagePart]string{wire.PartRole: ".role", wire.PartCalls: " and the calls beside it", wire.PartCallID: ".call_id"}
	return fmt.Sprintf("input[%d]%s", index, names[part])
}

// Unsigned also takes away the mark by which the other items keep their ids. The API refuses
// an item whose id goes with reasoning that the prompt lacks.
func (api) Unsigned(m engine.Message) (_ engine.Message, changed bool) {
	isOwn := func(b engine.Block) bool { return b.Type == engine.BlockThinking && b.Extra.Get(extraKey) != "" }
	if !slices.ContainsFunc(m.Content, isOwn) {
		return m, false
	}
	m.Content, m.Extra = slices.DeleteFunc(slices.Clone(m.Content), isOwn), m.Extra.Without(extraKey)
	return m, true
}

func (api) Echoed(echo, _ engine.Message) engine.Message { return echo }

// Continued puts the blank line before the reply's text that parsing the two together would.
func (api) Continued(prefill, reply engine.Message) (engine.Message, bool) {
	whole := wire.Concat(extraKey, prefill, reply)
	own := whole.Content[len(prefill.Content):]
	if first := slices.IndexFunc(own, func(b engine.Block) bool { return b.Text != "" }); first >= 0 && prefill.Text() != "" {
		own[first].Text = gap + own[first].Text
		note(&own[first], gapKey, "true")
	}
	return whole, true
}

func (api) WithoutMadeUp(body engine.JSON) engine.JSON {
	if !strings.Contains(string(body), "_"+ownMark) || !body.Get("input").IsArray() {
		return body
	}
	var w itemWriter
	for item := range body.Get("input").Elements() {
		switch h := headerOf(item); {
		case !isOwnID(wire.TextOf(h.id)), h.kind == itemReference:
			w.items = append(w.items, item)
		case h.kind == compaction:
			w.addMessage(parseCompaction(item, h))
		case h.kind != "reasoning":
			w.items = append(w.items, item.Without("id"))
		}
	}
	return body.With("input", wire.Array(w.items))
}

// Refuse gives in the stream an overflow, and what came in one, as the API does. Its clients look for those only there.
func (api) Refuse(p wire.Problem) (int, engine.JSON, []wire.Event) {
	if p.Overflow {
		p.Code = "context_length_exceeded"
	}
	status, body, _ := chat.API.Refuse(p)
	if (p.Overflow || p.InStream) && p.Stream {
		status = http.StatusOK
	}
	detail := body.Get("error")
	if original := p.Original.Get("error"); original.IsObject() && !p.Overflow {
		detail = original.With("message", detail.Get("message")).With("code", cmp.Or(original.Get("code"), detail.Get("code")))
		body = p.Original.With("error", detail)
	} else if p.Overloaded {
		detail = detail.With("code", `"server_is_overloaded"`)
	}
	response := engine.ObjectOf("id", `"resp_`+ownMark+`"`, "object", `"response"`, "created_at", "0", "model", `""`, "status", `"failed"`,
		"error", engine.ObjectOf("code", detail.Get("code"), "message", detail.Get("message")), "output", "[]")
	var s stream
	if !p.Begun {
		s.begin(response)
	}
	s.add("error", "code", detail.Get("code"), "message", detail.Get("message"), "param", cmp.Or(detail.Get("param"), "null"), "error", detail)
	s.add("response.failed", "response", response)
	return status, body, s.take()
}

// KeepAlive is a comment until the response has been created, which clients take for the first event.
func (api) KeepAlive(begun bool) wire.Event {
	if !begun {
		return wire.Event{}
	}
	return wire.TypedEvent("keepalive")
}
