package search

import (
	"iter"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// maxWordBytes passes over what no one would ask for, such as base64.
const maxWordBytes = 80

// Words yields the words of text in lower case, each time they occur.
//
// An identifier comes whole and in its parts, so parseHTTPHeader, max_tokens and ORD-7731
// are found by either, and so is each name of this.getUser. A hash also comes in its short
// form. Scripts without spaces come as characters and pairs of them.
func Words(text string) iter.Seq[string] {
	return func(yield func(string) bool) {
		more := true
		emit := func(word string) {
			more = more && (len(word) > maxWordBytes || yield(strings.ToLower(word)))
		}
		for rest := norm.NFKC.String(text); more && rest != ""; {
			if word := plainWord(rest); word != "" {
				emit(word)
				rest = rest[len(word)+1:]
				continue
			}
			r, size := utf8.DecodeRuneInString(rest)
			switch {
			case isUnspaced(r):
				size = emitPairs(rest, emit)
			case isWordRune(r):
				size = compoundEnd(rest)
				emitCompound(rest[:size], emit)
			}
			rest = rest[size:]
		}
	}
}

// plainWord returns the small English letters that text starts with, if a space follows. Most
// words of prose are such, and have no parts to look for.
func plainWord(text string) string {
	end := 0
	for end < len(text) && 'a' <= text[end] && text[end] <= 'z' {
		end++
	}
	if end == len(text) || text[end] != ' ' {
		return ""
	}
	return text[:end]
}

func isUnspaced(r rune) bool {
	return r >= 0x0E00 && (r == 'ー' || unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul, unicode.Thai))
}

func isWordRune(r rune) bool {
	return (unicode.IsLetter(r) || unicode.IsDigit(r) || r >= utf8.RuneSelf && unicode.IsMark(r)) && !isUnspaced(r)
}

// emitPairs returns the length of the run that text starts with. Only a Han character
// means something alone.
func emitPairs(text string, emit func(string)) (end int) {
	previous := -1
	for i, r := range text {
		if !isUnspaced(r) {
			break
		}
		if end = i + utf8.RuneLen(r); unicode.Is(unicode.Han, r) {
			emit(text[i:end])
		}
		if previous >= 0 {
			emit(text[previous:end])
		}
		previous = i
	}
	return end
}

// joiners hold a compound together, when there is a word on each side.
const joiners = "_-.'’"

func compoundEnd(text string) (end int) {
	for i, r := range text {
		if isWordRune(r) {
			end = i + utf8.RuneLen(r)
		} else if i > end || !strings.ContainsRune(joiners, r) && !groupsDigits(text, i) {
			break
		}
	}
	return end
}

// groupsDigits is true of the comma in 12,500.
func groupsDigits(text string, i int) bool {
	const digits = "0123456789"
	if text[i] != ',' {
		return false
	}
	before, after := i-len(strings.TrimRight(text[:i], digits)), len(text[i+1:])-len(strings.TrimLeft(text[i+1:], digits))
	return before >= 1 && before <= 3 && after == 3
}

func emitCompound(compound string, emit func(string)) {
	compound = strings.ReplaceAll(compound, ",", "")
	if i := strings.LastIndexAny(compound, "'’"); i >= 0 {
		if _, size := utf8.DecodeRuneInString(compound[i:]); len(compound)-i-size <= 2 { // such as 's and 've
			compound = compound[:i]
		}
	}
	if emit(compound); len(compound) > 4*maxWordBytes {
		return
	}
	if isHash(compound) {
		emit(compound[:shortHash])
	}
	if strings.Contains(compound, ".") {
		for name := range strings.SplitSeq(compound, ".") {
			parts := false
			if emitParts(name, func(string) { parts = true }); parts {
				emit(name)
			}
		}
	}
	emitParts(compound, emit)
}

// shortHash is the length by which a commit is known.
const shortHash = 7

func isHash(word string) bool {
	return len(word) > shortHash && strings.Trim(word, "0123456789abcdef") == "" &&
		strings.ContainsAny(word, "0123456789") && strings.ContainsAny(word, "abcdef")
}

// emitParts emits nothing for a word of one part.
func emitParts(compound string, emit func(string)) {
	start, previous := 0, rune(0)
	for i, r := range compound {
		switch {
		case !isWordRune(r):
			if i > start {
				emit(compound[start:i])
			}
			start = i + utf8.RuneLen(r)
		case i > start && startsPart(previous, r, compound[i+utf8.RuneLen(r):]):
			emit(compound[start:i])
			start = i
		}
		previous = r
	}
	if start > 0 {
		emit(compound[start:])
	}
}

// startsPart finds the humps of camel case, the H and the R of parseHTTPReply and the E
// of base64Encode among them, and a number of three digits or more at a word's end.
func startsPart(previous, r rune, rest string) bool {
	next, _ := utf8.DecodeRuneInString(rest)
	if unicode.IsDigit(r) {
		return unicode.IsLetter(previous) && len(rest) >= 2 && strings.Trim(rest, "0123456789") == ""
	}
	return unicode.IsUpper(r) && (unicode.IsLower(previous) || unicode.IsLower(next) && len(rest) > 1)
}
