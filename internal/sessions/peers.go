package sessions

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/sessions/peers"
	"github.com/turnpipe/turnpipe/projections"
)

// Peers are the other hosts of a journal. [peers.Peers] reaches them over NATS, and describes the methods.
type Peers interface {
	peers.Answering
	Alone() bool
	Alive(holder string) bool
	Mine(key string) bool
	Ask(ctx context.Context, holder, kind string, question, answer any) error
	Tell(ctx context.Context, kind string, question any)
}

// alone is the holder that has no peers.
type alone string

func (alone) Alone() bool                                         { return true }
func (a alone) Alive(holder string) bool                          { return holder == string(a) }
func (alone) Mine(string) bool                                    { return true }
func (alone) Ask(context.Context, string, string, any, any) error { return peers.ErrGone }
func (alone) Tell(context.Context, string, any)                   {}
func (alone) Answer(string, peers.Answerer)                       {}

const (
	// A host that leaves maxSilences questions in a row unanswered for askTimeout is taken for dead.
	askTimeout  = time.Second
	maxSilences = 4

	// What hosts ask each other about a session.
	askRuns     = "runs"
	askHandOver = "hand-over"
	askHolds    = "holds"
	askRerun    = "rerun"
	askDrain    = "drain"
	askCatchUp  = "catch-up"
)

// question names a session, and a step, a lease or an engine.
type question struct {
	Subject string `json:"subject,omitempty"`
	ID      string `json:"id,omitempty"`
}

// handover says whether a host has finished with a session, and gives its notes
// to the one that writes next.
type handover struct {
	Done  bool           `json:"done"`
	Notes []events.Event `json:"notes,omitempty"`
}

func (st *Store) answerPeers() {
	answerAbout(st, askRuns, func(s *Session, step string) bool { return s.running.Load() == step })
	answerAbout(st, askHandOver, func(s *Session, _ string) handover { return s.handOver() })
	answerAbout(st, askRerun, func(s *Session, engineID string) (merged bool) {
		s.Read(func(*projections.Session) { merged = s.askAgain(engineID) != nil })
		return merged
	})
	peers.Handle(st.cfg.Peers, askHolds, func(q question) (bool, error) {
		return len(st.leases.matching(func(l *Lease) bool { return l.ID == q.ID })) > 0, nil
	})
	peers.Handle(st.cfg.Peers, askCatchUp, func(q question) (bool, error) {
		return true, st.shard(q.Subject).catchUp(st.ctx, q.Subject)
	})
	peers.Handle(st.cfg.Peers, askDrain, func(q question) (bool, error) {
		ctx, cancel := context.WithTimeout(st.ctx, st.cfg.DrainTimeout)
		defer cancel()
		st.drainHere(ctx, q.ID)
		return true, nil
	})
}

// Announce returns once the other hosts' projections have a session's latest frame, or have had time to.
func (st *Store) Announce(ctx context.Context, subject string) {
	ctx, cancel := context.WithTimeout(ctx, maxSilences*askTimeout)
	defer cancel()
	st.cfg.Peers.Tell(ctx, askCatchUp, question{Subject: subject})
}

func answerAbout[A any](st *Store, kind string, answer func(s *Session, id string) A) {
	peers.Handle(st.cfg.Peers, kind, func(q question) (A, error) {
		s := st.Open(q.Subject)
		defer s.Close()
		return answer(s, q.ID), nil
	})
}

func (s *Session) handOver() (h handover) {
	var delivering chan struct{}
	s.Read(func(*projections.Session) { delivering = s.delivering })
	if delivering != nil {
		woken := s.waits()
		select {
		case <-delivering:
			woken()
		case <-time.After(askTimeout / 2):
			return h
		}
	}
	// Work that is still running needs its lease in the log, and cannot leave that to the asker.
	s.Report("write a lease", s.saveNotedLeases(s.store.ctx))
	s.Read(func(*projections.Session) {
		if len(s.notedLeases()) == 0 {
			h = handover{Done: true, Notes: s.Notes}
			s.Notes = nil
		}
	})
	return h
}

