package recall

import (
	"slices"
	"unicode/utf8"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/transcript"
)

// Each fold changes the prompt near its start, so the provider has to cache all of it again. It therefore frees
// much room at once. Where the folds fall follows from the sizes of the entries alone: any worker finds the same.

// These are percentages of the room that is left beside what stays word for word. The rest is to grow into.
const (
	digestPercent = 46
	tailPercent   = 22
)

const (
	// maxDigest bounds a fold's work on a very large window, where the tail gets the difference.
	maxDigest = 48_000
	// A message of the user's that has more than typedRunes was pasted, and may be shortened.
	typedRunes = 2000
)

// wordsRoom is the most that the user's earlier messages take of a working size.
func wordsRoom(working int) int { return working * 2 / 5 }

// fold says how much of a history is folded. The zero value folds nothing.
type fold struct {
	// The entries before cut are folded, with the knowledge of those before seen.
	cut, seen int
	// digest is the room for what is written in their place, and words that for the user's messages among them.
	digest, words int
	// size allows for the digest and for all that stays word for word before the cut.
	size int
}

// schedule works out a history's folds.
type schedule struct {
	history
	// before[i] adds up the entries before index i.
	before []sums
	// pins is the room for pinned entries.
	pins int
}

type sums struct {
	all, pinned int
	// typed counts the user's messages that are not long, and the others count those of the open turn.
	typed, openTyped, openLong int
}

func newSchedule(h history, working int) schedule {
	s := schedule{history: h, before: make([]sums, 1, 1+len(h.entries)), pins: working / 3}
	var sum sums
	for i := range h.entries {
		e := &h.entries[i]
		sum.all += e.Tokens
		switch typed := isTyped(e); {
		case e.Role == engine.RoleUser && i >= h.open && typed:
			sum.typed, sum.openTyped = sum.typed+e.Tokens, sum.openTyped+e.Tokens
		case e.Role == engine.RoleUser && i >= h.open:
			sum.openLong += e.Tokens
		case e.Pinned && sum.pinned+e.Tokens <= s.pins:
			sum.pinned += e.Tokens
		case typed:
			sum.typed += e.Tokens
		}
		s.before = append(s.before, sum)
	}
	return s
}

// mustStay is true of a pinned entry that there is room for, and of the user's messages in the open turn.
func (s schedule) mustStay(i int) bool {
	return s.before[i+1].pinned > s.before[i].pinned || i >= s.open && s.entries[i].Role == engine.RoleUser
}

// isTyped is true of a message of the user's that is not long, and has no large attachment.
func isTyped(e *engine.Entry) bool {
	if e.Role != engine.RoleUser || e.Tokens <= typedRunes/4 {
		return e.Role == engine.RoleUser
	}
	if e.Size() > 5*typedRunes || slices.ContainsFunc(e.Content, func(b engine.Block) bool { return b.Type != engine.BlockText }) {
		return false
	}
	return utf8.RuneCountInString(e.Text()) <= typedRunes
}

// sizeWith is the most that the entries before end take under a fold.
func (s schedule) sizeWith(f fold, end int) int {
	return f.size + s.before[end].all - s.before[f.cut].all
}

// current returns the fold in force for a working size, unless that does not fit into the step's budget.
//
// The host appends a step that the engine has not seen, and that may be what passes the working size. So a fold is
// made as of the step before the one that needs it. It is then the same in this prompt and in the next.
func (s schedule) current(working, budget int) (f fold) {
	previous := 0
	for end := 1; end <= len(s.entries); end++ {
		if !s.endsStep(end) {
			continue
		}
		for _, seen := range [...]int{previous, end} {
			if s.sizeWith(f, end) > max(working, f.size+working/8) {
				f = s.next(f, seen, working)
			}
		}
		previous = end
	}
	// A step that takes most of the room gets a smaller fold, for this prompt only.
	for end := len(s.entries); s.sizeWith(f, end) > budget && working > 0; working = min(working*3/4, budget*3/2) {
		f = s.next(fold{}, end, working)
	}
	return f
}

// endsStep is true if a prompt could have had just the entries before end to shape.
func (s schedule) endsStep(end int) bool {
	return end == len(s.entries) || s.entries[end].Role == engine.RoleAssistant ||
		s.entries[end].Role == engine.RoleUser && s.entries[end-1].Role == engine.RoleAssistant
}

// next folds all but the tail of the first seen entries. It returns the last fold if that adds nothing to it.
func (s schedule) next(last fold, seen, working int) fold {
	free := func(cut int) (room, words int) {
		sum := s.before[cut]
		words = max(sum.openTyped, min(sum.typed, wordsRoom(working)))
		return max(working-words-sum.pinned-sum.openLong, working/4), words
	}
	room, _ := free(seen)
	digest := min(room*digestPercent/100, maxDigest)
	cut := last.cut + transcript.Recent(s.entries[last.cut:seen], room*(digestPercent+tailPercent)/100-digest)
	if cut == last.cut {
		return last
	}
	_, words := free(cut)
	return fold{cut: cut, seen: seen, digest: digest, words: words, size: digest + words + s.before[cut].pinned + s.before[cut].openLong}
}
