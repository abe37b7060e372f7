package node

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/turnpipe/turnpipe/internal/archive"
	"github.com/turnpipe/turnpipe/internal/work"
)

// eraseEvery gathers deletions into batches.
const eraseEvery = 3 * time.Second

// RunLog is the file in the data folder with the output of a gateway that `pipeline run` has started.
const RunLog = "run/gateway.log"

// erase clears the data folder of deleted sessions until the node stops. Each kind of file has
// its own loop, so that one which waits for a quorum or for space holds up no other.
func (n *Node) erase() {
	n.background(n.renewOldTombstonesLater)
	for _, sh := range n.shards {
		n.background(func(ctx context.Context) { _ = sh.Log.ListBodies(ctx) }) // a deletion tries again
		n.keepErasing("finish a deletion", func(ctx context.Context) error {
			return sh.FinishDeletions(ctx, n.emptyRunLog)
		})
		n.keepErasing("erase deleted sessions from the projections", func(ctx context.Context) error {
			return sh.EraseViews(ctx, n.folder.roomToShrink)
		})
	}
	if n.nats == nil {
		return
	}
	eraser := &archive.Eraser{Disk: diskOf(n.cfg.Data), Abandon: n.shards[0].Log.AbandonPieces}
	erasedTo := map[string]uint64{}
	n.keepErasing("erase deleted sessions from the log's files", func(ctx context.Context) error {
		return errors.Join(n.eraseRaftLogs(eraser, erasedTo), eraser.Pass(ctx))
	})
}

// emptyRunLog is for errors from models and engines, which can quote a session.
func (n *Node) emptyRunLog() error {
	if err := os.Truncate(filepath.Join(n.cfg.Data, RunLog), 0); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// eraseRaftLogs follows the server's snapshots, each of which drops a log's entries up to then.
// It takes one within three minutes of any write.
func (n *Node) eraseRaftLogs(eraser *archive.Eraser, erasedTo map[string]uint64) error {
	groups := func() map[string]server.RaftzGroup {
		return (*n.nats.current().Raftz(&server.RaftzOptions{AccountFilter: logAccount}))[logAccount]
	}
	for name, group := range groups() {
		if group.WAL.FirstSeq == erasedTo[name] {
			continue
		}
		dir := filepath.Join(n.cfg.Data, "jetstream", systemAccount, "_js_", name)
		first := group.WAL.FirstSeq
		err := eraser.EraseLog(dir, func() uint64 {
			first = min(first, groups()[name].WAL.FirstSeq)
			return first
		})
		if err != nil {
			return err
		}
		erasedTo[name] = first
	}
	return nil
}

// keepErasing logs a failure once, however long it lasts.
func (n *Node) keepErasing(what string, pass func(context.Context) error) {
	n.background(func(ctx context.Context) {
		failing := false
		for work.Sleep(ctx, eraseEvery) == nil {
			err := pass(ctx)
			if err != nil && !n.isSidelined() && n.folder.reserve.lendToErase() {
				err = pass(ctx)
			}
			if err != nil && !failing && ctx.Err() == nil {
				n.logger.Warn("could not "+what+" yet", "error", err)
			}
			failing = err != nil
		}
	})
}
