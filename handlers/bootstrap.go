package handlers

import (
	"context"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/bus/protocol"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/projections"
)

// An engine reads the transcript for itself instead of being sent more than
// maxBacklog commits, or one that keeps failing.
const maxBacklog = 256

// bootstrap lets the engine read the transcript for itself if it has to, and returns
// how many commits it then needs nothing of. At a first meeting the owed commits are
// still sent, and what the engine can read ends before them: nothing comes twice.
func (d *delivery) bootstrap(ctx context.Context, owed []projections.Commit, progress projections.Progress) (through int, err error) {
	commits, can := progress.Through+len(owed), d.engine.Has(protocol.Bootstrap)
	stuck := progress.Failures >= turn.MaxFailures || can && len(owed) > maxBacklog
	if progress.Met && !stuck {
		return progress.Through, nil
	}
	if stuck && !can { // all that can be done for it is to pass over the commit that fails
		through = min(progress.Through+1, commits)
		d.advance(through, false)
		return through, nil
	}
	through = commits
	d.Read(func(state *projections.Session) {
		if len(owed) > 0 && !stuck {
			if first := owed[0].Nodes[0]; !can || first.Parent == nil || state.OnPath(state.Node(first.Parent.ID)) {
				through, d.fence = progress.Through, first.Position
			}
		}
	})
	params := engine.BootstrapParams{Call: d.about(protocol.Bootstrap)}
	if err := d.offer(ctx, protocol.Bootstrap, params, nil, &engine.BootstrapResult{}); err != nil {
		return 0, err
	}
	d.advance(through, true)
	if can {
		_, err = d.maintain(ctx)
	}
	d.setFence(unfenced)
	return through, err
}
