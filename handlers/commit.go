package handlers

import (
	"context"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/bus/protocol"
	"github.com/turnpipe/turnpipe/internal/sessions"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/projections"
)

// CommitTurn accepts a finished turn from a host that calls the model itself.
//
// The key is looked up in projections that have reached the session's head, and
// the frame is appended on that head. So a commit that wins its append is the
// first under its key, and one that loses looks again.
func (p *Pipeline) CommitTurn(ctx context.Context, t turn.HostTurn) (status engine.CommitStatus, err error) {
	v, err := p.enter(ctx, t.Name)
	if err != nil {
		return "", err
	}
	defer v.leave()
	e := p.owedEngine(ctx, t.Name)
	err = v.Write(ctx, sessions.Settled, func(state *projections.Session) ([]events.Event, error) {
		receipt, err := v.Receipt(ctx, t.Key)
		if err != nil {
			return nil, err
		}
		batch, err := t.Commit(state, p.Env, receipt, e.Owed)
		if status = engine.Duplicate; len(batch) > 0 {
			status = engine.Committed
			if !e.stateless() { // its calls need a claim, which costs nothing here
				batch = append(batch, p.Event(&events.Claimed{Holder: p.Holder}))
			}
		}
		return batch, err
	})
	if err == nil {
		v.awaitMaintenance(ctx, e)
	}
	return status, err
}

type committedTurn = engine.CommitTurnParams

func describeCommit(sessionID string, c projections.Commit) committedTurn {
	return committedTurn{
		AdvancementKey: turn.AdvancementKey(sessionID, c),
		Admission:      c.Nodes[0].Anchor(), Terminal: c.Nodes[len(c.Nodes)-1].Anchor(),
		Messages: projections.Entries(c.Nodes), IsHeartbeat: c.Heartbeat,
	}
}

// commitTurn tells the engine of an accepted turn. "Duplicate" is as good an
// answer as "committed": any call can arrive twice.
func (d *delivery) commitTurn(ctx context.Context, params committedTurn) error {
	params.Call = d.about(protocol.CommitTurn)
	return d.offer(ctx, protocol.CommitTurn, params, nil, &engine.CommitTurnResult{})
}
