package anthropic

import (
	"cmp"
	"slices"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire/chat"
)

const unshownText = "[An attachment of a kind that this model cannot read was left out here.]"

var imageTypes = []string{"image/jpeg", "image/png", "image/gif", "image/webp"}

// textBlocks returns no block for blank text, which the API refuses.
func textBlocks(text string) []block {
	if strings.TrimSpace(text) == "" {
		return nil
	}
	return []block{{json: engine.ObjectOf("type", `"text"`, "text", engine.JSONString(text))}}
}

// contentOf returns what a user or a tool said.
func contentOf(m engine.Message) (blocks []block) {
	for _, b := range m.Content {
		part := b.Extra.Get("openai")
		switch {
		case b.Type == engine.BlockText:
			blocks = append(blocks, textBlocks(b.Text)...)
		case b.Type == engine.BlockImage:
			blocks = append(blocks, imageBlock(b))
		case b.Type == chat.FileBlock:
			blocks = append(blocks, documentBlock(part.Get("file")))
		case strings.HasPrefix(string(b.Type), extraKey+":"):
			blocks = append(blocks, block{json: b.Extra.Get(extraKey)})
		case strings.HasPrefix(string(b.Type), "openai:"):
			blocks = append(blocks, textBlocks(unshownText)...)
		}
		markLast(blocks, markerOf(part))
	}
	markLast(blocks, markerOf(m.Extra.Get("openai")))
	return blocks
}

func imageBlock(b engine.Block) block {
	mediaType := strings.Replace(strings.ToLower(b.MIMEType), "/jpg", "/jpeg", 1)
	var source engine.JSON
	switch {
	case isWebURL(b.URL):
		source = engine.ObjectOf("type", `"url"`, "url", engine.JSONString(b.URL))
	case b.Data != "" && slices.Contains(imageTypes, mediaType):
		source = inlineSource(mediaType, b.Data)
	default:
		return textBlocks(unshownText)[0]
	}
	return block{json: engine.ObjectOf("type", `"image"`, "source", source)}
}

func isWebURL(url string) bool {
	return strings.HasPrefix(url, "https://") || strings.HasPrefix(url, "http://")
}

func shows(_ engine.Role, b engine.Block) bool {
	blocks := contentOf(engine.Message{Content: []engine.Block{b}})
	return len(blocks) == 1 && blocks[0].kind() != "text"
}

func documentBlock(file engine.JSON) block {
	url, _ := file.Get("file_data").Text()
	data, isPDF := strings.CutPrefix(url, "data:application/pdf;base64,")
	if !isPDF || data == "" {
		return textBlocks(unshownText)[0]
	}
	return block{json: engine.ObjectOf("type", `"document"`, "source", inlineSource("application/pdf", data))}
}

func inlineSource(mediaType, data string) engine.JSON {
	return engine.ObjectOf("type", `"base64"`, "media_type", engine.JSONString(mediaType), "data", engine.JSONString(data))
}

// toolResult moves any cache marker from the result's content to the result.
func toolResult(m engine.Message) (result block) {
	content := contentOf(m)
	for i := range content {
		result.marker = cmp.Or(content[i].marker, result.marker)
		content[i].marker = ""
	}
	var isError engine.JSON
	if m.IsError || m.Extra.Get("openai").Get("is_error") == "true" {
		isError = "true"
		if len(content) == 0 {
			content = textBlocks(blankText)
		}
	}
	result.json = engine.ObjectOf("type", `"tool_result"`, "tool_use_id", engine.JSONString(m.ToolCallID), "content", blockArray(content), "is_error", isError)
	return result
}

func toolUses(m engine.Message) (blocks []block) {
	for _, call := range m.ToolCalls() {
		if !call.Arguments.IsObject() {
			call.Arguments = "{}"
		}
		blocks = append(blocks, block{json: engine.ObjectOf(
			"type", `"tool_use"`, "id", engine.JSONString(call.ID), "name", calledName(call), "input", call.Arguments)})
	}
	return blocks
}
