package events_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/events"
)

func TestAHasherAgreesWithHashHoweverItsTextChanges(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 0))
	var hasher events.Hasher
	var text []byte
	for range 500 {
		at := random.IntN(len(text) + 1)
		switch {
		case at == len(text) || random.IntN(2) == 0:
			text = append(text, make([]byte, random.IntN(5)<<12+random.IntN(2))...)
		case random.IntN(4) == 0:
			text = text[:at]
		default:
			text[at]++
		}
		require.Equal(t, events.Hash(text), hasher.HashAfter(text, at*random.IntN(2)))
	}
}
