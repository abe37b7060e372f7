package handlers

import (
	"errors"
	"slices"
	"time"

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
)

// sweep finishes what no request will: the steps, leases and owed calls of a
// process that died, tool loops that a client walked away from, and notes.
func (p *Pipeline) sweep() {
	if p.cfg.Views.Await(p.ctx, p.startSeq) != nil {
		return
	}
	var errs repeats
	after, sweeping := "", make(chan struct{}, maxSweeping)
	p.every(sweepEvery, "look for unfinished work", func() error {
		heads, err := p.cfg.Views.Unsettled(after, sweepBatch)
		after = ""
		for _, head := range heads {
			name := turn.Name{Tenant: head.Tenant, Key: head.Key}
			if len(heads) == sweepBatch {
				after = name.Subject()
			}
			if !p.due(&head) {
				continue
			}
			select {
			case sweeping <- struct{}{}:
			case <-p.ctx.Done():
				return nil
			}
			p.background.Go(func() {
				defer func() { <-sweeping }()
				if err := p.tidy(name); err != nil && errs.isNews(err) && p.ctx.Err() == nil {
					p.cfg.Logger.Warn("could not finish a session's work yet", "session", name.Key, "error", err)
				}
			})
		}
		return err
	})
}

// due reports whether an unsettled session may have something to finish now. One
// with a running step is looked at only to see whether anyone has its floor.
func (p *Pipeline) due(head *projections.Head) bool {
	quiet := time.Since(head.Updated) > p.cfg.Settings.IdleFlush || head.Holder != "" && !p.alive(head.Holder)
	_, owed := head.Owed[p.resolve().id()]
	return quiet && (owed || head.Step.ID != "") || p.idle(head) || slices.ContainsFunc(head.Leases, p.lapsed)
}

func (p *Pipeline) alive(holder string) bool { return holder == p.env.Holder }

func (p *Pipeline) idle(head *projections.Head) bool {
	return head.Turn.ID != "" && head.Step.ID == "" && time.Since(head.Turn.Active) > p.cfg.Settings.TurnIdleTimeout
}

func (p *Pipeline) lapsed(lease projections.Lease) bool {
	return !p.alive(lease.Holder) || time.Now().After(lease.Expires)
}

// tidy settles one session, unless a request is at it.
func (p *Pipeline) tidy(name turn.Name) error {
	s := p.open(name)
	defer s.close()
	select {
	case s.floor <- struct{}{}:
		defer func() { <-s.floor }()
	default:
		return nil
	}
	e := p.resolve()
	err := s.writeIdle(p.ctx, func(state *projections.Session) (batch []events.Event, _ error) {
		for _, lease := range state.Leases {
			if p.lapsed(lease) {
				batch = append(batch, p.env.Event(&events.LeaseReleased{Lease: lease.ID, Expired: true}))
			}
		}
		if p.idle(&state.Head) {
			batch = append(batch, turn.Abandon(state, p.env, e.selected)...)
		}
		return batch, nil
	})
	if err != nil {
		return err
	}
	return errors.Join(s.catchUp(p.ctx, e), s.saveNotes(p.ctx))
}
