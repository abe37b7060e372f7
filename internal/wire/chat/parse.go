package chat

import (
	"slices"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire"
)

const extraKey = "openai"

// wrap returns an Extra that holds j.
func wrap(j engine.JSON) engine.JSON { return engine.ObjectOf(extraKey, j) }

// reasoningFields are where compatible servers put a model's reasoning. The one
// used becomes the thinking block's signature, so that it can go back there.
var reasoningFields = []string{wire.PlainReasoning, "reasoning"}

// ParseMessage reads a user, assistant or tool message.
func ParseMessage(j engine.JSON) (engine.Message, *wire.FieldError) {
	if !j.IsObject() {
		return engine.Message{}, &wire.FieldError{Problem: "must be an object"}
	}
	var m engine.Message
	switch role, _ := j.Get("role").Text(); role {
	case "user", "assistant":
		m.Role = engine.Role(role)
	case "tool":
		m.Role = engine.RoleToolResult
	case "function":
		return m, &wire.FieldError{Param: "role", Problem: "is function, which sessions do not support: use tools and tool messages"}
	default:
		return m, &wire.FieldError{Param: "role", Problem: "must be one of system, developer, user, assistant and tool"}
	}
	var thinking, calls []engine.Block
	var content engine.JSON
	var rest engine.Object
	for name, value := range j.Members() {
		text, _ := value.Text()
		switch {
		case name == "role":
		case name == "content":
			content = value
		case name == "name" && text != "" && m.Role == engine.RoleToolResult:
			m.ToolName = text
		case name == "name" && text != "":
			m.Name = text
		case name == "tool_call_id" && m.Role == engine.RoleToolResult:
			m.ToolCallID = text
		case name == "tool_calls" && m.Role == engine.RoleAssistant && !wire.IsBlank(value):
			var err *wire.FieldError
			if calls, err = wire.ParseList(name, value, parseToolCall); err != nil {
				return m, err
			}
		case slices.Contains(reasoningFields, name) && text != "" && m.Role == engine.RoleAssistant:
			thinking = append(thinking, engine.Block{Type: engine.BlockThinking, Thinking: text, ThinkingSignature: name})
		default:
			rest.Add(name, value)
		}
	}
	if m.Role == engine.RoleToolResult && m.ToolCallID == "" {
		return m, &wire.FieldError{Param: "tool_call_id", Problem: "must be the id of the call that this message answers"}
	}
	blocks, form, err := parseContent(m.Role, content, len(calls) > 0)
	if text, isText := content.Text(); isText && m.Role == engine.RoleUser {
		name := m.Name
		m = engine.NewMessage(engine.RoleUser, text)
		m.Name = name
	}
	rest.Add("content", form)
	m.Content, m.Extra = append(append(append([]engine.Block{}, thinking...), blocks...), calls...), wrap(rest.JSON())
	return keepWords(m, extraKey), err
}

// parseContent also returns the content's form ("", null or []) where formatting
// would otherwise choose another.
func parseContent(role engine.Role, content engine.JSON, hasCalls bool) (blocks []engine.Block, form engine.JSON, err *wire.FieldError) {
	text, isText := content.Text()
	switch {
	case isText && text == "" && hasCalls:
		return nil, `""`, nil
	case isText:
		return []engine.Block{engine.Text(text)}, "", nil
	case content.IsArray():
		blocks, err = wire.ParseList("content", content, parsePart)
		return blocks, "[]", err
	case role == engine.RoleUser || content != "" && content != "null":
		return nil, "", &wire.FieldError{Param: "content", Problem: "must be a string or an array of content parts"}
	case hasCalls:
		return nil, "", nil
	}
	return nil, "null", nil
}

func parsePart(part engine.JSON) (engine.Block, *wire.FieldError) {
	switch kind, _ := part.Get("type").Text(); kind {
	case "":
		return engine.Block{}, &wire.FieldError{Param: "type", Problem: "must be a string, such as text or image_url"}
	case "text":
		text, ok := part.Get("text").Text()
		if !ok {
			return engine.Block{}, &wire.FieldError{Param: "text", Problem: "must be a string"}
		}
		return engine.Block{Type: engine.BlockText, Text: text, Extra: wrap(part.Without("type", "text"))}, nil
	case "image_url":
		return parseImage(part)
	default:
		// The prefix keeps a part from being taken for one of the engine's own blocks.
		return wire.Opaque(extraKey, kind, part), nil
	}
}

