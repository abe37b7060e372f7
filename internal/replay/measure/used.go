package measure

import (
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/turnpipe/turnpipe/engine"
)

const (
	minLineRunes = 20
	minNameBytes = 4
)

var (
	// term matches a word, or several that are joined as in a path or a qualified name.
	term = regexp.MustCompile(`\w+(?:(?:[./\\@-]|::)+\w+)*`)
	// path matches a term with a folder, or one that ends as a file's name does.
	path = regexp.MustCompile(`[/\\]|^[\w-]+\.[a-z]{1,4}$`)
	// identifier matches a word that prose would not have: one with an underscore, a capital inside it, or a digit after a letter.
	identifier = regexp.MustCompile(`[A-Za-z]_|_[A-Za-z]|[A-Za-z0-9][A-Z]|[A-Za-z]\d`)
)

// usedBy returns the names and the lines in the arguments of a reply's calls, each once.
func usedBy(reply engine.Message) (names, lines []string) {
	for _, call := range reply.ToolCalls() {
		for _, value := range appendStrings(nil, call.Arguments) {
			names = appendNames(names, value)
			for line := range strings.Lines(value) {
				if line = strings.TrimSpace(line); utf8.RuneCountInString(line) >= minLineRunes {
					lines = append(lines, line)
				}
			}
		}
	}
	slices.Sort(names)
	slices.Sort(lines)
	return slices.Compact(names), slices.Compact(lines)
}

func appendNames(names []string, text string) []string {
	for _, t := range term.FindAllString(text, -1) {
		if len(t) >= minNameBytes && path.MatchString(t) {
			names = append(names, t)
		}
		for word := range words(t) {
			if len(word) >= minNameBytes && identifier.MatchString(word) {
				names = append(names, word)
			}
		}
	}
	return names
}

// wording returns all that a model reads in a message. Arguments are decoded, so that a line
// is the same in a call that wrote it and in a result that shows it.
func wording(m engine.Message) string {
	texts := []string{m.Text()}
	for _, call := range m.ToolCalls() {
		texts = appendStrings(append(texts, call.Name), call.Arguments)
	}
	return strings.Join(texts, "\n")
}

// appendStrings appends the string values of j, at any depth.
func appendStrings(texts []string, j engine.JSON) []string {
	if text, isText := j.Text(); isText {
		return append(texts, text)
	}
	for element := range j.Elements() {
		texts = appendStrings(texts, element)
	}
	for _, value := range j.Members() {
		texts = appendStrings(texts, value)
	}
	return texts
}
