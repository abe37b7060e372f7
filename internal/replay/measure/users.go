package measure

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/turnpipe/turnpipe/engine"
)

// maxUserRunes leaves out what the user has pasted and not written.
const maxUserRunes = 2000

// userMessages follows which of the user's earlier messages each text of the prompt holds, so
// that a step reads only the texts that are new in it.
type userMessages struct {
	// read is how many entries of the history have been looked at.
	read int
	// times says how often the user has said each thing, and total adds that up.
	times map[string]int
	total int
	// byWord lists each message under its longest word.
	byWord map[string][]string
	// heldBy lists the messages in each text of the prompt.
	heldBy [][]string
}

// coverage is one step's part in the mean. The prompt's first texts repeat the one before.
func (u *userMessages) coverage(everything []engine.Entry, prompt []string, repeated int) Share {
	u.heldBy = u.heldBy[:min(repeated, len(u.heldBy))]
	// What follows the last reply is the step's own request, and not earlier.
	for i := u.read; i < len(everything); i++ {
		if everything[i].Role != engine.RoleAssistant {
			continue
		}
		for _, e := range everything[u.read:i] {
			u.add(e.Message, prompt)
		}
		u.read = i
	}
	for _, text := range prompt[len(u.heldBy):] {
		u.heldBy = append(u.heldBy, u.within(text))
	}
	if u.total == 0 {
		return Share{}
	}
	held := slices.Concat(u.heldBy...)
	slices.Sort(held)
	there := 0
	for _, said := range slices.Compact(held) {
		there += u.times[said]
	}
	return Share{Part: float64(there) / float64(u.total), Whole: 1}
}

func (u *userMessages) add(m engine.Message, prompt []string) {
	said := strings.TrimSpace(m.Text())
	if m.Role != engine.RoleUser || said == "" || utf8.RuneCountInString(said) > maxUserRunes {
		return
	}
	if u.times == nil {
		u.times, u.byWord = map[string]int{}, map[string][]string{}
	}
	u.total++
	u.times[said]++
	if u.times[said] > 1 {
		return
	}
	longest := ""
	for word := range words(said) {
		if len(word) > len(longest) {
			longest = word
		}
	}
	u.byWord[longest] = append(u.byWord[longest], said)
	for i := range u.heldBy {
		if holds(prompt[i], said) {
			u.heldBy[i] = append(u.heldBy[i], said)
		}
	}
}

// within returns the messages that text holds.
func (u *userMessages) within(text string) []string {
	candidates, seen := slices.Clone(u.byWord[""]), map[string]bool{}
	for word := range words(text) {
		if listed := u.byWord[word]; len(listed) > 0 && !seen[word] {
			seen[word] = true
			candidates = append(candidates, listed...)
		}
	}
	return slices.DeleteFunc(candidates, func(said string) bool { return !holds(text, said) })
}