func parseImage(part engine.JSON) (engine.Block, *wire.FieldError) {
	image := part.Get("image_url")
	url, isText := image.Text()
	if !isText {
		url, _ = image.Get("url").Text()
	}
	if url == "" {
		return engine.Block{}, &wire.FieldError{Param: "image_url.url", Problem: "must be a URL or a data URL"}
	}
	block := Image(url)
	block.Extra = wrap(part.Without("type").With("image_url", image.Without("url")))
	return block, nil
}

// Image returns the block for a URL or a data URL.
func Image(url string) engine.Block {
	block := engine.Block{Type: engine.BlockImage, URL: url}
	if inline, ok := strings.CutPrefix(url, "data:"); ok {
		if mimeType, data, ok := strings.Cut(inline, ";base64,"); ok && data != "" {
			block.URL, block.MIMEType, block.Data = "", mimeType, data
		}
	}
	return block
}

// WithDetail returns an image that is to be looked at that closely.
func WithDetail(image engine.Block, detail engine.JSON) engine.Block {
	image.Extra = image.Extra.With(extraKey, engine.ObjectOf("image_url", engine.ObjectOf("detail", detail)))
	return image
}

// ImageURL undoes [Image].
func ImageURL(b engine.Block) string {
	if b.URL != "" {
		return b.URL
	}
	return "data:" + b.MIMEType + ";base64," + b.Data
}

// Call returns a tool call whose arguments came as text. It keeps that text where it is not canonical.
func Call(id, name, arguments string) engine.Block {
	b := engine.Block{Type: engine.BlockToolCall, ID: id, Name: name, Arguments: parseArguments(arguments)}
	if arguments != string(b.Arguments) {
		b.Extra = wrap(engine.ObjectOf("function", engine.ObjectOf("arguments", engine.JSONString(arguments))))
	}
	return b
}

// CallDelta returns a tool call with its arguments as the model wrote them.
func CallDelta(b engine.Block) wire.Delta {
	return wire.Delta{ID: b.ID, Name: b.Name, Text: argumentsText(b, b.Extra.Get(extraKey).Get("function").Get("arguments"), false)}
}

func parseToolCall(call engine.JSON) (engine.Block, *wire.FieldError) {
	block := engine.Block{Type: engine.BlockToolCall, Arguments: "{}"}
	if block.ID, _ = call.Get("id").Text(); block.ID == "" {
		return block, &wire.FieldError{Param: "id", Problem: "must be a string that is not empty"}
	}
	function := call.Get("function")
	if custom := call.Get("custom"); !function.IsObject() && custom.IsObject() {
		block.Name, _ = custom.Get("name").Text()
		block.Arguments, block.Extra = custom.Without("name"), wrap(call.Without("id", "custom"))
		return block, nil
	}
	var named bool
	if block.Name, named = function.Get("name").Text(); !named {
		return block, &wire.FieldError{Param: "function.name", Problem: "must be a string"}
	}
	text, isText := function.Get("arguments").Text()
	if !isText {
		text = string(function.Get("arguments"))
	}
	block.Arguments = parseArguments(text)
	function = function.Without("name", "arguments")
	if text != string(block.Arguments) {
		function = function.With("arguments", engine.JSONString(text))
	}
	block.Extra = wrap(call.Without("id", "type", "index").With("function", function))
	return block, nil
}

// maxArgumentDepth keeps JSON that hides in a string from nesting deeper than
// the log can be read.
const maxArgumentDepth = 200

// parseArguments always gives an object, since some servers refuse a history
// with anything else, for ever. Models do write broken JSON.
func parseArguments(text string) engine.JSON {
	if strings.TrimSpace(text) == "" {
		return "{}"
	}
	if j, err := engine.ParseJSON([]byte(text)); err == nil && j.IsObject() && wire.Depth([]byte(text)) <= maxArgumentDepth {
		return j
	}
	return engine.JSON("").With("invalidArguments", engine.JSONString(text))
}
