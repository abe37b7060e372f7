package compress

import (
	"encoding/binary"
	"math/bits"
)

// This file writes S2's block format, for the library to read. The library's own encoder keeps 64 KiB
// on the stack: each request's goroutine would have to grow by that, which takes longer than the work.

const (
	// The two lowest bits of an element's first byte.
	tagLiteral, tagNearCopy, tagCopy = 0, 1, 2

	// A shorter match would save nothing.
	minMatch = 5
	// A near copy takes two bytes, and another three.
	maxNearCopy, maxNearOffset = 11, 2047
	maxCopy                    = 64

	// wordBytes are read at a time, of which a hash takes the first few.
	wordBytes                   = 8
	contentBits, dictionaryBits = 10, 13
)

var dictionaryBytes = []byte(dictionary)

// dictionaryPlaces has the last place in the dictionary for each hash of minMatch bytes, and of a
// whole word. The second tells apart the many phrases that begin alike.
var dictionaryPlaces = func() (places [1 << dictionaryBits]uint16) {
	for at := range len(dictionaryBytes) - wordBytes {
		word := binary.LittleEndian.Uint64(dictionaryBytes[at:])
		places[hash(word, minMatch, dictionaryBits)] = uint16(at)
		places[hash(word, wordBytes, dictionaryBits)] = uint16(at)
	}
	return places
}()

func hash(word uint64, bytes, bits int) uint64 {
	const oddMultiplier = 0x9E3779B185EBCA87
	return word << (64 - 8*bytes) * oddMultiplier >> (64 - bits)
}

// appendS2 appends the block of a content of up to maxS2Bytes.
func appendS2(dst, content []byte) []byte {
	dst = binary.AppendUvarint(dst, uint64(len(content)))
	var places [1 << contentBits]uint16
	written := 0
	for at := 1; at+wordBytes <= len(content); at++ {
		word := binary.LittleEndian.Uint64(content[at:])
		slot := &places[hash(word, minMatch, contentBits)]
		earlier, short := int(*slot), int(dictionaryPlaces[hash(word, minMatch, dictionaryBits)])
		*slot = uint16(at)
		if !begins(content[earlier:], word) && !begins(dictionaryBytes[short:], word) {
			continue
		}
		long := int(dictionaryPlaces[hash(word, wordBytes, dictionaryBits)])
		best := match{}.
			or(content, written, at, content, earlier, at-earlier).
			or(content, written, at, dictionaryBytes, short, at+len(dictionary)-short).
			or(content, written, at, dictionaryBytes, long, at+len(dictionary)-long)
		dst = appendCopy(appendLiteral(dst, content[written:best.start]), best.offset, best.length)
		written = best.start + best.length
		at = written - 1
	}
	return appendLiteral(dst, content[written:])
}

// begins reports whether data starts with a word's first minMatch bytes.
func begins(data []byte, word uint64) bool {
	return (binary.LittleEndian.Uint64(data)^word)<<(64-8*minMatch) == 0
}

// match is a stretch of the content that also stands offset bytes earlier, with the dictionary taken to precede the content.
type match struct{ start, length, offset int }

// or returns the longer of m and the match of content[at:] with source[from:], which may reach back to written.
func (m match) or(content []byte, written, at int, source []byte, from, offset int) match {
	length := commonPrefix(content[at:], source[from:])
	if length < minMatch {
		return m
	}
	for at > written && from > 0 && content[at-1] == source[from-1] {
		at, from, length = at-1, from-1, length+1
	}
	if length <= m.length {
		return m
	}
	return match{at, length, offset}
}

func commonPrefix(a, b []byte) (n int) {
	limit := min(len(a), len(b))
	for ; n+wordBytes <= limit; n += wordBytes {
		if difference := binary.LittleEndian.Uint64(a[n:]) ^ binary.LittleEndian.Uint64(b[n:]); difference != 0 {
			return n + bits.TrailingZeros64(difference)/8
		}
	}
	for n < limit && a[n] == b[n] {
		n++
	}
	return n
}

func appendLiteral(dst, literal []byte) []byte {
	// In place of a length, these say how many bytes of length follow.
	const oneByte, twoBytes = 60, 61
	switch n := len(literal) - 1; {
	case n < 0:
	case n < oneByte:
		dst = append(dst, byte(n<<2|tagLiteral))
	case n < 1<<8:
		dst = append(dst, oneByte<<2|tagLiteral, byte(n))
	default:
		dst = binary.LittleEndian.AppendUint16(append(dst, twoBytes<<2|tagLiteral), uint16(n))
	}
	return append(dst, literal...)
}

func appendCopy(dst []byte, offset, length int) []byte {
	if length <= maxNearCopy && offset <= maxNearOffset {
		return append(dst, byte(offset>>8<<5|(length-4)<<2|tagNearCopy), byte(offset))
	}
	for ; length > 0; length -= maxCopy {
		dst = binary.LittleEndian.AppendUint16(append(dst, byte((min(length, maxCopy)-1)<<2|tagCopy)), uint16(offset))
	}
	return dst
}
