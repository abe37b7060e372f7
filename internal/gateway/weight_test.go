package gateway

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAWeightCountsNothingInsideStringsWhereverTheTextIsSplit(t *testing.T) {
	for text, structure := range map[string]int{
		`{"a":[{"b":[{},{}]}]}`:              2*memoryPerMessage + 2*memoryPerObject + 3*memoryPerValue,
		`["{,\"{,\\","\\\"{",{}]`:            memoryPerMessage + 3*memoryPerValue,
		`{"a":[[[{"broken` + "\n" + `{"":1}`: 2*memoryPerMessage + memoryPerObject + 3*memoryPerValue,
	} {
		for size := 1; size <= len(text); size++ {
			var s scale
			for piece := range slices.Chunk([]byte(text), size) {
				s.add(piece)
			}
			assert.Equal(t, structure+len(text)*memoryPerByte, s.weight, "%s in pieces of %d", text, size)
		}
	}
}
