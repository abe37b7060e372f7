package conformance

import (
	"context"
	"fmt"
	"slices"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/transcript"
)

const (
	// smallBudget holds a short summary, and less than one turn.
	smallBudget = 500

	cutAdvice   = "Cut only before a user or assistant message (in Go, with transcript.Recent or transcript.CanCut)"
	countAdvice = `Add up the entries' "tokens", and count messages of your own as the host does (in Go, with tokens.Entry)`
)

func checkBudgets(ctx context.Context, t *trial) error {
	s, err := t.played(ctx, longHistory)
	if err != nil {
		return err
	}
	for _, budget := range []int{turnBudget, 3000, 1200, smallBudget} {
		if err := s.fits(ctx, budget); err != nil {
			return err
		}
	}
	return nil
}

// fits compacts when a result is over budget, if a host would.
func (s *session) fits(ctx context.Context, budget int) error {
	before, err := s.size(ctx, budget)
	switch {
	case err != nil || before <= budget:
		return err
	case s.client.Info().OwnsCompaction:
		return fmt.Errorf("assemble is over budget: it returned %d tokens for a tokenBudget of %d. "+
			"An engine that owns compaction has to fit by itself, since the host does not compact for it. %s", before, budget, countAdvice)
	}
	if _, err := s.compact(ctx, budget, true); err != nil {
		return err
	}
	after, err := s.size(ctx, budget)
	if err == nil && after > budget {
		return fmt.Errorf("assemble is over budget: it returned %d tokens for a tokenBudget of %d, and still %d after compact. "+
			"Return less, or have compact reach the budget. %s", before, budget, after, countAdvice)
	}
	return err
}

// size is by the host's count, whatever the engine estimates.
func (s *session) size(ctx context.Context, budget int) (int, error) {
	shown, err := s.show(ctx, budget)
	return engine.TotalTokens(shown), while(fmt.Sprintf("at a tokenBudget of %d", budget), err)
}

func checkToolPairs(ctx context.Context, t *trial) error {
	s, err := t.played(ctx, 4)
	if err != nil {
		return err
	}
	// These budgets tempt an engine to cut before each entry in turn.
	budgets := []int{ampleBudget}
	total := 0
	for _, e := range slices.Backward(s.log.entries()) {
		budgets = append(budgets, total+e.Tokens/2, total+e.Tokens)
		total += e.Tokens
	}
	for _, budget := range budgets {
		if err := s.keepsPairs(ctx, budget); err != nil {
			return err
		}
	}
	if _, err := s.compact(ctx, total/2, true); err != nil {
		return err
	}
	return while("after compact", s.keepsPairs(ctx, total/2))
}

func (s *session) keepsPairs(ctx context.Context, budget int) error {
	shown, err := s.show(ctx, budget)
	if err != nil {
		return while(fmt.Sprintf("at a tokenBudget of %d", budget), err)
	}
	if err := transcript.Validate(shown); err != nil {
		return fmt.Errorf("assemble split a tool pair at a tokenBudget of %d: %w. %s", budget, err, cutAdvice)
	}
	return nil
}

// checkCompaction measures with an ample budget, or a window would hide whether anything shrank.
func checkCompaction(ctx context.Context, t *trial) error {
	const advice = "A turn that overflows would end in an error. " +
		"Shrink the context, return a summary, or delegate to the host's summariser (in Go, with Runtime.DelegateCompaction)"
	s, err := t.played(ctx, longHistory)
	if err != nil {
		return err
	}
	before, err := s.size(ctx, ampleBudget)
	if err != nil {
		return err
	}
	if before <= smallBudget {
		return skip("it shows only %d tokens of a long history, which leaves nothing to compact", before)
	}
	budget, contextBefore := before/2, s.contextTokens()
	result, err := s.compact(ctx, budget, true)
	switch {
	case err != nil:
		return err
	case !result.OK || !result.Compacted:
		return fmt.Errorf("compact did nothing: with %d tokens to fit into %d, it answered ok: %t, compacted: %t, reason: %.200q. %s",
			before, budget, result.OK, result.Compacted, result.Reason, advice)
	}
	after, err := s.size(ctx, ampleBudget)
	// An engine that shows a fixed number of entries may show as much as before of a smaller context.
	stillWindowed := s.contextTokens() < contextBefore && after <= s.contextTokens()
	if err == nil && after >= before && !stillWindowed {
		return fmt.Errorf("compact did nothing, though it answered compacted: true: with a tokenBudget of %d, "+
			"assemble returned %d tokens before it and %d after. %s", budget, before, after, advice)
	}
	return err
}
