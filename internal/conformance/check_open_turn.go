package conformance

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/transcript"
)

// longTurn steps, of about 400 tokens each, outgrow turnBudget.
const longTurn = 20

func checkOpenTurn(ctx context.Context, t *trial) error {
	if !t.client.Info().ShapesOpenTurn {
		return skip("it leaves the open turn to the host")
	}
	s, err := t.played(ctx, 2)
	if err != nil {
		return err
	}
	if _, err := s.openLongTurn(ctx); err != nil {
		return err
	}
	// That turn fails, and the next is accepted.
	failed := s.topic
	s.open, s.topic = nil, newTopic()
	err = s.hides(ctx, failed, "assemble shows text from a turn that failed. Store nothing of the open turn: it counts only once it is committed")
	if err != nil {
		return err
	}
	turn, err := s.openLongTurn(ctx)
	if err != nil {
		return err
	}
	s.open = nil
	turn = append(turn, s.say(engine.RoleAssistant, "Answer", 8))
	if err := s.finish(ctx, turn, s.commit); err != nil {
		return err
	}
	return s.showsNothingTwice(ctx, "after a turn that it had shaped was committed")
}

// openLongTurn has the engine assemble for each step of a turn on a new topic, and returns the turn so far.
func (s *session) openLongTurn(ctx context.Context) ([]engine.Entry, error) {
	s.topic = newTopic()
	turn := s.nextTurn()[:1]
	for step := 1; step <= longTurn; step++ {
		s.open = turn
		if err := s.shapes(ctx); err != nil {
			return nil, while(fmt.Sprintf("with %d entries of the open turn", len(turn)), err)
		}
		s.turns++
		turn = slices.Concat(turn, s.nextStep())
	}
	return turn, nil
}

// shapes checks a step's result. The host puts in the user's request, so that may be missing.
func (s *session) shapes(ctx context.Context) error {
	result, err := s.assemble(ctx, turnBudget, s.open[0].Text())
	if errors.Is(err, engine.ErrFence) {
		return nil
	} else if err != nil {
		return err
	}
	shown := sendable(result.Messages)
	if err := transcript.Validate(shown); err != nil {
		return fmt.Errorf("assemble split a tool pair: %w. %s", err, cutAdvice)
	}
	if size := engine.TotalTokens(shown); size > turnBudget && s.client.Info().OwnsCompaction {
		return fmt.Errorf("assemble is over budget: it returned %d tokens for a tokenBudget of %d, which the open turn's entries come out of too. %s",
			size, turnBudget, countAdvice)
	}
	if last := s.open[len(s.open)-1]; len(s.open) > 1 && !strings.Contains(readByModel(result), opening(last)) {
		return fmt.Errorf("assemble does not show the newest of them, %q. The host appends only the step after that: "+
			"return the open turn's entries from messages, since the cursor ends before them", opening(last))
	}
	return s.checkNothingTwice(shown, "in one result")
}
