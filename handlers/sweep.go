package handlers

import (
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/projections"
)

const (
	// Each sweepEvery, the sweeper looks at the next sweepBatch unsettled sessions,
	// and has at most maxSweeping of them in hand.
	sweepEvery  = 500 * time.Millisecond
	sweepBatch  = 2048
	maxSweeping = 64
	// retryAfter is how long a session is left alone after its work has failed.
	retryAfter = 5 * time.Second
)

// sweep finishes what no request will: the steps, leases and owed calls of a
// process that died, tool loops that a client walked away from, sub-agents past their
// time, and notes.
func (p *Pipeline) sweep(sh Shard) {
	owed := &backlog{this: map[string]time.Time{}}
	age := p.metrics.backlogAge.WithLabelValues(strconv.Itoa(slices.Index(p.cfg.Shards, sh)))
	after, sweeping := "", make(chan struct{}, maxSweeping)
	p.every(sweepEvery, "look for unfinished work", func() error {
		heads, err := sh.Views.Unsettled(after, sweepBatch)
		if after = ""; len(heads) == sweepBatch {
			after = heads[sweepBatch-1].Subject
		}
		for i := range heads {
			owed.see(p, &heads[i])
		}
		if after == "" {
			age.Set(owed.endRound().Seconds())
		}
		for _, head := range heads {
			if !p.inCharge(&head) || !p.due(&head) {
				continue
			}
			select {
			case sweeping <- struct{}{}:
			case <-p.ctx.Done():
				return nil
			}
			p.background.Go(func() {
				defer func() { <-sweeping }()
				p.tidy(head.Subject)
			})
		}
		return err
	})
}

// inCharge gives each session one sweeper: the gateway that claimed it last, which has
// its notes, or another if that is gone. Two that disagree only race for its log.
func (p *Pipeline) inCharge(head *projections.Head) bool {
	if head.Holder != "" && p.alive(head.Holder) {
		return head.Holder == p.env.Holder
	}
	return p.cfg.Peers.Mine(head.Subject)
}

// due reports whether an unsettled session may have something to finish now. One
// with a running step is looked at only to see whether anyone has its floor.
func (p *Pipeline) due(head *projections.Head) bool {
	ready := func(id string) bool {
		_, ready := p.cfg.Engines.Ready(id)
		return ready
	}
	owed := false
	for id := range head.Owed {
		owed = owed || ready(id) || p.excusable(id)
	}
	quiet := time.Since(head.Updated) > p.settings().IdleFlush || head.Holder != "" && !p.alive(head.Holder)
	return quiet && (owed || head.Step.ID != "") || p.idle(head) ||
		slices.ContainsFunc(head.Leases, p.lapsed) || slices.ContainsFunc(head.Children, expired) ||
		slices.ContainsFunc(head.Notices, func(n events.Notice) bool {
			return hopeless(n) != "" || ready(n.Engine) && noticeAge(n) > p.settings().IdleFlush
		})
}

func (p *Pipeline) alive(holder string) bool { return p.cfg.Peers.Alive(holder) }

func (p *Pipeline) idle(head *projections.Head) bool {
	return head.Turn.ID != "" && head.Step.ID == "" && time.Since(head.Turn.Active) > p.settings().TurnIdleTimeout
}

func (p *Pipeline) lapsed(lease projections.Lease) bool {
	return !p.alive(lease.Holder) || time.Now().After(lease.Expires)
}

// excusable is true of an engine that may never come back for what it is owed.
func (p *Pipeline) excusable(id string) bool {
	_, ready := p.cfg.Engines.Ready(id)
	return !ready && id != p.cfg.Engines.Selected(engine.SlotContextEngine)
}

// tidy settles one session, unless a request is at it.
func (p *Pipeline) tidy(subject string) {
	s := p.open(subject)
	defer s.close()
	select {
	case s.floor <- struct{}{}:
		defer s.passFloor()
	default:
		return
	}
	if time.Now().Before(s.retryAt) {
		return
	}
	err := s.refresh(p.ctx)
	if err == nil {
		err = s.writeIdle(p.ctx, s.overdue())
	}
	if err == nil {
		err = errors.Join(s.payAll(p.ctx), s.saveNotes(p.ctx))
	}
	// A quarantine is a wait of its own, and its end should not be followed by another.
	if p.report(s, "finish a session's work", err); err != nil && len(s.creditors()) > 0 {
		s.retryAt = time.Now().Add(retryAfter)
	}
}

// overdue returns the decision that ends whatever has run out of time.
func (s *session) overdue() decision {
	p, owed, idle := s.p, "", false
	var leases []projections.Lease
	if s.read(func(state *projections.Session) { idle, leases = p.idle(&state.Head), state.Leases }); idle {
		owed = p.owedEngine(p.ctx, "").Owed
	}
	abandoned := map[string]bool{}
	for _, lease := range leases {
		abandoned[lease.ID] = p.abandoned(p.ctx, lease)
	}
	return func(state *projections.Session) (batch []events.Event, _ error) {
		for _, lease := range state.Leases {
			if abandoned[lease.ID] && p.lapsed(lease) {
				batch = append(batch, p.env.Event(&events.LeaseReleased{Lease: lease.ID, Expired: true}))
			}
		}
		for _, child := range state.Children {
			if expired(child) {
				batch = append(batch, p.endChild(state, child, engine.EndSwept)...)
			}
		}
		for _, notice := range state.Notices {
			if why := hopeless(notice); why != "" {
				p.cfg.Logger.Error("gave up a call that an engine was owed", "engine", notice.Engine, "operation", notice.Method, "reason", why)
				batch = append(batch, p.env.Event(&events.NoticeSettled{Notice: notice.ID, Dropped: why}))
			}
		}
		for id, through := range state.Owed {
			// An engine that keeps failing waits for the next turn, and legacy needs no call
			// for a commit that a later one has followed.
			if p.excusable(id) || state.Engines[id].Failures > maxFailures || id == engine.LegacyID && through < state.Turns {
				batch = append(batch, p.env.Event(&events.EngineAdvanced{Engine: id, Through: through, Excused: true}))
			}
		}
		if idle && p.idle(&state.Head) {
			batch = append(batch, turn.Abandon(state, p.env, owed)...)
		}
		return batch, nil
	}
}
