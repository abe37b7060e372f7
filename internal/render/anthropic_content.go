package render

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
)

const anthropicUnshown = "[An attachment of a kind that this model cannot read was left out here.]"

var anthropicImageTypes = []string{"image/jpeg", "image/png", "image/gif", "image/webp"}

// anthropicText returns no block for blank text, which the API refuses.
func anthropicText(text string) []anthropicBlock {
	if strings.TrimSpace(text) == "" {
		return nil
	}
	return []anthropicBlock{{json: chatObject("type", `"text"`, "text", engine.JSONString(text))}}
}

// anthropicContent returns what a user or a tool said.
func anthropicContent(m engine.Message) (blocks []anthropicBlock) {
	for _, b := range m.Content {
		part := b.Extra.Get("openai")
		switch {
		case b.Type == engine.BlockText:
			blocks = append(blocks, anthropicText(b.Text)...)
		case b.Type == engine.BlockImage:
			blocks = append(blocks, anthropicImage(b))
		case b.Type == "openai:file":
			blocks = append(blocks, anthropicDocument(part.Get("file")))
		case strings.HasPrefix(string(b.Type), "openai:"):
			blocks = append(blocks, anthropicText(anthropicUnshown)...)
		}
		markLast(blocks, anthropicMarker(part))
	}
	markLast(blocks, anthropicMarker(m.Extra.Get("openai")))
	return blocks
}

func anthropicImage(b engine.Block) anthropicBlock {
	mediaType := strings.Replace(strings.ToLower(b.MIMEType), "/jpg", "/jpeg", 1)
	var source engine.JSON
	switch {
	case strings.HasPrefix(b.URL, "https://") || strings.HasPrefix(b.URL, "http://"):
		source = chatObject("type", `"url"`, "url", engine.JSONString(b.URL))
	case b.Data != "" && slices.Contains(anthropicImageTypes, mediaType):
		source = anthropicInline(mediaType, b.Data)
	default:
		return anthropicText(anthropicUnshown)[0]
	}
	return anthropicBlock{json: chatObject("type", `"image"`, "source", source)}
}

func anthropicDocument(file engine.JSON) anthropicBlock {
	url, _ := file.Get("file_data").Text()
	data, isPDF := strings.CutPrefix(url, "data:application/pdf;base64,")
	if !isPDF || data == "" {
		return anthropicText(anthropicUnshown)[0]
	}
	return anthropicBlock{json: chatObject("type", `"document"`, "source", anthropicInline("application/pdf", data))}
}

func anthropicInline(mediaType, data string) engine.JSON {
	return chatObject("type", `"base64"`, "media_type", engine.JSONString(mediaType), "data", engine.JSONString(data))
}

// anthropicResult moves any cache marker from the result's content to the result.
func anthropicResult(id string, m engine.Message) (result anthropicBlock) {
	content := anthropicContent(m)
	for i := range content {
		result.marker, content[i].marker = cmp.Or(content[i].marker, result.marker), ""
	}
	var isError engine.JSON
	if m.IsError || m.Extra.Get("openai").Get("is_error") == "true" {
		if isError = "true"; len(content) == 0 {
			content = anthropicText(anthropicBlank)
		}
	}
	result.json = chatObject("type", `"tool_result"`, "tool_use_id", engine.JSONString(id), "content", anthropicArray(content), "is_error", isError)
	return result
}

// anthropicIDs makes call ids valid and unique. An id depends only on what came before
// it, so a longer prompt keeps the ids of a shorter one.
type anthropicIDs struct {
	used map[string]int
	// round maps the latest message's ids to what they became, in order.
	round map[string][]string
}

func (ids *anthropicIDs) calls(m engine.Message) (blocks []anthropicBlock) {
	ids.round = map[string][]string{}
	for _, call := range m.ToolCalls() {
		id := call.ID
		for id != anthropicName(id) || ids.used[id] > 0 {
			ids.used[call.ID]++
			sum := sha256.Sum256(fmt.Appendf(nil, "%d:%s", ids.used[call.ID], call.ID))
			id = fmt.Sprintf("call_%x", sum[:6])
		}
		ids.used[id]++
		ids.round[call.ID] = append(ids.round[call.ID], id)
		if !call.Arguments.IsObject() {
			call.Arguments = "{}"
		}
		blocks = append(blocks, anthropicBlock{json: chatObject(
			"type", `"tool_use"`, "id", engine.JSONString(id), "name", engine.JSONString(anthropicName(call.Name)), "input", call.Arguments)})
	}
	return blocks
}

func (ids *anthropicIDs) answer(id string) string {
	if renamed := ids.round[id]; len(renamed) > 0 {
		ids.round[id], id = renamed[1:], renamed[0]
	}
	return id
}
