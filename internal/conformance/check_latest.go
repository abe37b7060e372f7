package conformance

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
)

// checkLatestTurn looks wherever an engine's own copy of a session may lag, or its cut may miss.
func checkLatestTurn(ctx context.Context, t *trial) error {
	s := t.session()
	next := func(when string) error {
		turn := s.nextTurn()
		if err := s.serve(ctx, turn, s.commit); err != nil {
			return while(when, err)
		}
		return s.remembers(ctx, turn, when)
	}
	for i := range longHistory {
		if err := next(fmt.Sprint("after turn ", i+1)); err != nil {
			return err
		}
	}
	if _, err := s.compact(ctx, turnBudget/2, true); err != nil {
		return err
	}
	if err := next("one turn after a compaction"); err != nil {
		return err
	}
	if t.client.Info().TurnMaintenanceMode == engine.Background {
		s.maintenanceHeld = true
		if err := next("before background maintenance has run"); err != nil {
			return err
		}
	}
	adopted := t.session()
	turn := adopted.nextTurn()
	adopted.log.accept(turn)
	return adopted.remembers(ctx, turn, "in a session that another engine began")
}

// remembers fails unless the next prompt has the turn's question and its answer. An engine may
// shorten them, or leave out the tool calls between.
func (s *session) remembers(ctx context.Context, turn []engine.Entry, when string) error {
	result, err := s.assemble(ctx, turnBudget, openQuestion)
	if errors.Is(err, engine.ErrFence) { // legacy then shows it
		return nil
	} else if err != nil {
		return while(when, err)
	}
	read := readByModel(result)
	for _, e := range []engine.Entry{turn[0], turn[len(turn)-1]} {
		if !strings.Contains(read, opening(e)) {
			return fmt.Errorf("assemble forgets the latest turn: %s it does not show the %s message %q, though the turn takes %d of a tokenBudget of %d. "+
				"The next message will refer to it: keep the newest entries, and read the cursor in assemble if you show a copy of your own",
				when, e.Role, opening(e), engine.TotalTokens(turn), turnBudget)
		}
	}
	return nil
}
