package node

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/turnpipe/turnpipe/internal/work"
)

const (
	accountEvery = 500 * time.Millisecond
	// The margin is at most this part of a small account.
	accountMarginShare = 8
	// recordOverhead is about what JetStream counts for a record beside its data.
	recordOverhead = 256
)

// account is the log's account on an external NATS. A full one refuses even a tombstone, so turns
// are refused a margin earlier. Its zero value has no limit.
type account struct {
	// limit and left are for one copy of the log. Left falls with each write until it is measured again.
	limit, left atomic.Int64
}

func (a *account) watch(ctx context.Context, js jetstream.JetStream, replicas int) {
	for range work.Every(ctx, accountEvery) {
		asking, cancel := context.WithTimeout(ctx, openTimeout)
		if info, err := js.AccountInfo(asking); err == nil { // a server that does not answer is a finding of its own
			a.note(info, int64(replicas))
		}
		cancel()
	}
}

// note follows the server: an account's use counts every copy, and so does its limit, except in a tier.
func (a *account) note(info *jetstream.AccountInfo, replicas int64) {
	limit, used := info.Limits.MaxStore/replicas, int64(info.Store)/replicas
	if tier, ok := info.Tiers[fmt.Sprint("R", replicas)]; ok {
		limit, used = tier.Limits.MaxStore, int64(tier.Store)/replicas
	}
	a.left.Store(limit - used)
	a.limit.Store(limit)
}

func (a *account) room(bytes int) error {
	limit, cost := a.limit.Load(), int64(bytes)+recordOverhead
	if limit <= 0 {
		return nil
	}
	if err := a.check(); err != nil {
		return err
	}
	if a.left.Load() < needed(cost, a.margin()) {
		return fmt.Errorf("the NATS account is nearly full: it has no room for a write of %s", mebibytes(cost))
	}
	a.left.Add(-cost)
	return nil
}

func (a *account) margin() int64 { return min(marginBytes, a.limit.Load()/accountMarginShare) }

// check returns an error if the account has no room for turns.
func (a *account) check() error {
	const tombstoneBytes = 4 << 10
	switch limit, left := a.limit.Load(), a.left.Load(); {
	case limit <= 0 || left >= a.margin():
		return nil
	case left < tombstoneBytes:
		return fmt.Errorf("the NATS account is full: nothing is left of its %s, not even for the record of a deletion", mebibytes(limit))
	default:
		return fmt.Errorf("the NATS account is full: what is left of its %s is kept for deletions", mebibytes(limit))
	}
}
