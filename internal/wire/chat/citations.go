package chat

import (
	"unicode/utf8"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire"
)

// citations returns the web pages that another API's reply cites, as the annotations of a chat
// message. Anthropic's are for a whole block, and those of Responses for a span of one.
func citations(m engine.Message) engine.JSON {
	var all []engine.JSON
	cite := func(source engine.JSON, start, end int) {
		if wire.TextOf(source.Get("url")) != "" {
			all = append(all, engine.ObjectOf("type", `"url_citation"`, "url_citation", engine.ObjectOf(
				"url", source.Get("url"), "title", engine.JSONString(wire.TextOf(source.Get("title"))),
				"start_index", wire.Number(start), "end_index", wire.Number(end))))
		}
	}
	end := 0
	for _, b := range m.Content {
		start := end
		end += utf8.RuneCountInString(b.Text)
		for source := range b.Extra.Get(signedKey).Get("citations").Elements() {
			cite(source, start, end)
		}
		kept := b.Extra.Get("responses")
		if kept.Get("gap") != "" {
			start += len("\n\n")
		}
		for source := range kept.Get("part").Get("annotations").Elements() {
			cite(source, start+wire.Count(source.Get("start_index")), start+wire.Count(source.Get("end_index")))
		}
	}
	return wire.ArrayOrAbsent(all)
}
