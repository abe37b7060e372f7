package handlers

import (
	"context"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/projections"
)

// Import adds what a session lacks of another tool's transcript. It is one write, so
// all of it is there or none.
func (p *Pipeline) Import(ctx context.Context, name turn.Name, t turn.Transcript) (merged turn.Merged, _ error) {
	v, err := p.enter(ctx, name)
	if err != nil {
		return merged, err
	}
	defer v.leave()
	owed := p.owedEngine(ctx, name.Tenant).Owed
	err = v.settle(ctx, func(state *projections.Session) (batch []events.Event, err error) {
		batch, merged, err = t.Merge(state, p.env, name, owed)
		return batch, err
	})
	return merged, err
}
