package search

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWords(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"Ada's café, didn’t close.":  "ada café didn close",
		"parseHTTPReply(max_tokens)": "parsehttpreply parse http reply max_tokens max tokens",
		"ORD-7731: $12,500 or 1,2":   "ord-7731 ord 7731 12500 or 1 2",
		"看电影ＡＢ ラーメン":                 "看 电 看电 影 电影 ab ラー ーメ メン",
		"this.getUser base64Encode":  "this.getuser getuser this get user base64encode base64 encode",
		"INV20931,200 v2 e298f25a1c": "inv20931 inv 20931 200 v2 e298f25a1c e298f25",
		"a -- b...c URLs":            "a b c urls",
		strings.Repeat("x", 81):      "",
	} {
		assert.Equal(t, want, strings.Join(slices.Collect(Words(text)), " "), text)
	}
}

func TestSearchPrefersRareWordsAndForgetsWhatIsTruncated(t *testing.T) {
	t.Parallel()
	var x Index
	for _, text := range []string{"the dog ran", "a dog and a heron", "dogs", "herons were running"} {
		x.Add(text)
	}
	found := func(query string) (documents []int) {
		for _, hit := range x.Search(query, 3) {
			documents = append(documents, hit.Document)
		}
		return documents
	}
	assert.Equal(t, []int{1, 3, 2}, found("the heron dog"))
	assert.Equal(t, []int{3, 0}, found("run"))
	assert.Empty(t, found("the and were"))
	x.Truncate(1)
	assert.Empty(t, found("heron"))
	assert.Equal(t, 1, x.Add("heron dog"))
}

func FuzzSplitAndWords(f *testing.F) {
	f.Add("One. Two\n\n三。four_five 1,000's", 9)
	f.Fuzz(func(t *testing.T, text string, maxBytes int) {
		pieces := slices.Collect(Split(text, maxBytes))
		require.Equal(t, text, strings.Join(pieces, ""))
		for _, piece := range pieces {
			require.LessOrEqual(t, len(piece), max(maxBytes, 8))
			require.True(t, utf8.ValidString(piece) || !utf8.ValidString(text))
		}
		require.NotContains(t, slices.Collect(Words(text)), "")
	})
}

func TestAFullDictionaryShedsOldIDsAndKeepsProse(t *testing.T) {
	t.Parallel()
	var x Index
	x.Add("The heron stood in the pond.")
	for document := range 100 {
		var ids strings.Builder
		for i := range 50 {
			fmt.Fprintf(&ids, "%d ", document*50+i)
		}
		x.Add(ids.String())
	}
	before := x.termBytes()
	x.shed(x.Len())
	assert.InDelta(t, before*3/4, x.termBytes(), float64(before)/50)
	assert.Len(t, x.Search("heron", 1), 1)
	assert.Len(t, x.Search("4999", 1), 1)
	assert.Empty(t, x.Search("7", 1))
}

func TestAnIndexForOneQueryAnswersItAsAWholeOneDoes(t *testing.T) {
	t.Parallel()
	const query = "the running herons"
	whole, narrow := Index{}, For(query)
	for _, text := range []string{"the dog ran", "a dog and a heron", "dogs", "herons were running far"} {
		whole.Add(text)
		narrow.Add(text)
	}
	assert.Equal(t, whole.Search(query, 9), narrow.Search(query, 9))
	assert.Empty(t, narrow.Search("dog", 9))
}
