package recall

import (
	"math"

	"github.com/turnpipe/turnpipe/engine"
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

// candidate is a passage that bears on a question.
type candidate struct {
	passage   int
	relevance float32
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
	for i, score := range s.passages {
		if best := &s.entries[a.passages[i].entry]; score > *best {
			*best = score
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
	// The bits of scores order as they do, and their maximum takes no branch that could be guessed wrong.
	var before, after uint32
	for i, share := range &neighbourShares {
		if j := entry - i - 1; j >= 0 {
			before = max(before, math.Float32bits(share*s.entries[j]))
		}
		if j := entry + i + 1; j < len(s.entries) {
			after = max(after, math.Float32bits(share*s.entries[j]))
		}
	}
	return math.Float32frombits(before) + math.Float32frombits(after)
}

func scaleToOne(scores []float32) {
	var top float32
	for _, score := range scores {
		if score > top { // slices.Max is slower, since it looks out for NaN
			top = score
		}
	}
	for i := 0; i < len(scores) && top > 0; i++ {
		scores[i] /= top
	}
}

// ranking is what bears on a question.
type ranking struct {
	// best is the best match of all, which is worth any cost. Its relevance is 0 if there is none.
	best candidate
	// answers holds the best passage of the assistant's few most relevant messages, if the
	// question is about one. Their worth is their relevance, however long they are.
	answers shortlist
	// rest weighs each passage's relevance against its cost.
	rest shortlist
}

// rank finds the most passages, of the entries before end, that are most worth recalling.
func (a *archive) rank(q question, end, most int) ranking {
	const mostAnswers = 3
	r := ranking{answers: shortlist{most: mostAnswers}, rest: shortlist{most: most}}
	last := a.passagesBefore(end) - 1
	if last < 0 || len(q.matches) == 0 && len(q.periods) == 0 && q.named == nil {
		return r
	}
	s, dates := a.score(q), dates{periods: q.periods}
	var answer candidate // of the message that is being passed
	for i := last; i >= 0; i-- {
		p := &a.passages[i]
		near := dates.closeness(p.minute)
		relevance := s.passages[i] + stretchShare*s.stretches[p.stretch] + dateShare*near
		switch {
		case q.named != nil && !q.named[p.speaker]:
			relevance = (relevance + anyShare) * otherSpeaker
		case q.named != nil || relevance > 0:
			relevance += anyShare
		}
		c := candidate{i, relevance * (1 + near)}
		if c.relevance > r.best.relevance {
			r.best = c
		}
		if r.rest.offer(i, c.relevance*p.prior); !q.ofAnswer || a.speakers[p.speaker].role != engine.RoleAssistant {
			continue
		}
		if c.relevance > answer.relevance {
			answer = c
		}
		if p.start == 0 {
			r.answers.offer(answer.passage, answer.relevance)
			answer = candidate{}
		}
	}
	return r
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
