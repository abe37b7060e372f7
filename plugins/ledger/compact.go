package main

import (
	"cmp"
	"context"
	"errors"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/tokens"
)

// defaultBudget is for a call that names none.
const defaultBudget = 16_000

// Maintain writes notes once the entries fill three quarters of the budget, and then
// leaves half. Rolling seldom keeps the prompt's start stable for the provider's cache.
//
// It runs beside the session's turns, so it leaves the cursor to them and works on
// what the commits have stored.
func (l *ledger) Maintain(ctx context.Context, p engine.MaintainParams) (engine.MaintainResult, error) {
	budget := defaultBudget
	if p.RuntimeContext != nil && p.RuntimeContext.TokenBudget > 0 {
		budget = p.RuntimeContext.TokenBudget
	}
	_, loose, err := l.size(ctx, p.SessionID)
	if err != nil || loose <= budget*3/4 {
		return engine.MaintainResult{}, err
	}
	spans, err := l.roll(ctx, p.Call, budget/2, "")
	if passing(err) {
		return engine.MaintainResult{Changed: spans > 0, Reason: err.Error()}, nil
	}
	return engine.MaintainResult{Changed: spans > 0}, err
}

// Compact does at once what Maintain does in its own time. Its result has no summary,
// so the host's own context stays as it is.
func (l *ledger) Compact(ctx context.Context, p engine.CompactParams) (engine.CompactResult, error) {
	if _, err := l.catchUp(ctx, p.Call); err != nil {
		return engine.CompactResult{}, err
	}
	notes, loose, err := l.size(ctx, p.SessionID)
	if err != nil {
		return engine.CompactResult{}, err
	}
	before, budget := notes+loose, p.TokenBudget
	if budget <= 0 {
		budget = defaultBudget
	}
	if !p.Force && before <= budget {
		return engine.CompactResult{OK: true, Reason: "the history fits"}, nil
	}
	spans, err := l.roll(ctx, p.Call, min(budget, loose)/2, p.CustomInstructions)
	switch {
	case passing(err):
		return engine.CompactResult{Compacted: spans > 0, Reason: err.Error()}, nil
	case err != nil:
		return engine.CompactResult{}, err
	case spans == 0:
		return engine.CompactResult{OK: true, Reason: "there is nothing to add to the notes"}, nil
	}
	notes, loose, err = l.size(ctx, p.SessionID)
	return engine.CompactResult{OK: true, Compacted: true, Result: &engine.Compaction{TokensBefore: before, TokensAfter: notes + loose}}, err
}

// passing reports whether err is no fault of the engine's, so that the next run may
// get further. Returning it would have the engine quarantined.
func passing(err error) bool {
	return errors.Is(err, engine.ErrModelFailed) || errors.Is(err, engine.ErrLeaseEnded)
}

// size counts the tokens of the notes, and of the entries after them.
func (l *ledger) size(ctx context.Context, sessionID string) (notes, loose int, err error) {
	err = l.db.View(ifStored(sessionID, func(b book) error {
		text, covered := b.latestNotes()
		notes = tokens.Text(text)
		for position := covered; position < b.length(); position++ {
			e, err := b.entry(position)
			if err = cmp.Or(err, ctx.Err()); err != nil {
				return err
			}
			loose += e.Tokens
		}
		return nil
	}))
	return notes, loose, err
}
