package transcript

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
)

func TestARoundPairsResultsAsASearchOfItsCallsWould(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		var waiting []engine.Block
		for i := range random.IntN(6) {
			waiting = append(waiting, engine.Block{Type: engine.BlockToolCall, ID: fmt.Sprint(random.IntN(4)), Name: fmt.Sprint(i)})
		}
		r := roundOf(slices.Clone(waiting))
		for range random.IntN(8) {
			id := fmt.Sprint(random.IntN(5))
			i := slices.IndexFunc(waiting, func(call engine.Block) bool { return call.ID == id })
			if i >= 0 {
				waiting = slices.Delete(waiting, i, i+1)
			}
			require.Equal(t, i >= 0, r.answer(id))
			require.Equal(t, len(waiting) > 0, r.open())
			require.True(t, slices.Equal(waiting, r.waiting()))
		}
	}
}

func TestAnExcerptThatBarelyCannotFitIsCountedFewTimes(t *testing.T) {
	t.Parallel()
	counts := 0
	count := func(m engine.Message) int {
		counts++
		return m.Size()
	}
	m := engine.NewMessage(engine.RoleUser, strings.Repeat("word ", 100_000))
	m.Name = strings.Repeat("n", 100_000)
	cut := Excerpt(engine.Entry{Message: m, Tokens: m.Size()}, len(m.Name), count)
	assert.Less(t, len(cut.Text()), 100)
	assert.Less(t, counts, 16)
}
