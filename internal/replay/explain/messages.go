package explain

import (
	"slices"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/projections"
)

// attachMessages gives each stretch that was sent its message.
func (c call) attachMessages(s *projections.Session, result *Explanation) error {
	for i := range result.Sent {
		result.Sent[i].Message = &c.messages[i].Message
	}
	if c.plan.Purpose == events.PurposeHost {
		if addition := s.Literal(c.plan.Addition); addition != nil {
			result.Addition, _ = addition.Value.Text()
		}
		return nil
	}
	if !slices.ContainsFunc(c.messages, func(e *engine.Entry) bool { return slices.ContainsFunc(e.Content, isReasoning) }) {
		return nil
	}
	body, err := c.request(s)
	if err != nil {
		return err
	}
	// A renderer keeps a block of reasoning as one string, or joins those of a message. Either way, its lines are whole.
	lines := map[string]bool{}
	for line := range strings.Lines(contentOf(body)[0]) {
		lines[strings.TrimSpace(line)] = true
	}
	for i, e := range c.messages {
		for j, block := range e.Content {
			if isReasoning(block) && !hasLineOf(lines, block.Thinking) {
				result.Sent[i].Withheld = append(result.Sent[i].Withheld, j)
			}
		}
	}
	return nil
}

func isReasoning(b engine.Block) bool { return b.Type == engine.BlockThinking && b.Thinking != "" }

// hasLineOf goes by the longest line, which is the least likely to be elsewhere too.
func hasLineOf(lines map[string]bool, text string) bool {
	longest := slices.MaxFunc(slices.Collect(strings.Lines(text)), func(a, b string) int { return len(a) - len(b) })
	return lines[strings.TrimSpace(longest)]
}
