package notes

import (
	"path"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/turnpipe/turnpipe/plugins/internal/search"
)

const passageBytes, titleBytes = 700, 200

// passage is a paragraph, or a piece of a long one.
type passage struct {
	file string
	line int
	// context is the file's name and the headings above it, by which the text is found too.
	text, context string
}

// decode gives the same text whatever a file's byte-order mark and line endings are.
func decode(content []byte) string {
	text, _, _ := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), content) // it replaces what it cannot read
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text))
}

var (
	heading = regexp.MustCompile(`^#{1,6}[ \t]`)
	fence   = regexp.MustCompile("^[ \t]*(?:(`{3,})[^`]*|(~{3,}).*\n?)$")
)

// fenceAfter returns the fence that is open after a line, given the one before, or "" for none.
func fenceAfter(open, line string) string {
	m := fence.FindStringSubmatch(line)
	switch {
	case m == nil:
		return open
	case open == "":
		return m[1] + m[2]
	case strings.HasPrefix(m[1]+m[2], open) && strings.TrimSpace(line) == m[1]+m[2]:
		return ""
	}
	return open
}

// passagesOf keeps a heading with the paragraph after it, and a fenced block whole.
func passagesOf(name, text string) (passages []passage) {
	next := passage{file: name}
	var titles [6]string
	open, hasBody := "", false
	end := func() {
		if next.context == "" {
			next.context = strings.TrimSuffix(name, path.Ext(name)) + " " + strings.Join(titles[:], "")
		}
		for piece := range search.Split(next.text, passageBytes) {
			if text := strings.TrimSpace(piece); text != "" {
				indent, _, _ := strings.Cut(piece, text)
				passages = append(passages, passage{name, next.line + strings.Count(indent, "\n"), text, next.context})
			}
			next.line += strings.Count(piece, "\n")
		}
		next.text, hasBody = "", false
	}
	number, offset := 0, 0
	for line := range strings.Lines(text) {
		number, offset = number+1, offset+len(line)
		blank, isHeading := strings.TrimSpace(line) == "", open == "" && heading.MatchString(line)
		if hasBody && (isHeading || blank && open == "") {
			end()
		}
		if open = fenceAfter(open, line); isHeading {
			level := strings.IndexAny(line, " \t")
			titles[level-1] = line[:min(len(line), titleBytes)]
			clear(titles[level:])
			next.context = ""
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
