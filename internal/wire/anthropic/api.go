package anthropic

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire"
)

// API is Anthropic's Messages API.
var API wire.API = api{}

const extraKey = "anthropic"

type api struct{}

func (api) Name() string { return extraKey }

// WithOutputCap adds nothing, since 0 is a cap of its own here: it only fills the cache.
func (api) WithOutputCap(fields engine.JSON) engine.JSON { return fields }

// Continued takes a prefill with more than text for a turn that was paused.
func (api) Continued(prefill, reply engine.Message) (engine.Message, bool) {
	paused := slices.ContainsFunc(prefill.Content, func(b engine.Block) bool { return b.Type != engine.BlockText })
	return wire.Concat(extraKey, prefill, reply), paused
}

func (api) WithoutMadeUp(body engine.JSON) engine.JSON {
	const madeUp = `"signature":"` + ownSignature + `"`
	if !strings.Contains(string(body), madeUp) {
		return body
	}
	var messages []engine.JSON
	for m := range body.Get("messages").Elements() {
		if content := m.Get("content"); strings.Contains(string(content), madeUp) {
			kept := slices.DeleteFunc(slices.Collect(content.Elements()), func(b engine.JSON) bool { return b.Get("signature") == `"`+ownSignature+`"` })
			m = m.With("content", wire.ArrayOrAbsent(kept))
		}
		if m.Get("content") != "" {
			messages = append(messages, m)
		}
	}
	return body.With("messages", wire.Array(messages))
}

func (api) SystemTexts(system engine.JSON) (texts []string) {
	for _, b := range contentBlocks(system) {
		texts = append(texts, wire.TextOf(b.json.Get("text")))
	}
	return texts
}

func (api) ToolNames(tools engine.JSON) (names []string) {
	for tool := range tools.Elements() {
		names = append(names, wire.TextOf(tool.Get("name")))
	}
	return names
}

func (a api) DeclaredTools(req *wire.Request) []string { return a.ToolNames(req.Tools) }

func (api) WithTools(tools engine.JSON, more []engine.Tool) engine.JSON {
	return wire.AppendTools(tools, more, func(name, description, schema engine.JSON) engine.JSON {
		return engine.ObjectOf("name", name, "description", description, "input_schema", schema)
	})
}

func (api) Param(index int, part wire.MessagePart) string {
	names := map[wire.MessagePart]string{wire.PartRole: "role", wire.PartCalls: "content's tool_use blocks", wire.PartCallID: "content.tool_use_id"}
	return fmt.Sprintf("messages[%d].%s", index, names[part])
}

// Unsigned leaves Anthropic's thinking to the chat API, which has two forms of it to look for.
func (api) Unsigned(m engine.Message) (_ engine.Message, changed bool) { return m, false }

// Echoed gives thinking back the hash of the prompt that it answered.
func (api) Echoed(echo, reply engine.Message) engine.Message {
	if reply.Role == engine.RoleAssistant && reply.Extra.Get(extraKey) == "" {
		note(&echo, foreignKey, "true")
	}
	if !slices.ContainsFunc(echo.Content, isSigned) {
		return echo
	}
	stored := slices.IndexFunc(reply.Content, isSigned)
	if stored < 0 || reply.Content[stored].ThinkingSignature != echo.Content[slices.IndexFunc(echo.Content, isSigned)].ThinkingSignature {
		return echo
	}
	return withPrefix(echo, reply.Content[stored].Extra.Get(extraKey).Get("prefix"))
}

const statusOverloaded = 529

// errorTypes has the type of error that goes with each status. In a stream it is all that a client goes by.
var errorTypes = map[int]string{
	http.StatusBadRequest:            "invalid_request_error",
	http.StatusUnauthorized:          "authentication_error",
	http.StatusPaymentRequired:       "billing_error",
	http.StatusForbidden:             "permission_error",
	http.StatusNotFound:              "not_found_error",
	http.StatusRequestEntityTooLarge: "request_too_large",
	http.StatusTooManyRequests:       "rate_limit_error",
	http.StatusInternalServerError:   "api_error",
	http.StatusGatewayTimeout:        "timeout_error",
	statusOverloaded:                 "overloaded_error",
}

func (api) Refuse(p wire.Problem) (int, engine.JSON, []wire.Event) {
	// The API has no code for an overflow. Its clients know one by these words, and compact.
	const tooLong = "prompt is too long"
	if p.Overflow && !strings.HasPrefix(p.Message, tooLong) {
		p.Message = tooLong + ": " + p.Message
	}
	if p.Overloaded {
		p.Status = statusOverloaded
	}
	kind := cmp.Or(errorTypes[p.Status], errorTypes[p.Status/100*100], "api_error")
	event := wire.TypedEvent("error", "error", engine.ObjectOf(
		"type", engine.JSONString(kind), "message", engine.JSONString(p.Message), "code", wire.TextOrAbsent(p.Code), "param", wire.TextOrAbsent(p.Param)))
	if detail := p.Original.Get("error"); p.Original.Get("type") == `"error"` && detail.IsObject() {
		event.Data = wire.OneLine(p.Original.With("error", detail.With("message", engine.JSONString(p.Message))))
	}
	return p.Status, engine.JSON(event.Data), []wire.Event{event}
}

func (api) KeepAlive(bool) wire.Event { return wire.TypedEvent("ping") }

// Model adds to one of OpenAI's model objects what this API's have.
func Model(model engine.JSON) engine.JSON {
	created := time.Unix(gjson.Parse(string(model.Get("created"))).Int(), 0).UTC().Format(time.RFC3339)
	return model.With("type", `"model"`).With("display_name", cmp.Or(model.Get("display_name"), model.Get("id"))).
		With("created_at", cmp.Or(model.Get("created_at"), engine.JSONString(created)))
}

// ModelList returns OpenAI's model objects as one page of this API's.
func ModelList(models []engine.JSON) engine.JSON {
	listed, first, last := make([]engine.JSON, len(models)), engine.JSON("null"), engine.JSON("null")
	for i, model := range models {
		listed[i], first, last = Model(model), models[0].Get("id"), model.Get("id")
	}
	return engine.ObjectOf("data", wire.Array(listed), "has_more", "false", "first_id", first, "last_id", last)
}
