package turn

import (
	"slices"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/projections"
)

const (
	// minMissingTokens is the least shortfall that a server's own way of counting cannot explain.
	minMissingTokens = 512
	// minWindowTokens is below any real window. A smaller report is a placeholder.
	minWindowTokens = 64
)

// truncated reports whether the usage of a reply to the latest prompt shows that the server
// read only part of it. A better tokenizer counts less too, but never under half, and its
// count grows with the prompt.
func truncated(s *projections.Session, reply wire.Reply) bool {
	reported := reply.Usage.Input
	latest, before := lastTwoPrompts(s)
	if latest == nil || reply.Usage.Summed || reported < minWindowTokens || latest.Plan.Tokens.Total()-reported < minMissingTokens {
		return false
	}
	estimated := latest.Plan.Tokens.Total()
	read := reported + reply.Usage.Cached()
	if read >= estimated*3/4 { // as usual, which should cost no pass over the prompt
		return false
	}
	sure := estimated - doubtfulTokens(s.LastPrompt)
	if sure-read < minMissingTokens {
		return false
	}
	if before == nil {
		return read < sure/2
	}
	added := estimated - before.Plan.Tokens.Total()
	// Some servers count only what their cache lacked, and do not say so.
	if onlyNew := reported > added/2 && reported < added+added/4+2*minWindowTokens; onlyNew && !before.Truncated {
		return false
	}
	stalled := added >= minMissingTokens/2 && reported-before.Usage.Input < added/8
	return read < sure/2 || read < sure*3/4 && (stalled || before.Truncated && added >= 0)
}

// lastTwoPrompts returns the latest turn prompt, and the last one before it that the same model measured.
func lastTwoPrompts(s *projections.Session) (latest, before *projections.Prompt) {
	for i := range slices.Backward(s.Prompts) {
		switch p := &s.Prompts[i]; {
		case p.Plan.Purpose != "":
		case latest == nil:
			latest = p
		case p.Plan.Model != latest.Plan.Model:
			return latest, nil
		case p.Replied && !p.Usage.Summed:
			return latest, p
		}
	}
	return latest, nil
}

// doubtfulTokens counts the messages that may cost a model next to nothing: old thinking
// is often dropped, and attachments are priced in many ways.
func doubtfulTokens(messages []*engine.Entry) (count int) {
	// An Extra this long has more than a note of its message's form: reasoning, speech or the like.
	const minDataBytes = 256
	isDoubtful := func(b engine.Block) bool {
		return b.Type != engine.BlockText && b.Type != engine.BlockToolCall || strings.Contains(string(b.Extra), "signature")
	}
	for _, e := range messages {
		if len(e.Extra) >= minDataBytes || slices.ContainsFunc(e.Content, isDoubtful) {
			count += e.Tokens
		}
	}
	return count
}
