package graph_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/internal/graph"
)

type label struct {
	text  string
	print [4]byte
}

type vertex struct {
	label
	next *vertex
}

type drawing struct {
	Vertices    []*vertex
	byName      map[string]*vertex
	labels      []*label
	none, empty []int
	same        [2][]int
	zero        *int
	when        time.Time
	numbers     struct {
		signed   int64
		unsigned uint32
		real     float64
		yes      bool
	}
}

func newDrawing() *drawing {
	a := &vertex{label: label{strings.Repeat("long ", 1000), [4]byte{1, 2, 3, 255}}}
	b := &vertex{label: label{text: a.text}, next: a}
	a.next = b
	shared := []int{-1, 300}
	d := &drawing{
		Vertices: []*vertex{a, nil, b}, byName: map[string]*vertex{"a": a, "": nil}, labels: []*label{&b.label, {text: "\xff"}},
		none: nil, empty: []int{}, same: [2][]int{shared, shared}, zero: new(0), when: time.Date(2026, 1, 2, 3, 4, 5, 6, time.UTC),
	}
	d.numbers.signed, d.numbers.unsigned, d.numbers.real, d.numbers.yes = -1<<63, 1<<32-1, 0.1, true
	return d
}

func TestAValueComesBackWithAllThatItShares(t *testing.T) {
	data, err := graph.Append(nil, newDrawing())
	require.NoError(t, err)
	assert.Less(t, len(data), 5200, "a text is there once")
	got, err := graph.Decode[drawing](data)
	require.NoError(t, err)
	clear(data)
	assert.Equal(t, newDrawing(), got)
	a, b := got.Vertices[0], got.Vertices[2]
	assert.Same(t, a, b.next)
	assert.Same(t, b, a.next)
	assert.Same(t, a, got.byName["a"])
	assert.Same(t, &b.label, got.labels[0])
	assert.Same(t, &got.same[0][0], &got.same[1][0])
}

func TestBytesThatAreCutShortOrTooLongAreRefused(t *testing.T) {
	data, err := graph.Append(nil, newDrawing())
	require.NoError(t, err)
	for length := range data {
		_, err := graph.Decode[drawing](data[:length])
		require.Error(t, err, length)
	}
	_, err = graph.Decode[drawing](append(data, 0))
	assert.Error(t, err)
}

func TestWhatCannotComeBackIsRefused(t *testing.T) {
	_, err := graph.Append(nil, &struct{ do func() }{})
	assert.ErrorContains(t, err, "cannot encode a func()")
}

func TestAShapeChangesWithAnyTypeInIt(t *testing.T) {
	type inner struct{ _ int }
	before := graph.Shape[map[string][]*inner]()
	{
		type inner struct{ _ uint }
		assert.NotEqual(t, before, graph.Shape[map[string][]*inner]())
	}
}
