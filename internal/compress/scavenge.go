package compress

import (
	"bytes"
	"iter"
)

// Scavenge yields what can be read of every pack that begins anywhere in data, even one that is cut
// short, with where it begins. It also yields some noise. Each content is valid until the next.
func Scavenge(data []byte) iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		var content []byte
		for at := range data {
			rest := data[at:]
			start, end := bounds(rest)
			if start == 0 {
				continue
			}
			content, _ = decode(content[:0], rest[0], rest[start:min(end, len(rest))]) // a part counts too
			if len(content) > 0 && !yield(at, content) {
				return
			}
		}
	}
}

// Holds reports whether data has the text, as it is or in a pack.
func Holds(data []byte, text string) bool {
	wanted := []byte(text)
	if bytes.Contains(data, wanted) {
		return true
	}
	for _, content := range Scavenge(data) {
		if bytes.Contains(content, wanted) {
			return true
		}
	}
	return false
}
