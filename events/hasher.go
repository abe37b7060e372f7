package events

import (
	"crypto/sha256"
	"encoding/base64"
	"hash"
	"hash/maphash"
)

// stretchBytes is the unit in which a [Hasher] compares one text with the last.
const stretchBytes = 8 << 10

var stretchSeed = maphash.MakeSeed()

// Hasher works out the [Hash] of texts that mostly begin as the one before did, such as a session's
// prompts. Its zero value is ready.
type Hasher struct{ stretches []stretch }

// stretch stands for a piece of the last text, which is not kept. Its checksum takes a tenth of the time of
// SHA-256, and nobody can aim at a collision, since its seed never leaves the process.
type stretch struct {
	checksum uint64
	// through is SHA-256 as it was at the piece's end.
	through hash.Cloner
}

// Hash returns that of text. It hashes only from the first stretch that is new.
func (h *Hasher) Hash(text []byte) string { return h.HashAfter(text, 0) }

// HashAfter is like [Hasher.Hash], for a caller that knows how many of the first bytes are those of the last text.
func (h *Hasher) HashAfter(text []byte, unchanged int) string {
	known, skipped := h.stretches, unchanged/stretchBytes
	h.stretches = h.stretches[:skipped]
	digest := sha256.New().(hash.Cloner)
	if skipped > 0 {
		text, digest = text[skipped*stretchBytes:], known[skipped-1].through
	}
	for ; len(text) >= stretchBytes; text = text[stretchBytes:] {
		next := stretch{checksum: maphash.Bytes(stretchSeed, text[:stretchBytes])}
		if at := len(h.stretches); at < len(known) && known[at].checksum == next.checksum {
			next = known[at]
		} else {
			next.through, known = continued(digest, text[:stretchBytes]), nil
		}
		h.stretches, digest = append(h.stretches, next), next.through
	}
	return base64.RawURLEncoding.EncodeToString(continued(digest, text).Sum(nil)[:16])
}

func continued(digest hash.Cloner, text []byte) hash.Cloner {
	digest, _ = digest.Clone() // SHA-256 always can be
	digest.Write(text)
	return digest
}
