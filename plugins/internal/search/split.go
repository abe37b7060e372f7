package search

import (
	"iter"
	"strings"
	"unicode/utf8"
)

// breaks are the places to part a text after, best first.
var breaks = []string{"\n\n", "\n", ". ", "。", "! ", "? ", "！", "？", "}, ", "},", ", ", "，", "、", " ", ","}

// Split yields text in pieces of at most maxBytes, which give it back when joined.
func Split(text string, maxBytes int) iter.Seq[string] {
	return func(yield func(string) bool) {
		for text != "" {
			end := pieceEnd(text, max(maxBytes, 2*utf8.UTFMax))
			if !yield(text[:end]) {
				return
			}
			text = text[end:]
		}
	}
}

func pieceEnd(text string, end int) int {
	if len(text) <= end {
		return len(text)
	}
	for _, separator := range breaks {
		if i := strings.LastIndex(text[end/2:end], separator); i >= 0 {
			return end/2 + i + len(separator)
		}
	}
	for least := end - utf8.UTFMax; end > least && !utf8.RuneStart(text[end]); {
		end--
	}
	return end
}
