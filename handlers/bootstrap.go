package handlers

import (
	"context"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/enginebus"
	"github.com/turnpipe/turnpipe/projections"
)

// maxBacklog is the most commits that an engine which can bootstrap is sent one
// by one.
const maxBacklog = 256

// bootstrap lets the engine read the transcript for itself, and returns how many
// commits that spares. Those after the first told are still sent if they are few
// and extend what it can read, which then ends before them: nothing comes twice.
func (d *delivery) bootstrap(ctx context.Context, commits []projections.Commit, told int) (through int, err error) {
	through = len(commits)
	d.read(func(state *projections.Session) {
		if owed := commits[told:]; len(owed) > 0 && len(owed) <= maxBacklog {
			if first := owed[0].Nodes[0]; first.Parent == nil || state.OnPath(first.Parent) {
				through, d.fence = told, first.Position
			}
		}
	})
	err = d.offer(ctx, enginebus.Bootstrap, engine.BootstrapParams{Call: d.about()}, nil, &engine.BootstrapResult{})
	if err == nil {
		err = d.maintain(ctx)
	}
	if d.fence = -1; err == nil {
		d.advance(through, true)
	}
	return through, err
}
