package handlers

import (
	"context"
	"slices"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/bus/protocol"
)

// afterTurn tells the engine that a turn is over, and offers it maintenance.
func (d *delivery) afterTurn(ctx context.Context, turn committedTurn) error {
	if !d.engine.Has(protocol.AfterTurn) {
		_, err := d.maintain(ctx)
		return err
	}
	messages := d.context()
	params := engine.AfterTurnParams{
		Call: d.about(protocol.AfterTurn), PrePromptMessageCount: len(messages.Entries),
		TokenBudget: d.historyBudget(), IsHeartbeat: turn.IsHeartbeat,
	}
	// The context lacks an idle heartbeat's entries, and those that a summary covers.
	if start := len(messages.Entries) - len(turn.Messages); start < 0 {
		params.PrePromptMessageCount = 0
	} else if slices.ContainsFunc(messages.Entries[start:], func(e engine.Entry) bool { return e.ID == turn.Terminal.EntryID }) {
		params.PrePromptMessageCount = start
	}
	var result engine.AfterTurnResult
	err := d.offer(ctx, protocol.AfterTurn, params, messages, &result)
	if err == nil {
		_, err = d.maintain(ctx)
	}
	if err == nil && result.QueueCompaction {
		d.report("queue a compaction", d.queueOwnCompaction(ctx))
	}
	return err
}
