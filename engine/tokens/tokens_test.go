package tokens

import (
	"encoding/base64"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
)

func randomBase64(size int) string {
	raw := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(raw)
	return base64.StdEncoding.EncodeToString(raw)
}

func TestTextAgreesWithTheTokenizerAcrossPieces(t *testing.T) {
	assert.Zero(t, Text(""))
	assert.Equal(t, 4, Text("Hello, world!"))
	for name, sample := range map[string]string{
		"prose":  "The quick brown fox jumps over the lazy dog. ",
		"Han":    "这部电影的导演是谁，你知道吗？",
		"kana":   "きょうはカタカナをべんきょうします。",
		"Hangul": "오늘은 날씨가 정말 좋습니다. ",
		"emoji":  "👩‍👩‍👧🎉🇳🇿",
		"JSON":   `{"id":"HAT123","seats":[12,7],"ok":true},`,
		"base64": randomBase64(300),
	} {
		text := strings.Repeat(sample, pieceBytes/len(sample)+20)
		want, err := encoding().Count(text)
		require.NoError(t, err)
		assert.InDelta(t, want, Text(text), 3, name)
	}
}

func TestALongRunOfOneCharacterFinishes(t *testing.T) {
	for _, character := range []string{"a", " ", "\n", "=", "好", "\x80"} {
		start := time.Now()
		assert.Positive(t, Text(strings.Repeat(character, 128<<10/len(character))))
		assert.Less(t, time.Since(start), 10*time.Second, "%q: the time must not be quadratic", character)
	}
}

func TestMessageCountsWhatIsSent(t *testing.T) {
	words := strings.Repeat(" word", 500)
	object := engine.JSON("").With("a", engine.JSONString(words))
	opaque, data := engine.JSON("").With("openai", object), randomBase64(300<<10)
	holding := func(b engine.Block) engine.Message { return engine.Message{Content: []engine.Block{b}} }
	for name, tc := range map[string]struct {
		message engine.Message
		least   int
	}{
		"text":                  {engine.NewMessage(engine.RoleUser, words), 500},
		"summary":               {engine.NewMessage(engine.RoleCompactionSummary, words), 540},
		"thinking":              {holding(engine.Block{Type: engine.BlockThinking, Thinking: words}), 500},
		"arguments, once":       {holding(engine.Block{Type: engine.BlockToolCall, Arguments: object, Extra: opaque}), 500},
		"provider's fields":     {engine.Message{Extra: opaque}, 500},
		"not the host's fields": {engine.Message{Extra: object}, 0},
		"inline image":          {holding(engine.Block{Type: engine.BlockImage, Data: data}), 1600},
		"linked image":          {holding(engine.Block{Type: engine.BlockImage, URL: "cat.png"}), 1600},
	} {
		count := Entry(tc.message).Tokens
		assert.Greater(t, count, tc.least, name)
		assert.Less(t, count, tc.least+25, name)
	}
}

func TestTextPartsCountWithWhatJoinsThem(t *testing.T) {
	m := engine.Message{Role: engine.RoleUser, Content: slices.Repeat([]engine.Block{engine.Text("word")}, 500)}
	assert.Equal(t, perMessage+Text(m.Text()), Message(m))
}

func TestCountingByWordsIsExact(t *testing.T) {
	t.Parallel()
	parts := []string{" ", " ", " ", "  ", "\n", "\r\n", "\t", "\u00a0", "the", "The", "HTTP", "'s", "'LL", "1234", ".", "/", "?!", "é", "\u0301", "好", "😀", "\xff"}
	parts = append(parts, "'", "'r", "l", "E", "7", "٣", "(", "_", "\r", "\v", "\x00", "\x1c", "\x7f")
	random := rand.New(rand.NewPCG(1, 2))
	for range 30_000 {
		var text strings.Builder
		for range random.IntN(16) {
			text.WriteString(parts[random.IntN(len(parts))])
		}
		require.Equal(t, countExactly(text.String()), Text(text.String()), "%q", text.String())
	}
}

func FuzzCountingByWords(f *testing.F) {
	f.Add("It's a 12345 test,\n\n  of / words ")
	f.Fuzz(func(t *testing.T, text string) {
		if len(text) <= pieceBytes {
			require.Equal(t, countExactly(text), Text(text))
		}
	})
}

func BenchmarkText(b *testing.B) {
	text := strings.Repeat("The quick brown fox jumps over the lazy dog, again. ", 4)
	for b.Loop() {
		Text(text)
	}
}
