package handlers

import (
	"context"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/bus/protocol"
)

// ingest hands the engine a turn's entries: in one call if it takes that.
func (d *delivery) ingest(ctx context.Context, turn committedTurn) error {
	if d.engine.Has(protocol.IngestBatch) {
		params := engine.IngestBatchParams{Call: d.about(protocol.IngestBatch), Messages: turn.Messages, IsHeartbeat: turn.IsHeartbeat}
		return d.offer(ctx, protocol.IngestBatch, params, nil, &engine.IngestBatchResult{})
	}
	for _, entry := range turn.Messages {
		params := engine.IngestParams{Call: d.about(protocol.Ingest), Message: entry, IsHeartbeat: turn.IsHeartbeat}
		if err := d.offer(ctx, protocol.Ingest, params, nil, &engine.IngestResult{}); err != nil {
			return err
		}
	}
	return nil
}
