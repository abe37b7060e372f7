package measure

import (
	"iter"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/turnpipe/turnpipe/engine"
)

func isWordByte(b byte) bool {
	return b == '_' || '0' <= b && b <= '9' || 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z'
}

// words yields each run of ASCII letters, digits and underscores. Any character beyond ASCII is a
// word by itself, since some scripts have no spaces.
func words(text string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for start, end := 0, 0; start < len(text); start = end {
			_, size := utf8.DecodeRuneInString(text[start:])
			end = start + size
			for isWordByte(text[start]) && end < len(text) && isWordByte(text[end]) {
				end++
			}
			if (size > 1 || isWordByte(text[start])) && !yield(text[start:end]) {
				return
			}
		}
	}
}

// holds reports whether text has the phrase with its first and last words whole. So a text that
// holds a phrase has each of its [words], which is what the indexes here rest on.
func holds(text, phrase string) bool {
	splitsWord := func(at int) bool {
		return 0 < at && at < len(text) && isWordByte(text[at-1]) && isWordByte(text[at])
	}
	for from := 0; ; from++ {
		i := strings.Index(text[from:], phrase)
		if i < 0 {
			return false
		}
		if from += i; !splitsWord(from) && !splitsWord(from+len(phrase)) {
			return true
		}
	}
}

// anyHolds begins with the newest text, where most of what a step uses is.
func anyHolds(texts []string, phrase string) bool {
	for _, text := range slices.Backward(texts) {
		if holds(text, phrase) {
			return true
		}
	}
	return false
}

// history is all that has appeared. It is indexed, so that a step need not read through it.
type history struct {
	entries []engine.Entry
	texts   []string
	// having lists the texts that have each word.
	having map[string][]string
}

// extend takes entries that begin with those it has.
func (h *history) extend(entries []engine.Entry) {
	if h.having == nil {
		h.having = map[string][]string{}
	}
	for _, e := range entries[len(h.entries):] {
		text, seen := wording(e.Message), map[string]bool{}
		for word := range words(text) {
			if !seen[word] {
				seen[word] = true
				h.having[word] = append(h.having[word], text)
			}
		}
		h.texts = append(h.texts, text)
	}
	h.entries = entries
}

// holds reads only the texts that have the phrase's rarest word.
func (h *history) holds(phrase string) bool {
	candidates := h.texts
	for word := range words(phrase) {
		if having := h.having[word]; len(having) < len(candidates) {
			candidates = having
		}
	}
	return anyHolds(candidates, phrase)
}
