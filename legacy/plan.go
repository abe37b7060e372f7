package legacy

import (
	"slices"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/transcript"
)

const (
	maxSummaryTokens = 4000
	minSummaryTokens = 100
)

// Job is one compaction.
type Job struct {
	// Earlier is the summary in force, if any.
	Earlier string
	// Entries is the transcript after what Earlier covers.
	Entries []engine.Entry
	// Budget is what the new summary and the kept entries have to fit into.
	Budget int
	// KeepRecent is the most tokens of the latest entries to keep word for word.
	KeepRecent int
	// Force compacts even a history that could be kept whole.
	Force bool
	// Guidance is the operator's addition to the instructions, and Focus the user's.
	Guidance, Focus string
}

// summaryTokens is the length to ask for. With what is kept, it leaves about a
// third of the budget for the conversation to grow into.
func (j Job) summaryTokens() int { return max(minSummaryTokens, min(maxSummaryTokens, j.Budget/4)) }

// cut returns how many entries to summarise.
func (j Job) cut() int {
	cut := transcript.Recent(j.Entries, min(j.KeepRecent, j.Budget*2/5))
	if cut > 0 || !j.Force {
		return cut
	}
	// Keep the last turn, unless it is most of what there is.
	if last := lastRequest(j.Entries); last > 0 && 2*engine.TotalTokens(j.Entries[last:]) <= engine.TotalTokens(j.Entries) {
		return last
	}
	return len(j.Entries)
}

// promptTokens counts the entries that have a place in a prompt.
func promptTokens(entries []engine.Entry) (count int) {
	for _, e := range entries {
		if transcript.Sendable(e.Message) {
			count += e.Tokens
		}
	}
	return count
}

// lastRequest returns the index of the last user message, or -1.
func lastRequest(entries []engine.Entry) int {
	for i, e := range slices.Backward(entries) {
		if e.Role == engine.RoleUser && transcript.Sendable(e.Message) {
			return i
		}
	}
	return -1
}
