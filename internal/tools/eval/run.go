package eval

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/tokens"
)

// cacheTurns is how many of a conversation's last turns are assembled as they are played,
// to see how much of each context repeats the one before.
const cacheTurns = 20

// Session is a new session on a gateway.
type Session interface {
	Commit(ctx context.Context, key string, turn []engine.Message) error
	// Assemble returns the context as messages, an addition to the system prompt first.
	Assemble(ctx context.Context, prompt string, budget int) ([]engine.Message, error)
}

// Run gathers the measurements of one engine at some budgets.
type Run struct {
	tallies []tally
	// unscored counts the questions that have no evidence.
	unscored int
}

// NewRun returns a run that has seen no conversation.
func NewRun(budgets ...int) *Run {
	r := &Run{}
	// From the smallest up, since an engine may take the same prompt with a smaller budget for
	// the next step of a tool loop.
	for _, budget := range slices.Compact(slices.Sorted(slices.Values(budgets))) {
		r.tallies = append(r.tallies, tally{budget: budget})
	}
	return r
}

// Play commits a conversation turn by turn, and then asks each of its questions.
func (r *Run) Play(ctx context.Context, s Session, c Conversation) error {
	turns, previous := splitTurns(c.Messages), make([][]engine.Message, len(r.tallies))
	for n, turn := range turns {
		for i := 0; i < len(r.tallies) && n >= len(turns)-cacheTurns; i++ {
			shown, err := s.Assemble(ctx, turn[0].Text(), r.tallies[i].budget)
			if err != nil {
				return err
			}
			r.tallies[i].addStep(previous[i], shown)
			previous[i] = append(shown, turn[0])
		}
		if err := s.Commit(ctx, fmt.Sprint("turn-", n), turn); err != nil {
			return err
		}
	}
	for _, q := range c.Questions {
		if len(q.Evidence) == 0 {
			r.unscored++
			continue
		}
		for i := range r.tallies {
			start := time.Now()
			shown, err := s.Assemble(ctx, q.Text, r.tallies[i].budget)
			if err != nil {
				return err
			}
			took := time.Since(start)
			r.tallies[i].outcomes = append(r.tallies[i].outcomes, outcome{q.Category, countEvidence(c, q, shown), len(q.Evidence), size(shown), took})
		}
	}
	return nil
}

// splitTurns starts a turn at each user message that follows another role's.
func splitTurns(messages []engine.Message) (turns [][]engine.Message) {
	start := 0
	for i := 1; i <= len(messages); i++ {
		if i == len(messages) || messages[i].Role == engine.RoleUser && messages[i-1].Role != engine.RoleUser {
			turns, start = append(turns, messages[start:i]), i
		}
	}
	return turns
}

// countEvidence counts the evidence messages whose whole wording is there, word for word.
func countEvidence(c Conversation, q Question, shown []engine.Message) (found int) {
	var there []string
	for _, m := range shown {
		there = append(there, wording(m)...)
	}
	missing := func(part string) bool {
		return !slices.ContainsFunc(there, func(text string) bool { return strings.Contains(text, part) })
	}
	for _, place := range q.Evidence {
		if !slices.ContainsFunc(wording(c.Messages[place]), missing) {
			found++
		}
	}
	return found
}

// wording returns a message's text, if it has any, and the arguments of its tool calls.
func wording(m engine.Message) (parts []string) {
	if text := strings.TrimSpace(m.Text()); text != "" {
		parts = append(parts, text)
	}
	for _, call := range m.ToolCalls() {
		parts = append(parts, string(call.Arguments))
	}
	return parts
}

func size(messages []engine.Message) (total int) {
	for _, m := range messages {
		total += tokens.Message(m)
	}
	return total
}
