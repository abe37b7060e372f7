package tokens

import (
	"hash/maphash"
	"strings"
	"sync/atomic"
)

// Words up to maxWordBytes have their counts remembered, in a table of fixed size. That
// spares most text the tokenizer's regular expression, which is nearly all of its time.
const maxWordBytes = 48

type counted struct {
	word   string
	tokens int
}

var (
	remembered [1 << 16]atomic.Pointer[counted]
	seed       = maphash.MakeSeed()
)

// countPiece gives the tokenizer's own count, as the sum of its words'.
func countPiece(text string) (count int) {
	start := 0
	for i := 1; i < len(text); i++ {
		if startsWord(text, i) {
			count, start = count+countWord(text[start:i]), i
		}
	}
	return count + countWord(text[start:])
}

// startsWord reports whether the tokenizer's expression is sure to part text before that byte, and to read each side
// as it would alone. It judges by ASCII only. An apostrophe may begin a contraction, and a line's end takes slashes with it.
func startsWord(text string, i int) bool {
	before, next := text[i-1], text[i]
	switch {
	case before > '~' || next > '~':
		return false
	case before == '\n':
		return next > ' ' && next != '/'
	case before <= ' ':
		return false
	case isLower(before) && isUpper(next):
		return i < 2 || text[i-2] != '\''
	case isLower(before) || isUpper(before):
		return !isLower(next) && !isUpper(next) && next != '\''
	}
	return next == ' ' || isDigit(before) != isDigit(next)
}

func isLower(c byte) bool { return 'a' <= c && c <= 'z' }
func isUpper(c byte) bool { return 'A' <= c && c <= 'Z' }
func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func countWord(word string) int {
	if len(word) > maxWordBytes {
		return countExactly(word)
	}
	slot := &remembered[maphash.String(seed, word)%uint64(len(remembered))]
	if known := slot.Load(); known != nil && known.word == word {
		return known.tokens
	}
	count := countExactly(word)
	slot.Store(&counted{strings.Clone(word), count})
	return count
}

func countExactly(text string) int {
	count, err := encoding().Count(text)
	if err != nil {
		return len(text) // no token is shorter than a byte
	}
	return count
}
