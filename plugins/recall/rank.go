package recall

import (
	"cmp"
	"slices"

	"github.com/turnpipe/turnpipe/plugins/internal/search"
)

// A passage's relevance is out of about 1 for its own words and its neighbours'. These
// are what else adds to that, or multiplies it.
const (
	stretchShare = 0.3
	dateShare    = 0.2
	// anyShare lets the prior decide among passages that are all far from the question.
	anyShare = 0.1
	// otherSpeaker is for what was said by someone else than the question names.
	otherSpeaker = 0.45
	// siblingShare is what a piece gets of the best piece of its message.
	siblingShare = 0.3
)

// neighbourShares is what a message gets of the score of those 1, 2 and 3 away. An
// answer seldom repeats the words of its question.
var neighbourShares = [...]float32{0.5, 0.4, 0.2}

// candidate is a passage that bears on a question. Its worth weighs that against its cost.
type candidate struct {
	passage          int
	relevance, worth float32
}

// scores are how well each part of an archive matches a question's words.
type scores struct{ passages, entries, stretches []float32 }

func (a *archive) score(q question) scores {
	const stretchSaturation = 1.2
	s := scores{make([]float32, len(a.passages)), make([]float32, len(a.entries)), make([]float32, a.passages[len(a.passages)-1].stretch+1)}
	var mentions []search.Posting // by stretch
	for _, m := range q.matches {
		mentions = mentions[:0]
		for _, posting := range m.Postings {
			p := &a.passages[posting.Document]
			s.passages[posting.Document] += m.Rarity * a.words.Strength(posting)
			s.entries[p.entry] = max(s.entries[p.entry], s.passages[posting.Document])
			if len(mentions) == 0 || mentions[len(mentions)-1].Document != p.stretch {
				mentions = append(mentions, search.Posting{Document: p.stretch})
			}
			mentions[len(mentions)-1].Count++
		}
		rarity := search.Rarity(len(mentions), len(s.stretches))
		for _, in := range mentions {
			s.stretches[in.Document] += rarity * float32(in.Count) / (float32(in.Count) + stretchSaturation)
		}
	}
	for i := range a.passages {
		entry := int(a.passages[i].entry)
		s.passages[i] += siblingShare*(s.entries[entry]-s.passages[i]) + s.around(entry)
	}
	scaleToOne(s.passages)
	scaleToOne(s.stretches)
	return s
}

// around takes the best neighbour on each side, or a run of weak matches would outscore a strong one.
func (s scores) around(entry int) float32 {
	var before, after float32
	for i, share := range neighbourShares {
		if j := entry - i - 1; j >= 0 && share*s.entries[j] > before {
			before = share * s.entries[j]
		}
		if j := entry + i + 1; j < len(s.entries) && share*s.entries[j] > after {
			after = share * s.entries[j]
		}
	}
	return before + after
}

func scaleToOne(scores []float32) {
	if top := slices.Max(scores); top > 0 {
		for i := range scores {
			scores[i] /= top
		}
	}
}

// rank returns about the most passages, of the first n, that are most worth recalling, best
// first. The best match of all is given apart, since it is worth any cost.
func (a *archive) rank(prompt string, n, most int) (ranked []candidate, best candidate) {
	q := a.read(prompt)
	if n == 0 || len(q.matches) == 0 && len(q.periods) == 0 && q.named == nil {
		return nil, best
	}
	s, dates := a.score(q), dates{periods: q.periods}
	var least float32
	for i, p := range slices.Backward(a.passages[:n]) {
		near := dates.closeness(p.minute)
		relevance := s.passages[i] + stretchShare*s.stretches[p.stretch] + dateShare*near
		switch {
		case q.named != nil && !q.named[p.speaker]:
			relevance = (relevance + anyShare) * otherSpeaker
		case q.named != nil || relevance > 0:
			relevance += anyShare
		}
		c := candidate{i, relevance * (1 + near), relevance * (1 + near) * p.prior}
		if c.relevance > best.relevance {
			best = c
		}
		if c.worth <= least {
			continue
		}
		if ranked = append(ranked, c); len(ranked) == 2*most {
			ranked = byWorth(ranked)[:most]
			least = ranked[most-1].worth
		}
	}
	return byWorth(ranked), best
}

// byWorth prefers the later of two that are as good.
func byWorth(list []candidate) []candidate {
	slices.SortFunc(list, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(b.worth, a.worth), cmp.Compare(b.passage, a.passage))
	})
	return list
}

// dates remembers the last day that it was asked about, which is usually the next one too.
type dates struct {
	periods []period
	day     int32
	near    float32
}

func (d *dates) closeness(minute int32) float32 {
	if minute == 0 || len(d.periods) == 0 {
		return 0
	}
	if day := dayOf(minute); day != d.day {
		d.day, d.near = day, 0
		for _, p := range d.periods {
			d.near = max(d.near, p.closeness(timeOf(minute)))
		}
	}
	return d.near
}
