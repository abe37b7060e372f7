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

// countPiece gives the tokenizer's own count. No token reaches across a space that follows
// a visible character, so the words between those can be counted apart.
func countPiece(text string) (count int) {
	start := 0
	for i := 1; i < len(text); i++ {
		if text[i] == ' ' && text[i-1] > ' ' && text[i-1] <= '~' {
			count, start = count+countWord(text[start:i]), i
		}
	}
	return count + countWord(text[start:])
}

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
