package handlers

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/projections"
)

// ClaimTurn implements [engine.Claimer]. The session's progress says which commits the engine has answered.
// Deliveries of one that it has not, such as to two workers, share a runtime.
func (rt *runtime) ClaimTurn(ctx context.Context, req engine.ClaimRequest) (result engine.CommitTurnResult, err error) {
	defer rt.serving(&err)()
	err = rt.Look(ctx, func(state *projections.Session) error {
		if !rt.guard.Holds(state, rt.p.Now()) {
			return engine.ErrLeaseEnded
		}
		for i, commit := range slices.Backward(state.Commits) {
			if turn.AdvancementKey(state.ID, commit) != req.AdvancementKey {
				continue
			}
			result.Status = engine.Committed
			number := state.Turns - len(state.Commits) + i
			if _, claimed := rt.claimedTurns.LoadOrStore(number, true); claimed || number < rt.progress(state, rt.engine).Through {
				result.Status = engine.Duplicate
			}
			return nil
		}
		return cmp.Or(state.Whole(), fmt.Errorf("no turn of this session has the advancement key %.80q", req.AdvancementKey))
	})
	return result, err
}
