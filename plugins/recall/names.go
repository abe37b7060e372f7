package recall

import (
	"slices"
	"strings"
	"unicode"

	"github.com/turnpipe/turnpipe/plugins/internal/search"
)

// name is the words that a speaker is known by.
type name struct {
	words []string
	// parts holds the words of each part that names them by itself, as "Ada" does and "The" does not.
	parts [][]string
}

func nameOf(text string) (n name) {
	for field := range strings.FieldsSeq(text) {
		words := slices.Collect(search.Words(field))
		if n.words = append(n.words, words...); !isSlight(field) && strings.ContainsFunc(field, unicode.IsLetter) {
			n.parts = append(n.parts, words)
		}
	}
	return n
}

// namedIn marks the speakers that a prompt with these words names. It is nil if there are none.
func (a *archive) namedIn(prompt string, words []string) []bool {
	unused := map[string]bool{}
	for _, word := range words {
		unused[word] = true
	}
	has := func(part []string) bool {
		return len(part) > 0 && !slices.ContainsFunc(part, func(word string) bool { return !unused[word] })
	}
	named, used := make([]bool, len(a.speakers)), []string{}
	for i, s := range a.speakers {
		// Only its capital, inside a sentence, tells a name such as Will from the word.
		if named[i] = has(s.name.words) && (len(s.name.parts) > 0 || strings.Contains(prompt, " "+s.label)); named[i] {
			used = append(used, s.name.words...)
		}
	}
	for _, word := range used {
		delete(unused, word) // so a whole name does not name those who share a part of it
	}
	for i, s := range a.speakers {
		named[i] = named[i] || slices.ContainsFunc(s.name.parts, has)
	}
	if !slices.Contains(named, true) {
		return nil
	}
	return named
}
