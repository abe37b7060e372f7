package sessions

import (
	"cmp"
	"context"
	"time"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/projections"
)

const (
	// Each sweepEvery, the sweeper looks at a shard's next sweepBatch sessions, so a million
	// take about four minutes. It has at most maxSweeping of them in hand.
	sweepEvery  = 500 * time.Millisecond
	sweepBatch  = 2048
	maxSweeping = 64
	// retryAfter is how long a session is left alone after its work has failed.
	retryAfter = 5 * time.Second
)

// Chores are a host's part in sweeping.
type Chores interface {
	// See is shown a shard's unsettled sessions, a batch at a time.
	See(shard int, heads []projections.Head, endsRound bool)
	// Due reports whether an unsettled session may have something to finish now.
	Due(*projections.Head) bool
	// Finish is called with the turn lock, and reports whether to leave the session alone for a while.
	Finish(*Session) (backOff bool)
	// Expires reports whether any session can outlive its retention, and Expire deletes one that has.
	Expires() bool
	Expire(*projections.Head) error
}

// Sweep starts to finish what no request will: the steps, leases and owed calls of a process that
// died, tool loops that a client walked away from, sub-agents past their time, and notes. It begins
// with each shard once the projections have all that the log has now.
func (st *Store) Sweep(ctx context.Context, chores Chores) error {
	ends := make([]uint64, len(st.Journal))
	for i, sh := range st.Journal {
		var err error
		if ends[i], err = sh.Log.SubjectEnd(ctx, events.AllSubjects); err != nil {
			return err
		}
	}
	for i, sh := range st.Journal {
		st.background.Go(func() {
			if sh.Views.Await(st.ctx, ends[i]) == nil {
				st.background.Go(func() { st.expire(sh, chores) })
				st.sweep(i, chores)
			}
		})
	}
	return nil
}

func (st *Store) sweep(shard int, chores Chores) {
	after, inHand := "", make(chan struct{}, maxSweeping)
	every(st.ctx, st.cfg.Logger, sweepEvery, "look for unfinished work", func() error {
		heads, err := st.Journal[shard].Views.Unsettled(after, sweepBatch)
		after = ""
		if len(heads) == sweepBatch {
			after = heads[sweepBatch-1].Subject
		}
		chores.See(shard, heads, after == "")
		for _, head := range heads {
			if !st.inCharge(&head) || !chores.Due(&head) {
				continue
			}
			select {
			case inHand <- struct{}{}:
			case <-st.ctx.Done():
				return nil
			}
			st.Background(st.Go, func() {
				defer func() { <-inHand }()
				st.tidy(head.Subject, chores)
			})
		}
		return err
	})
}

// inCharge gives each session one sweeper: the host that claimed it last, which has
// its notes, or another if that is gone. Two that disagree only race for its log.
func (st *Store) inCharge(head *projections.Head) bool {
	if head.Holder != "" && st.Alive(head.Holder) {
		return head.Holder == st.Holder
	}
	return st.cfg.Peers.Mine(head.Subject)
}

// tidy settles one session, unless a request is at it.
func (st *Store) tidy(subject string, chores Chores) {
	s := st.Open(subject)
	defer s.Close()
	if !s.turnLock.try() {
		return
	}
	defer s.UnlockTurn()
	if !st.Now().Before(s.retryAt) && chores.Finish(s) {
		s.retryAt = st.Now().Add(retryAfter)
	}
}

func (st *Store) expire(sh Shard, chores Chores) {
	after := ""
	every(st.ctx, st.cfg.Logger, sweepEvery, "delete the sessions that have expired", func() error {
		if !chores.Expires() {
			return nil
		}
		heads, err := sh.Views.List(after, sweepBatch)
		after = ""
		if len(heads) == sweepBatch {
			after = heads[sweepBatch-1].ID
		}
		// One that cannot go yet, for want of room to copy it to its forks, must not keep the rest.
		for i := 0; i < len(heads) && st.ctx.Err() == nil; i++ {
			if st.cfg.Peers.Mine(heads[i].Subject) {
				err = cmp.Or(err, chores.Expire(&heads[i]))
			}
		}
		return err
	})
}
