package tokens

import (
	"slices"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
)

const (
	// maxDepth is below where any API puts an attachment. Each level scans its value again, so this keeps the time linear.
	maxDepth = 8
	// minBlobBytes is longer than any word or id. A string of base64 that long is data.
	minBlobBytes = 256
)

// uncounted are the members that no model reads, and the two that [Message] counts apart.
var uncounted = []string{"annotations", "citations", "cache_control", "reasoning_details", "thinking_blocks"}

// value counts JSON that is in a provider's own form. The APIs add kinds of block often,
// so their strings are told apart by name and by shape.
func value(j engine.JSON, depth int) (count int) {
	if text, isText := j.Text(); isText {
		return Text(text)
	}
	if depth == maxDepth || !j.IsObject() && !j.IsArray() {
		return Text(string(j))
	}
	for element := range j.Elements() {
		count += value(element, depth+1)
	}
	holder := holderOf(j)
	for name, member := range j.Members() {
		text, isText := member.Text()
		switch {
		case isSealed(name), slices.Contains(uncounted, name), name == "data" && isSealed(holder.kind):
		case isText:
			count += 1 + holder.count(name, text)
		case (name == "source" || strings.HasSuffix(name, "_url")) && strings.HasPrefix(string(member.Get("url")), `"http`):
			count += unseenAttachment
		default:
			count += 1 + value(member, depth+1)
		}
	}
	return count
}

// isSealed is true of the name of something signed or encrypted.
func isSealed(name string) bool {
	return strings.Contains(name, "ignature") || strings.Contains(name, "encrypted") || strings.Contains(name, "redacted")
}

// holder is what an object says of the strings in it.
type holder struct {
	kind string
	// media is a media type, or as much of one as is known.
	media string
}

func holderOf(object engine.JSON) (h holder) {
	for name, member := range object.Members() {
		switch name {
		case "type":
			h.kind, _ = member.Text()
		case "media_type", "mime_type", "mimeType":
			h.media, _ = member.Text()
		case "format":
			format, _ := member.Text()
			h.media = "audio/" + format
		case "transcript": // a spoken reply does not name its format, and a streamed one has no header
			h.media = "audio/pcm"
		}
	}
	return h
}

func (h holder) count(name, text string) int {
	switch {
	case name == "text", name == "arguments", h.kind == "text":
		return Text(text)
	case strings.HasPrefix(text, "data:"):
		if media, data, isBase64 := strings.Cut(text[len("data:"):], ";base64,"); isBase64 {
			return attachment(media, data)
		}
	case strings.HasSuffix(name, "_url"), name == "file_id" && !strings.HasSuffix(h.kind, "_output"):
		return unseenAttachment
	case name == "file_data", name == "data" && h.media != "", isBlob(text):
		return attachment(h.media, text)
	}
	return Text(text)
}

func isBlob(text string) bool {
	return len(text) >= minBlobBytes && !strings.ContainsFunc(text[:minBlobBytes], func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '+' && r != '/' && r != '='
	})
}
