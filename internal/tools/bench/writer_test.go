package bench

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The real text is this project's own. Disk figures would flatter a log that compresses, if this failed.
func TestWrittenTextCompressesNoBetterThanRealText(t *testing.T) {
	packer, err := zstd.NewWriter(nil)
	require.NoError(t, err)
	packed := func(text []byte, piece int) (size int) {
		for chunk := range slices.Chunk(text, piece) {
			size += len(packer.EncodeAll(chunk, nil))
		}
		return size
	}
	for pattern, write := range map[string]func(int) string{"docs/*/*.md": newWriter(1).prose, "handlers/*.go": newWriter(1).code} {
		files, err := filepath.Glob("../../../" + pattern)
		require.NoError(t, err)
		var sample []byte
		for _, file := range files {
			text, err := os.ReadFile(file)
			require.NoError(t, err)
			sample = append(sample, text...)
		}
		require.Greater(t, len(sample), 50_000, pattern)
		written := []byte(write(len(sample)))
		for _, piece := range []int{400, 20_000, len(sample)} {
			share := float64(packed(written, piece)) / float64(packed(sample, piece))
			assert.Greater(t, share, 0.95, "%s in pieces of %d", pattern, piece)
			t.Log(pattern, piece, share)
		}
	}
}
