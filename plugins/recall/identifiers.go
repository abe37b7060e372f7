package recall

import (
	"iter"
	"strings"
)

const minNameBytes, maxNameBytes = 4, 64

// namesIn yields the paths and the identifiers in a text, each time they occur. Those are what a
// model has to spell exactly, and cannot guess.
func namesIn(text string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for start := 0; start < len(text); start++ {
			if !isWordByte(text[start]) {
				continue
			}
			end := start
			for word := start; word < len(text) && isWordByte(text[word]); {
				for end = word; end < len(text) && isWordByte(text[end]); {
					end++
				}
				isEscape := word > 0 && text[word-1] == '\\' && strings.IndexByte("nrtux", text[word]) >= 0
				if !isEscape && isIdentifier(text[word:end]) && !yield(text[word:end]) {
					return
				}
				for word = end; word < len(text) && strings.IndexByte(`./\@-`, text[word]) >= 0; {
					word++
				}
			}
			if term := text[start:end]; len(term) >= minNameBytes && len(term) <= maxPathBytes && isPath(term) {
				from := max(0, start-len("../../"))
				from += len(strings.TrimRight(text[from:start], "/.~@"))
				if !yield(strings.TrimPrefix(text[from:end], "//")) {
					return
				}
			}
			start = end
		}
	}
}

func isWordByte(b byte) bool { return b == '_' || isDigit(b) || isUpper(b) || isLower(b) }
func isDigit(b byte) bool    { return '0' <= b && b <= '9' }
func isUpper(b byte) bool    { return 'A' <= b && b <= 'Z' }
func isLower(b byte) bool    { return 'a' <= b && b <= 'z' }

// isIdentifier is true of a word that prose would not have, for an underscore, a capital or a digit inside it.
func isIdentifier(word string) bool {
	if len(word) < minNameBytes || isDigit(word[0]) || len(word) > maxNameBytes {
		return false
	}
	for i := 1; i < len(word); i++ {
		afterLetter := isLower(word[i-1]) || isUpper(word[i-1])
		if isUpper(word[i]) || afterLetter && !isLower(word[i]) || word[i-1] == '_' && isLower(word[i]) {
			return true
		}
	}
	return false
}

// isPath is true of a term with a folder, and of one that could be a file's name.
func isPath(term string) bool {
	return strings.Contains(term, "/") || hasExtension(term) && (strings.Count(term, ".") == 1 || strings.Contains(term, `\`))
}

func hasExtension(path string) bool {
	const maxExtension = 4
	stem := strings.TrimRight(path, "abcdefghijklmnopqrstuvwxyz")
	return len(stem) > 1 && len(stem) < len(path) && len(path)-len(stem) <= maxExtension && strings.HasSuffix(stem, ".")
}
