package node

import (
	"context"
	"time"

	"github.com/turnpipe/turnpipe/internal/work"
	"github.com/turnpipe/turnpipe/projections"
)

// oldTombstoneGrace is how long after a start the tombstones of format 1 still refuse late retries.
// They know a retry by a hash of its messages, and so cannot be kept for good. The wait also
// lets a cluster finish its upgrade, since an older node cannot read the new ones.
const oldTombstoneGrace = time.Hour

func (n *Node) renewOldTombstonesLater(ctx context.Context) {
	for work.Sleep(ctx, oldTombstoneGrace) == nil {
		err := n.RenewOldTombstones(ctx)
		if err == nil || ctx.Err() != nil {
			return
		}
		n.logger.Warn("could not renew the tombstones of format 1 yet", "error", err)
	}
}

// RenewOldTombstones replaces those of format 1 now. Nodes that do so at once only race for each.
func (n *Node) RenewOldTombstones(ctx context.Context) error {
	for _, sh := range n.shards {
		err := sh.Views.EachHead(func(head projections.Head) error {
			if head.Exists() || !head.OldTombstone {
				return ctx.Err()
			}
			return n.pipeline.RenewOldTombstone(ctx, head.Subject)
		})
		if err != nil {
			return err
		}
	}
	return nil
}
