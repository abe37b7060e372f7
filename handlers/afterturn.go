package handlers

import (
	"context"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/enginebus"
)

// afterTurn tells the engine that a turn of that many entries is over.
func (d *delivery) afterTurn(ctx context.Context, entries int) error {
	messages := d.context()
	params := engine.AfterTurnParams{
		Call: d.about(), PrePromptMessageCount: max(0, len(messages.Entries)-entries), TokenBudget: d.historyBudget(),
	}
	return d.offer(ctx, enginebus.AfterTurn, params, messages, &engine.AfterTurnResult{})
}
