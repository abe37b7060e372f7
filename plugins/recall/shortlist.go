package recall

import (
	"iter"
	"math"
	"slices"
)

// shortlist keeps at least the most passages that are worth most, of those worth anything.
type shortlist struct {
	most  int
	least float32
	// keys hold a worth's bits above a passage's number. They sort as those do, and several
	// times faster than through a comparison function.
	keys []uint64
}

func (s *shortlist) offer(passage int, worth float32) {
	if worth > s.least {
		s.add(uint64(math.Float32bits(worth))<<32 | uint64(passage))
	}
}

func (s *shortlist) add(key uint64) {
	if s.keys = append(s.keys, key); len(s.keys) == 2*s.most {
		slices.Sort(s.keys)
		s.keys = slices.Delete(s.keys, 0, s.most)
		s.least = math.Float32frombits(uint32(s.keys[0] >> 32))
	}
}

// all yields the passages best first, and prefers the later of two that are as good.
func (s *shortlist) all() iter.Seq[int] {
	slices.Sort(s.keys)
	return func(yield func(int) bool) {
		for _, key := range slices.Backward(s.keys) {
			if !yield(int(uint32(key))) {
				return
			}
		}
	}
}
