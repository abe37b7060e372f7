package chat

import (
	"fmt"
	"strconv"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire"
)

// API is OpenAI's chat API.
var API wire.API = api{}

type api struct{}

func (a api) Compose(model, system string, maxOutput int, temperature *float64) *wire.Request {
	r := &wire.Request{API: a, Model: model, MaxOutput: max(0, maxOutput), Fields: a.WithModel("", model)}
	if system != "" {
		r.System = "[" + SystemMessage(system) + "]"
	}
	if maxOutput > 0 {
		r.Fields = r.Fields.With("max_tokens", wire.Number(maxOutput))
	}
	if temperature != nil {
		r.Fields = r.Fields.With("temperature", engine.JSON(strconv.FormatFloat(*temperature, 'g', -1, 64)))
	}
	return r
}

func (api) WithModel(fields engine.JSON, model string) engine.JSON {
	if model == "" {
		return fields.With("model", "")
	}
	return fields.With("model", engine.JSONString(model))
}

// WithOutputCap gives a request that has no cap a 0, which is the same at every step and so is stored once.
func (api) WithOutputCap(fields engine.JSON) engine.JSON {
	for _, name := range outputCapFields {
		if value := fields.Get(name); value != "" && value != "null" {
			return fields
		}
	}
	return fields.With("max_tokens", "0")
}

func (api) SystemTexts(system engine.JSON) (texts []string) {
	for message := range system.Elements() {
		blocks, _, _ := parseContent(engine.RoleUser, message.Get("content"), false)
		texts = append(texts, engine.Message{Content: blocks}.Text())
	}
	return texts
}

func (api) ToolNames(tools engine.JSON) (names []string) {
	for tool := range tools.Elements() {
		if name, ok := tool.Get("function").Get("name").Text(); ok {
			names = append(names, name)
		}
	}
	return names
}

func (api) Param(index int, part wire.MessagePart) string {
	names := map[wire.MessagePart]string{wire.PartRole: "role", wire.PartCalls: "tool_calls", wire.PartCallID: "tool_call_id"}
	return fmt.Sprintf("messages[%d].%s", index, names[part])
}
