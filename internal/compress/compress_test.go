package compress

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// prose differs with the size, and is of so few letters that none of it stays as it is in a pack.
func prose(size int) []byte {
	random, text := rand.New(rand.NewPCG(uint64(size), 0)), make([]byte, size)
	for i := range text {
		text[i] = "ab "[random.IntN(3)]
	}
	return text
}

var sizes = []int{0, 1, 15, 16, 17, 1000, maxS2Bytes, maxS2Bytes + 1, 200_000, 3 * windowBytes}

func TestTheDictionaryIsTheOneThatLogsWereWrittenWith(t *testing.T) {
	assert.Equal(t, "d26888844dcfbc7cebb82bda8dc84647b6226ee8ac841743c4fbd3d4032998cc", fmt.Sprintf("%x", sha256.Sum256([]byte(dictionary))))
}

func TestARowOfPacksUnpacksToItsContents(t *testing.T) {
	var packs, all []byte
	for _, size := range sizes {
		noise := make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
		for _, content := range [][]byte{prose(size), noise, []byte(dictionary[:min(size, len(dictionary))])} {
			packs, all = Pack(packs, content), append(all, content...)
			assert.Equal(t, len(content), Size(Pack(nil, content)))
			assert.Less(t, len(Pack(nil, content)), len(content)+len(content)/1000+32)
		}
	}
	unpacked, err := Unpack(nil, packs)
	require.NoError(t, err)
	assert.True(t, bytes.Equal(all, unpacked))
}

func TestAContentTooLargeForOnePackBecomesARow(t *testing.T) {
	content := slices.Concat(make([]byte, maxPackBytes), prose(2*maxS2Bytes))
	packs := Pack(nil, content)
	assert.Equal(t, len(content), Size(packs))
	unpacked, err := Unpack(nil, packs)
	require.NoError(t, err)
	assert.True(t, bytes.Equal(content, unpacked))
}

func TestAnyMixOfPhrasesRepeatsAndNoiseUnpacks(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		var content []byte
		for size := random.IntN(maxS2Bytes + 100); len(content) < size; {
			source := [][]byte{dictionaryBytes, content, prose(random.IntN(9)), fmt.Append(nil, random.Uint64())}[random.IntN(4)]
			part := source[random.IntN(len(source)+1):]
			content = append(content, part[:min(len(part), random.IntN(1<<random.IntN(10)))]...)
		}
		unpacked, err := Unpack(nil, Pack(nil, content))
		require.NoError(t, err)
		require.Equal(t, string(content), string(unpacked))
	}
}

func TestAPackThatIsCutShortIsAnError(t *testing.T) {
	for _, size := range []int{1000, maxS2Bytes + 1} {
		pack := Pack(nil, prose(size))
		for end := 1; end < len(pack); end++ {
			_, err := Unpack(nil, pack[:end])
			require.Error(t, err, "%d of %d bytes", end, len(pack))
		}
	}
}

func TestTextIsFoundInAPackAmongOtherBytes(t *testing.T) {
	around := []byte(strings.Repeat("\x01\x02\x09\x00\xff", 50))
	for _, size := range []int{1000, 1_000_000} {
		content := prose(size)
		text, pack := string(content[200:260]), Pack(nil, content)
		require.NotContains(t, string(pack), text)
		assert.True(t, Holds(slices.Concat(around, pack, around), text))
		assert.True(t, Holds(slices.Concat(around, pack[:len(pack)/2]), text), "cut short")
		assert.False(t, Holds(slices.Concat(around, pack, around), text+"c"))
	}
}

func FuzzUnpack(f *testing.F) {
	f.Add(Pack(nil, prose(100)))
	f.Add(Pack(nil, prose(maxS2Bytes+1)))
	f.Fuzz(func(t *testing.T, data []byte) {
		_, _ = Unpack(nil, data) // it must not panic
		unpacked, err := Unpack(nil, Pack(nil, data))
		require.NoError(t, err)
		require.True(t, bytes.Equal(data, unpacked))
	})
}
