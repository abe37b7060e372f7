package notes

import (
	"path"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/turnpipe/turnpipe/plugins/internal/search"
)

const passageBytes = 700

// passage is a paragraph, or a piece of a long one.
type passage struct {
	file string
	line int
	// context is the file's name and the latest heading, by which the text is found too.
	text, context string
}

// decode gives the same text whatever a file's byte-order mark and line endings are.
func decode(content []byte) string {
	text, _, _ := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), content) // it replaces what it cannot read
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text))
}

var heading = regexp.MustCompile(`^#{1,6}[ \t]`)

// passagesOf keeps a heading with the paragraph after it, and a fenced block whole.
func passagesOf(name, text string) (passages []passage) {
	next := passage{file: name}
	title, fenced, hasBody := "", false, false
	end := func() {
		next.context = strings.TrimSuffix(name, path.Ext(name)) + " " + title
		for piece := range search.Split(next.text, passageBytes) {
			if strings.TrimSpace(piece) != "" {
				passages = append(passages, passage{name, next.line, strings.TrimSpace(piece), next.context})
			}
			next.line += strings.Count(piece, "\n")
		}
		next.text, hasBody = "", false
	}
	number, offset := 0, 0
	for line := range strings.Lines(text) {
		number, offset = number+1, offset+len(line)
		blank, isHeading := strings.TrimSpace(line) == "", !fenced && heading.MatchString(line)
		if hasBody && (isHeading || blank && !fenced) {
			end()
		}
		if strings.HasPrefix(line, "```") || strings.HasPrefix(line, "~~~") {
			fenced = !fenced
		}
		if isHeading {
			title = line[:min(len(line), passageBytes)]
		}
		if next.text == "" {
			next.line = number
		}
		if !blank || next.text != "" {
			next.text, hasBody = text[offset-len(line)-len(next.text):offset], hasBody || !blank && !isHeading
		}
	}
	end()
	return passages
}
