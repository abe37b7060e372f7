package node

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/turnpipe/turnpipe/internal/archive"
	"github.com/turnpipe/turnpipe/internal/work"
)

const (
	markEvery  = time.Second
	markSuffix = ".reached"
)

// mark is how far a single node's stream once reached, kept apart from both the log and
// the projections. It shows an end that was cut off without a trace. It is never synced,
// since one that lags or is missing only shows less.
type mark struct {
	archive.Shard
	path string
	seq  uint64
	// stale is where the projections were at the start, which may be past the stream's end
	// until they have been taken back.
	stale uint64
	// reported says that the stream is known to be short of seq.
	reported bool
}

// watchEnd refuses a stream that is short of its mark, unless the projections can say whose
// frames are missing. It then keeps the mark until the node stops.
func (n *Node) watchEnd(ctx context.Context, sh archive.Shard) error {
	state, err := sh.Log.State(ctx)
	if err != nil {
		return err
	}
	m := &mark{Shard: sh, path: filepath.Join(n.cfg.Data, state.Name+markSuffix), stale: sh.Views.Applied()}
	text, _ := os.ReadFile(m.path)
	_, _ = fmt.Sscanf(string(text), sh.Log.ID()+" %d", &m.seq) // another log's leaves it at 0
	if err := m.check(ctx, n.cfg.Data); err != nil {
		return err
	}
	if m.reported && sh.Views.Applied() < m.seq {
		return fmt.Errorf("the log is damaged: the stream %s ends at sequence %d and once reached %d, and no projections say whose frames are missing: %s",
			state.Name, state.Last, m.seq, lossRemedy(n.cfg.Data))
	}
	m.reported = false
	m.raise(state.Last)
	n.background(func(ctx context.Context) { m.keep(ctx, n) })
	return nil
}

func (m *mark) keep(ctx context.Context, n *Node) {
	for ctx.Err() == nil {
		if work.Sleep(ctx, markEvery) == nil {
			if err := m.check(ctx, n.cfg.Data); err != nil && ctx.Err() == nil {
				n.logger.Warn("could not check the end of the log", "error", err)
			}
		}
		if applied := m.Views.Applied(); applied > m.seq && applied != m.stale {
			m.raise(applied)
		}
	}
}

// check reports a stream that is short of the mark, before new writes can hide that.
func (m *mark) check(ctx context.Context, data string) error {
	state, err := m.Log.State(ctx)
	if err != nil || m.reported || state.Last >= m.seq {
		return err
	}
	err = diskOf(data).ReportShortened(state.Name, m.seq)
	m.reported = err == nil
	return err
}

func (m *mark) raise(seq uint64) {
	m.seq = seq
	if os.WriteFile(m.path+".tmp", fmt.Appendf(nil, "%s %d\n", m.Log.ID(), seq), 0o600) == nil {
		_ = os.Rename(m.path+".tmp", m.path) // the old mark is still true
	}
}
