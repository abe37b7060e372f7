package handlers

import (
	"context"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/projections"
)

// hostAuthor is named as the author of a summary that a host wrote.
const hostAuthor = "host"

// Mirror adds what a session lacks of a host's transcript, in one write, and returns how
// many entries that was.
func (p *Pipeline) Mirror(ctx context.Context, m turn.Mirror) (added int, _ error) {
	e := p.owedEngine(ctx, m.Name)
	err := p.change(ctx, m.Name, func(state *projections.Session) (batch []events.Event, err error) {
		batch, added, err = m.Apply(state, p.Env, e.Owed)
		if added > 0 && !e.stateless() { // as in CommitTurn
			batch = append(batch, p.Event(&events.Claimed{Holder: p.Holder}))
		}
		return batch, err
	})
	return added, err
}

// RecordSummary puts a host's own summary in force, unless the session's covers as much.
func (p *Pipeline) RecordSummary(ctx context.Context, name turn.Name, written engine.Compaction) (result engine.CompactResult, _ error) {
	err := p.edit(ctx, name, func(state *projections.Session) (batch []events.Event, err error) {
		current := written
		current.FirstKeptEntryID = turn.CurrentID(state, written.FirstKeptEntryID)
		if batch, result, err = turn.RecordWritten(state, p.Env, hostAuthor, current); err != nil {
			return nil, turn.Refuse(turn.CodeInvalid, "written", "%v", err)
		}
		return batch, nil
	})
	return result, err
}