// confirms takes silence for a no.
func (st *Store) confirms(ctx context.Context, holder, kind string, q question) (yes bool) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	return st.cfg.Peers.Ask(ctx, holder, kind, q, &yes) == nil && yes
}

// obstacle is what another process may still be doing in a session: running a step,
// or making the calls that its last commit owes.
type obstacle struct {
	holder, step string
	epoch        uint64
}

// obstacle returns the zero value if there is none.
func (s *Session) obstacle() obstacle {
	state := &s.state
	if state.Step.ID != "" {
		return obstacle{state.Step.Holder, state.Step.ID, state.Epoch}
	}
	for id := range state.Owed {
		if id != engine.LegacyID && state.Holder != "" && state.Holder != s.store.Holder {
			return obstacle{holder: state.Holder, epoch: state.Epoch}
		}
	}
	return obstacle{}
}

// outlast waits while an obstacle's holder is alive and at it, and then brings the session up to
// date. If the obstacle is still there, nobody will clear it. The caller holds the turn lock, so
// one of this process's own is a step whose last write failed.
func (s *Session) outlast(ctx context.Context, o obstacle) error {
	for silences := 0; o.holder != s.store.Holder && silences < maxSilences; {
		done, err := s.askAbout(ctx, o)
		if done || errors.Is(err, peers.ErrGone) {
			break
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		silences++
		if err == nil {
			silences = 0
		}
	}
	return s.Refresh(ctx)
}

// askAbout takes up to about askTimeout, unless the obstacle has gone.
func (s *Session) askAbout(ctx context.Context, o obstacle) (done bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	if o.step == "" {
		var h handover
		err := s.store.cfg.Peers.Ask(ctx, o.holder, askHandOver, question{Subject: s.Subject}, &h)
		s.Read(func(*projections.Session) { s.Notes = append(s.Notes, h.Notes...) })
		return h.Done, err
	}
	runs := false
	if err := s.store.cfg.Peers.Ask(ctx, o.holder, askRuns, question{s.Subject, o.step}, &runs); err != nil || !runs {
		return err == nil, err
	}
	var started uint64
	s.Read(func(state *projections.Session) { started = state.Version })
	defer s.waits()()
	return s.shard.await(ctx, s.Subject, func(head *projections.Head) bool { return head.Version >= started && head.Step.ID != o.step }) == nil, nil
}

// Alone reports whether no other host can write to the journal, so that a session in memory never lags its log.
func (st *Store) Alone() bool { return st.cfg.Peers.Alone() }

// Alive reports whether a holder has been heard of lately.
func (st *Store) Alive(holder string) bool { return st.cfg.Peers.Alive(holder) }

// Abandoned reports whether a lease's holder has stopped short of releasing it. One that has not
// been heard of is asked first, while its lease lasts.
func (st *Store) Abandoned(ctx context.Context, lease projections.Lease) bool {
	return st.Now().After(lease.Expires) || !st.Alive(lease.Holder) && !st.confirms(ctx, lease.Holder, askHolds, question{ID: lease.ID})
}

// DrainEngine returns once no host holds a lease for the engine, or ctx ends. Then
// the work of those that are left is cancelled.
func (st *Store) DrainEngine(ctx context.Context, id string) {
	var draining sync.WaitGroup
	draining.Go(func() { st.cfg.Peers.Tell(ctx, askDrain, question{ID: id}) })
	st.drainHere(ctx, id)
	draining.Wait()
}

func (st *Store) drainHere(ctx context.Context, id string) {
	ofEngine := func(l *Lease) bool { return l.engine == id }
	st.leases.await(ctx, ofEngine)
	st.leases.cancel(context.WithoutCancel(ctx), ofEngine)
}
