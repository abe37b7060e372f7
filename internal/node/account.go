package node

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	accountEvery = 500 * time.Millisecond
	// The margin, and the reserve, are each at most this part of a small limit.
	accountShare = 8
	// accountReserve is more than one message, since a server lets the last one pass its limit.
	accountReserve = 2 << 20
	// recordOverhead is about what JetStream counts for a record beside its data.
	recordOverhead = 256
)

// quota is a limit that an external NATS puts on one copy of the log. The zero value is none.
type quota struct {
	// full begins the error that says so.
	full        string
	limit, left int64
}

func (q quota) margin() int64 { return min(marginBytes, q.limit/accountShare) }
func (q quota) spare() int64  { return q.left - q.margin() }

func (q quota) check() error {
	if q.limit > 0 && q.spare() < 0 {
		return fmt.Errorf("%s: what is left of its %s is kept for deletions", q.full, mebibytes(q.limit))
	}
	return nil
}

// accountQuota follows the server: an account's use counts every copy, and so does its limit, except in a tier.
func accountQuota(info *jetstream.AccountInfo, replicas int64) quota {
	limit, used := info.Limits.MaxStore/replicas, int64(info.Store)/replicas
	if tier, ok := info.Tiers[fmt.Sprint("R", replicas)]; ok {
		limit, used = tier.Limits.MaxStore, int64(tier.Store)/replicas
	}
	return quota{"the NATS account is full", limit, limit - used}
}

// account refuses turns a margin short of the nearest quota, so that the gateway says it is
// not ready before they fail. What is left falls with each write until it is measured again.
type account struct {
	mu      sync.Mutex
	nearest quota
}

// measureAccount keeps the last measure if NATS does not answer, which is a finding of its own.
func (n *Node) measureAccount(ctx context.Context, js jetstream.JetStream, replicas int) {
	ctx, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	info, err := js.AccountInfo(ctx)
	if err != nil {
		return
	}
	nearest := accountQuota(info, int64(replicas))
	for _, sh := range n.shards {
		q := quota{full: "the max_bytes of the log's stream is reached"}
		if q.limit, q.left, err = sh.Log.Quota(ctx); err != nil {
			return
		}
		if q.limit > 0 && (nearest.limit <= 0 || q.spare() < nearest.spare()) {
			nearest = q
		}
	}
	n.account.mu.Lock()
	defer n.account.mu.Unlock()
	n.account.nearest = nearest
}

func (a *account) reserveBytes() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.nearest.limit <= 0 {
		return accountReserve
	}
	return int(min(accountReserve, a.nearest.limit/accountShare))
}

func (a *account) room(bytes int) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	q, cost := &a.nearest, int64(bytes)+recordOverhead
	if err := q.check(); err != nil || q.limit <= 0 {
		return err
	}
	if q.left < needed(cost, q.margin()) {
		return fmt.Errorf("NATS is nearly full: its limit of %s has no room for a write of %s", mebibytes(q.limit), mebibytes(cost))
	}
	q.left -= cost
	return nil
}

// check returns an error if there is no room for turns.
func (a *account) check() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.nearest.check()
}
