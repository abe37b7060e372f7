package recall

import "strings"

const (
	// Each sign that a passage tells something adds this much to its prior.
	perSign      = 0.15
	mostNewTerms = 3
	// A message of halfWorthTokens needs twice the relevance of a very short one. Past
	// longTokens, a piece of it is no worse for there being more.
	halfWorthTokens = 100
	longTokens      = 600
)

// priorOf is higher for a passage that tells something: it brings up new words, speaks of
// its speaker, or says when. It is lower for a long message, which matches much by chance
// and takes the room of several short ones.
func priorOf(text string, newTerms, messageTokens int) float32 {
	var ofSelf, ofTime float32
	for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return r < 'A' || r > 'z' }) {
		switch word {
		case "I", "my", "My", "we", "We", "our", "Our":
			ofSelf = perSign
		case "yesterday", "Yesterday", "today", "tomorrow", "ago", "last", "Last", "next", "recently", "week", "weekend", "month", "year", "years":
			ofTime = perSign
		}
	}
	novelty := perSign * float32(min(newTerms, mostNewTerms))
	return (1 + ofSelf + ofTime) * (1 + novelty) / (1 + float32(min(messageTokens, longTokens))/halfWorthTokens)
}
