package handlers

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/peers"
	"github.com/turnpipe/turnpipe/projections"
)

const (
	// A gateway that leaves maxSilences questions in a row unanswered for askTimeout is taken for dead.
	askTimeout  = time.Second
	maxSilences = 4

	// What gateways ask each other about a session.
	askRuns     = "runs"
	askHandOver = "hand-over"
	askHolds    = "holds"
	askRerun    = "rerun"
	askDrain    = "drain"
)

// question names a session, and a step, a lease or an engine.
type question struct {
	Subject string `json:"subject,omitempty"`
	ID      string `json:"id,omitempty"`
}

// handover says whether a gateway has finished with a session, and gives its notes
// to the one that writes next.
type handover struct {
	Done  bool           `json:"done"`
	Notes []events.Event `json:"notes,omitempty"`
}

func (p *Pipeline) answerPeers() {
	peers.Handle(p.cfg.Peers, askRuns, func(q question) (runs bool, _ error) {
		s := p.open(q.Subject)
		defer s.close()
		running, _ := s.running.Load().(string)
		return running == q.ID, nil
	})
	peers.Handle(p.cfg.Peers, askHandOver, func(q question) (h handover, _ error) {
		s := p.open(q.Subject)
		defer s.close()
		select {
		case <-s.paid():
			s.read(func(*projections.Session) { h.Done, h.Notes, s.notes = true, s.notes, nil })
		case <-time.After(askTimeout / 2):
		}
		return h, nil
	})
	peers.Handle(p.cfg.Peers, askHolds, func(q question) (bool, error) {
		return len(p.leases.matching(func(l *lease) bool { return l.id == q.ID })) > 0, nil
	})
	peers.Handle(p.cfg.Peers, askRerun, func(q question) (merged bool, _ error) {
		s := p.open(q.Subject)
		defer s.close()
		return s.requestRerun(q.ID) != nil, nil
	})
	peers.Handle(p.cfg.Peers, askDrain, func(q question) (bool, error) {
		ctx, cancel := context.WithTimeout(p.ctx, p.cfg.DrainTimeout)
		defer cancel()
		p.drainHere(ctx, q.ID)
		return true, nil
	})
}

// obstacle is what another process may still be doing in a session: running a step,
// or making the calls that its last commit owes.
type obstacle struct {
	holder, step string
	epoch        uint64
}

// obstacleIn returns the zero value if there is none.
func (p *Pipeline) obstacleIn(state *projections.Session) obstacle {
	if state.Step.ID != "" {
		return obstacle{state.Step.Holder, state.Step.ID, state.Epoch}
	}
	for id := range state.Owed {
		if id != engine.LegacyID && state.Holder != "" && state.Holder != p.env.Holder {
			return obstacle{holder: state.Holder, epoch: state.Epoch}
		}
	}
	return obstacle{}
}

// outlast waits while an obstacle's holder is alive and at it, and then brings the
// session up to date. If the obstacle is still there, nobody will clear it. The
// caller has the floor, so one of this process's own is a step whose last write failed.
func (s *session) outlast(ctx context.Context, o obstacle) error {
	for silences := 0; o.holder != s.p.env.Holder && silences < maxSilences; {
		done, err := s.askAbout(ctx, o)
		if done || errors.Is(err, peers.ErrGone) {
			break
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if silences++; err == nil {
			silences = 0
		}
	}
	return s.refresh(ctx)
}

// askAbout takes up to about askTimeout, unless the obstacle has gone.
func (s *session) askAbout(ctx context.Context, o obstacle) (done bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	if o.step == "" {
		h, err := peers.Ask[handover](ctx, s.p.cfg.Peers, o.holder, askHandOver, question{Subject: s.subject})
		s.read(func(*projections.Session) { s.notes = append(s.notes, h.Notes...) })
		return h.Done, err
	}
	runs, err := peers.Ask[bool](ctx, s.p.cfg.Peers, o.holder, askRuns, question{s.subject, o.step})
	if err != nil || !runs {
		return err == nil, err
	}
	var started uint64
	s.read(func(state *projections.Session) { started = state.Version })
	return s.shard().await(ctx, s.subject, func(head *projections.Head) bool { return head.Version >= started && head.Step.ID != o.step }) == nil, nil
}

// abandoned reports whether a lease's holder has stopped short of releasing it.
func (p *Pipeline) abandoned(ctx context.Context, lease projections.Lease) bool {
	if !p.lapsed(lease) || time.Now().After(lease.Expires) {
		return p.lapsed(lease)
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	holds, _ := peers.Ask[bool](ctx, p.cfg.Peers, lease.Holder, askHolds, question{ID: lease.ID})
	return !holds
}

// mergeElsewhere asks the gateway that is maintaining the session, if another is, to
// run again. It reports whether that one will.
func (s *session) mergeElsewhere(ctx context.Context, engineID string) bool {
	var leases []projections.Lease
	s.read(func(state *projections.Session) { leases = state.Leases })
	return slices.ContainsFunc(leases, func(l projections.Lease) bool {
		if l.Engine != engineID || l.Holder == s.p.env.Holder {
			return false
		}
		ctx, cancel := context.WithTimeout(ctx, askTimeout)
		defer cancel()
		merged, _ := peers.Ask[bool](ctx, s.p.cfg.Peers, l.Holder, askRerun, question{s.subject, engineID})
		return merged
	})
}
