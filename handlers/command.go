package handlers

import (
	"context"
	"fmt"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/sessions"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/projections"
)

// runCommand answers /compact, /new or /reset.
func (v *visit) runCommand(ctx context.Context, req turn.Request, command *turn.Command, a *Answer) error {
	owed := v.p.owedEngine(ctx, v.name)
	a.Served = owed.served()
	var stored uint64
	var batch []events.Event
	exists := false
	// unlessStored makes a decision only for a command that has not been answered.
	unlessStored := func(decide func(*projections.Session) []events.Event) error {
		return v.Write(ctx, sessions.Settled, func(state *projections.Session) ([]events.Event, error) {
			receipt, err := v.Receipt(ctx, req.Key)
			if err != nil {
				return nil, err
			}
			if stored, err = command.Stored(state, receipt); err != nil || stored != 0 {
				return nil, err
			}
			exists, batch = state.Exists(), decide(state)
			return batch, nil
		})
	}

	outcome := "Started a new conversation. The log keeps the earlier one."
	if !command.Reset {
		err := unlessStored(func(state *projections.Session) []events.Event { return turn.Abandon(state, v.p.Env, owed.Owed) })
		if outcome = "There is nothing to compact yet."; err == nil && stored == 0 && exists {
			outcome, err = v.compactCommand(ctx, Compaction{Focus: command.Focus, Model: req.Chat.Model}, a)
		}
		if err != nil {
			return err
		}
	}
	err := unlessStored(func(state *projections.Session) []events.Event {
		return command.Answer(state, v.p.Env, outcome, owed.Owed)
	})
	switch {
	case err != nil:
		return err
	case stored != 0:
		return v.replay(ctx, stored, req, a)
	}
	a.take(req.Chat, batch)
	return nil
}

func (v *visit) compactCommand(ctx context.Context, c Compaction, a *Answer) (outcome string, err error) {
	defer spend(&a.Timing.Compact)()
	result, served, err := v.compactNow(ctx, c, false)
	a.Served = served
	switch a.Compacted = result.Compacted; {
	case !result.OK:
		return fmt.Sprintf("The compaction failed, and the history is intact: %s.", result.Reason), err
	case !result.Compacted:
		return fmt.Sprintf("Nothing was compacted: %s.", result.Reason), err
	case result.Result == nil:
		return "Compacted the history.", err
	}
	return fmt.Sprintf("Compacted the history from %d to %d tokens.", result.Result.TokensBefore, result.Result.TokensAfter), err
}
