package testnode

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"math/rand/v2"

	"github.com/turnpipe/turnpipe/internal/compress"
)

// Noise returns that many bytes of words, for a test that needs to take up disk: they compress only to
// about three quarters. A longer text of one seed begins with the shorter.
func Noise(seed, size int) string {
	random := rand.New(rand.NewPCG(uint64(seed), 0))
	var text []byte
	for len(text) < size {
		text = append(base64.RawURLEncoding.AppendEncode(text, binary.BigEndian.AppendUint64(nil, random.Uint64())), ' ')
	}
	return string(text[:size])
}

// PackWith returns an offset within a file's last pack that holds the text, or -1.
func PackWith(file []byte, text string) int {
	const pastItsLengths = 12
	last := -1
	for at, content := range compress.Scavenge(file) {
		if bytes.Contains(content, []byte(text)) {
			last = at + pastItsLengths
		}
	}
	return last
}
