package eval

import (
	"slices"
	"time"

	"github.com/turnpipe/turnpipe/engine"
)

// Score is how an engine did at one budget. Shares are from 0 to 1.
type Score struct {
	Budget int `json:"budget"`
	// Questions counts those scored, and Unscored those that name no evidence.
	Questions int `json:"questions"`
	Unscored  int `json:"unscored"`
	// Recall is the mean, over the questions, of the share of each one's evidence that was
	// there. PooledRecall is the share of all evidence, so it weighs a question by how much it has.
	Recall       float64            `json:"recall"`
	PooledRecall float64            `json:"pooledRecall"`
	ByCategory   map[string]float64 `json:"byCategory,omitempty"`
	MeanTokens   int                `json:"meanTokens"`
	MaxTokens    int                `json:"maxTokens"`
	// CacheablePrefix is the share of tokens that repeat the start of the turn before's prompt.
	CacheablePrefix float64 `json:"cacheablePrefix"`
	// The times are of the whole request to assemble.
	MedianMillis float64 `json:"assembleMedianMs"`
	P99Millis    float64 `json:"assembleP99Ms"`
}

type outcome struct {
	category                string
	found, evidence, tokens int
	took                    time.Duration
}

type tally struct {
	budget   int
	outcomes []outcome
	// sent and repeated add up the tokens of turns that were assembled one after another.
	sent, repeated int
}

func (t *tally) addStep(previous, shown []engine.Message) {
	if previous == nil {
		return
	}
	same := 0
	for same < min(len(previous), len(shown)) && previous[same].Role == shown[same].Role && slices.Equal(wording(previous[same]), wording(shown[same])) {
		same++
	}
	t.sent, t.repeated = t.sent+size(shown), t.repeated+size(shown[:same])
}

// Scores returns a score for each budget, from the smallest up.
func (r *Run) Scores() (scores []Score) {
	for _, t := range r.tallies {
		s := t.score()
		s.Unscored = r.unscored
		scores = append(scores, s)
	}
	return scores
}

func (t tally) score() Score {
	s := Score{Budget: t.budget, Questions: len(t.outcomes), CacheablePrefix: share(t.repeated, t.sent), ByCategory: map[string]float64{}}
	if s.Questions == 0 {
		return s
	}
	var found, evidence, tokens int
	var times []time.Duration
	categories := map[string][]outcome{}
	for _, o := range t.outcomes {
		found, evidence, tokens = found+o.found, evidence+o.evidence, tokens+o.tokens
		s.MaxTokens, times, categories[o.category] = max(s.MaxTokens, o.tokens), append(times, o.took), append(categories[o.category], o)
	}
	for name, outcomes := range categories {
		if name != "" {
			s.ByCategory[name] = meanRecall(outcomes)
		}
	}
	slices.Sort(times)
	s.Recall, s.PooledRecall, s.MeanTokens = meanRecall(t.outcomes), share(found, evidence), tokens/s.Questions
	s.MedianMillis, s.P99Millis = times[len(times)/2].Seconds()*1000, times[len(times)*99/100].Seconds()*1000
	return s
}

func meanRecall(outcomes []outcome) (mean float64) {
	for _, o := range outcomes {
		mean += share(o.found, o.evidence)
	}
	return mean / float64(len(outcomes))
}

func share(part, whole int) float64 { return float64(part) / float64(max(1, whole)) }
