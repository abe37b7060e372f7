package whatif

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/bus/protocol"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/projections"
)

// catchUp makes the calls that the engine is owed, in the contract's order.
func (h *host) catchUp(ctx context.Context) error {
	owed := h.s.Commits[h.delivered:]
	h.delivered = len(h.s.Commits)
	if err := h.bootstrap(ctx, owed); err != nil || len(owed) == 0 {
		return err
	}
	rt := h.lend()
	for _, c := range owed {
		if err := rt.deliver(ctx, c); err != nil {
			return err
		}
	}
	return rt.afterTurn(ctx, owed[len(owed)-1])
}

// bootstrap lets the engine read what it will not be sent, such as a fork's inheritance.
func (h *host) bootstrap(ctx context.Context, owed []projections.Commit) error {
	if h.met || !h.engine.Has(protocol.Bootstrap) {
		return nil
	}
	h.met = true
	rt := h.lend()
	if len(owed) > 0 {
		rt.fence = owed[0].Nodes[0].Position
	}
	if err := rt.call(ctx, protocol.Bootstrap, engine.BootstrapParams{Call: rt.about(protocol.Bootstrap)}, &engine.BootstrapResult{}); err != nil {
		return err
	}
	return rt.maintain(ctx)
}

func (rt *runtime) deliver(ctx context.Context, c projections.Commit) (err error) {
	entries := projections.Entries(c.Nodes)
	if rt.engine.Has(protocol.IngestBatch) {
		params := engine.IngestBatchParams{Call: rt.about(protocol.IngestBatch), Messages: entries, IsHeartbeat: c.Heartbeat}
		err = rt.call(ctx, protocol.IngestBatch, params, &engine.IngestBatchResult{})
	} else {
		for i := 0; err == nil && i < len(entries); i++ {
			params := engine.IngestParams{Call: rt.about(protocol.Ingest), Message: entries[i], IsHeartbeat: c.Heartbeat}
			err = rt.call(ctx, protocol.Ingest, params, &engine.IngestResult{})
		}
	}
	if err != nil {
		return err
	}
	return rt.call(ctx, protocol.CommitTurn, engine.CommitTurnParams{
		Call: rt.about(protocol.CommitTurn), AdvancementKey: turn.AdvancementKey(rt.s.ID, c),
		Admission: anchor(c.Nodes[0]), Terminal: anchor(c.Nodes[len(c.Nodes)-1]), Messages: entries, IsHeartbeat: c.Heartbeat,
	}, &engine.CommitTurnResult{})
}

func anchor(n *projections.Node) engine.Anchor {
	a := engine.Anchor{EntryID: n.ID, Position: n.Position}
	if n.Parent != nil {
		a.ParentID = n.Parent.ID
	}
	return a
}

func (rt *runtime) afterTurn(ctx context.Context, c projections.Commit) error {
	params := engine.AfterTurnParams{
		Call: rt.about(protocol.AfterTurn), PrePromptMessageCount: len(rt.s.Context), TokenBudget: rt.historyBudget(), IsHeartbeat: c.Heartbeat,
	}
	// The context lacks an idle heartbeat's entries, and those that a summary covers.
	isLast := func(e engine.Entry) bool { return e.ID == c.Nodes[len(c.Nodes)-1].ID }
	if start := len(rt.s.Context) - len(c.Nodes); start < 0 || slices.ContainsFunc(rt.s.Context[start:], isLast) {
		params.PrePromptMessageCount = max(0, start)
	}
	var result engine.AfterTurnResult
	if err := rt.call(ctx, protocol.AfterTurn, params, &result); err != nil {
		return err
	}
	if err := rt.maintain(ctx); err != nil || !result.QueueCompaction {
		return err
	}
	return rt.compactAside(ctx, engine.CompactParams{CompactionTarget: engine.TargetBudget})
}

// maintain waits even for background maintenance, so that no result depends on timing.
func (rt *runtime) maintain(ctx context.Context) error {
	if rt.engine.Info().TurnMaintenanceMode == engine.Background {
		lease, release := context.WithCancel(ctx)
		defer release()
		rt = rt.lendUnder(lease)
		rt.background = true
	}
	return rt.call(ctx, protocol.Maintain, engine.MaintainParams{Call: rt.about(protocol.Maintain)}, &engine.MaintainResult{})
}

func (h *host) assemble(ctx context.Context, params engine.AssembleParams) (result engine.AssembleResult, err error) {
	rt := h.lend()
	if params.Call, rt.readOnly = rt.about(protocol.Assemble), true; !rt.accepts(engine.ParamPrompt) {
		params.Prompt = ""
	}
	err = rt.call(ctx, protocol.Assemble, params, &result)
	return result, err
}

// compactAside is a compaction that no step waits for.
func (h *host) compactAside(ctx context.Context, params engine.CompactParams) error {
	if err := h.catchUp(ctx); err != nil {
		return err
	}
	lease, release := context.WithCancel(ctx)
	defer release()
	params.TokenBudget, params.CurrentTokenCount = h.historyBudget(), engine.TotalTokens(h.s.Context)
	_, err := h.lendUnder(lease).compact(ctx, params, false)
	return err
}

func (rt *runtime) compact(ctx context.Context, params engine.CompactParams, byHost bool) (result engine.CompactResult, err error) {
	if params.Call = rt.about(protocol.Compact); byHost {
		result, err = rt.summarise(ctx, params)
	} else {
		err = rt.call(ctx, protocol.Compact, params, &result)
	}
	if err != nil {
		return result, err
	}
	info := rt.engine.Info()
	batch, err := turn.RecordCompaction(rt.s, rt.env, info.ID, result)
	if errors.Is(err, turn.ErrStale) {
		result = engine.CompactResult{Reason: err.Error()}
		batch, err = turn.RecordCompaction(rt.s, rt.env, info.ID, result)
	}
	if err != nil {
		return result, fmt.Errorf("the engine %s failed in compact: %w", info.ID, err)
	}
	deferred := result.OK && rt.lease != nil && info.TurnMaintenanceMode == engine.Background
	if err := rt.write(batch...); err != nil || !result.Compacted && !deferred {
		return result, err
	}
	return result, rt.maintain(ctx)
}
