package explain

import (
	"slices"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
)

// Request bodies are read by one walk over their JSON, whichever API they are in. So the answer is about what
// was sent, also for a block that only one provider knows, and does not rest on the code that rendered it.

// notContent names the members that label a block, or that are opaque to a reader.
var notContent = []string{
	"type", "role", "status", "phase", "format", "detail", "media_type", "mimeType", "cache_control",
	"internal_chat_message_metadata_passthrough", // Codex's labels for a message
	"id", "call_id", "tool_call_id", "tool_use_id", "file_id",
	"image_url", "file_url", "file_data", // the model gets what they lead to
	"signature", "thinkingSignature", "thought_signature", "encrypted_content", "encrypted_index", "encrypted_stdout",
}

// content collects what a model reads of a message.
type content struct {
	// prose is in the order that it is read. Apart holds the decoded strings of tool calls' arguments.
	prose, apart []string
}

// contentOf returns texts, of which a match must lie within one.
func contentOf(values ...engine.JSON) []string {
	var c content
	for _, value := range values {
		c.walk(value)
	}
	return append([]string{strings.Join(c.prose, "\n")}, c.apart...)
}

func (c *content) walk(j engine.JSON) {
	if text, isText := j.Text(); isText {
		c.prose = append(c.prose, text)
	}
	for element := range j.Elements() {
		c.walk(element)
	}
	if !j.IsObject() || c.call(j) {
		return
	}
	for name, value := range j.Members() {
		switch {
		case name == "format" && value.Get("type") == `"grammar"`: // of a tool that takes free text
			c.walk(value.Get("definition"))
		case isMedia(j, name, value), slices.Contains(notContent, name):
		case name == "properties": // a tool's parameters
			for parameter, schema := range value.Members() {
				c.prose = append(c.prose, parameter)
				c.walk(schema)
			}
		default:
			c.walk(value)
		}
	}
}

// isMedia says that a block's member holds an image's or a file's bytes, or where to fetch them.
func isMedia(block engine.JSON, name string, value engine.JSON) bool {
	switch kind := block.Get("type"); name {
	case "data":
		return kind != `"text"`
	case "url":
		address, _ := value.Text()
		return kind == `"url"` || kind == `"image"` || isDataURL(address)
	}
	return false
}

func isDataURL(text string) bool {
	header, _, hasData := strings.Cut(text[:min(len(text), 256)], ",")
	return hasData && strings.HasPrefix(header, "data:") && strings.HasSuffix(header, ";base64")
}

// call takes a tool call both as it is written, in JSON, and as the strings that this decodes to.
func (c *content) call(j engine.JSON) (isCall bool) {
	name, named := j.Get("name").Text()
	arguments := j.Get("arguments")
	if arguments == "" {
		arguments = j.Get("input")
	}
	if !named || arguments == "" {
		return false
	}
	written, isText := arguments.Text()
	if isText {
		arguments, _ = engine.ParseJSON([]byte(written)) // a tool may take free text
	} else {
		written = string(arguments)
	}
	c.prose = append(c.prose, name, written)
	c.addStrings(arguments)
	return true
}

func (c *content) addStrings(j engine.JSON) {
	if text, isText := j.Text(); isText {
		c.apart = append(c.apart, text)
	}
	for element := range j.Elements() {
		c.addStrings(element)
	}
	for _, value := range j.Members() {
		c.addStrings(value)
	}
}

// contentOfMessage reads a message of the transcript as a body's is read.
func contentOfMessage(m engine.Message) []string {
	text, _ := m.MarshalJSON() // it cannot fail
	message := engine.JSON(text)
	return contentOf(message.Get("summary"), message.Get("content"), message.Get("saidWithoutText"))
}

// Place is a part of a prompt that has the text.
type Place struct {
	// Part is system, tools or message. Index counts the body's tools or messages from 0.
	Part    string `json:"part"`
	Index   int    `json:"index"`
	Role    string `json:"role,omitempty"`
	Preview string `json:"preview"`
}

// bodyParts says what each member of a body is, for those that are not settings.
var bodyParts = map[string]string{
	"system": "system", "instructions": "system", "tools": "tools", "functions": "tools",
	"messages": "message", "input": "message", "prompt": "message",
}

// placesIn searches a request body.
func (q Query) placesIn(body engine.JSON) (places []Place) {
	for name, value := range body.Members() {
		part, isContent := bodyParts[name]
		if !isContent {
			continue
		}
		elements := []engine.JSON{value}
		if value.IsArray() && part != "system" {
			elements = slices.Collect(value.Elements())
		}
		for i, element := range elements {
			if preview, found := q.findIn(contentOf(element)); found {
				role, _ := element.Get("role").Text()
				places = append(places, Place{Part: part, Index: i, Role: role, Preview: preview})
			}
		}
	}
	return places
}
