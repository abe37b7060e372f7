package handlers

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/bus"
	"github.com/turnpipe/turnpipe/internal/bus/protocol"
	"github.com/turnpipe/turnpipe/internal/sessions"
	"github.com/turnpipe/turnpipe/projections"
)

// progress returns how far the engine has followed the session, by the log and
// the notes that are not in it yet.
func (s *session) progress(state *projections.Session, e serving) projections.Progress {
	progress := state.Progress(e.ID())
	if e.stateless() { // there is no gap to fill in an engine that keeps nothing
		progress = projections.Progress{Through: state.Turns, Met: true}
		if state.Owed[e.ID()] == progress.Through && progress.Through > 0 {
			progress.Through--
		}
	}
	for _, note := range s.Notes {
		if advanced, ok := note.Data.(*events.EngineAdvanced); ok && advanced.Engine == e.ID() {
			progress = projections.Progress{Through: max(advanced.Through, progress.Through), Met: true}
		}
	}
	return progress
}

// behind reports whether the engine is owed any call before it assembles.
func (s *session) behind(state *projections.Session, e serving) bool {
	progress := s.progress(state, e)
	return progress.Through < state.Turns || !progress.Met
}

// owesAsHolder returns the claim under which this process can make the calls that
// the engine is owed, if there are any.
func (s *session) owesAsHolder(e serving) (claim sessions.Guard, owed bool) {
	s.Read(func(state *projections.Session) {
		claim = sessions.Claim(state.ID, state.Epoch)
		owed = s.Current && state.Damage == "" && state.Exists() && s.behind(state, e) &&
			(e.stateless() || state.Holder == s.p.Holder)
	})
	return claim, owed
}

// catchUp makes the calls that the engine is owed, claiming the session if it has
// to. The caller holds the turn lock.
func (s *session) catchUp(ctx context.Context, e serving) (err error) {
	claim, held := s.owesAsHolder(e)
	behind, met := false, false
	s.Read(func(state *projections.Session) {
		behind, met = state.Exists() && s.behind(state, e), s.progress(state, e).Met
	})
	if !behind {
		return nil
	}
	if !held {
		if claim, err = s.Claim(ctx); err != nil {
			return err
		}
	}
	if err := s.deliver(ctx, e, claim, ""); err != nil || met {
		return err
	}
	return s.SaveNotes(ctx) // no commit may follow, and the engine is now owed word of a deletion
}

// enginesBehind returns the engines that are owed calls, and can take them now.
func (s *session) enginesBehind() (ready []serving) {
	s.Read(func(state *projections.Session) {
		if !s.Current || state.Damage != "" {
			return
		}
		ids := slices.Collect(maps.Keys(state.Owed))
		for _, notice := range state.Notices {
			ids = append(ids, notice.Engine)
		}
		slices.Sort(ids)
		for _, id := range slices.Compact(ids) {
			if choice, ok := s.p.cfg.Engines.Ready(id, tenantOf(&state.Head)); ok && (len(state.Notices) > 0 || s.behind(state, serving{Choice: choice})) {
				ready = append(ready, serving{Choice: choice})
			}
		}
	})
	return ready
}

// deliverPending makes every owed call that can be made. The caller holds the turn lock.
func (s *session) deliverPending(ctx context.Context) error {
	var errs []error
	for _, e := range s.enginesBehind() {
		var err error
		owed := false
		s.Read(func(state *projections.Session) { _, owed = state.Owed[e.ID()] })
		if owed {
			err = s.catchUp(ctx, e)
		}
		if err == nil {
			err = s.deliverNotices(ctx, e)
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// deliver makes the calls that the engine is owed for commits, in order. The caller
// holds the turn lock. What has been delivered is noted commit by commit, so a failure
// repeats the calls of one commit at most.
func (s *session) deliver(ctx context.Context, e serving, claim sessions.Guard, model string) error {
	d := &delivery{runtime: s.lend(e, claim)}
	d.model = cmp.Or(model, d.model)
	var progress projections.Progress
	var owed []projections.Commit
	err := s.Look(ctx, func(state *projections.Session) (err error) {
		progress = s.progress(state, e)
		owed, err = state.CommitsFrom(progress.Through)
		return err
	})
	if err != nil {
		return err
	}

	end := progress.Through + len(owed)
	next, err := d.bootstrap(ctx, owed, progress)
	for ; err == nil && next < end; next++ {
		var turn committedTurn
		s.Read(func(*projections.Session) { turn = describeCommit(claim.SessionID, owed[next-progress.Through]) })
		if err = d.ingest(ctx, turn); err == nil {
			err = d.commitTurn(ctx, turn)
		}
		if err != nil {
			break
		}
		// This sees the session as it is now, so once is enough for a backlog. If the
		// engine fails in it, that is no reason to send the commit again.
		if next == end-1 {
			err = d.afterTurn(ctx, turn)
		}
		if err == nil || isEngineFailure(err) {
			d.advance(next+1, false)
		}
	}
	return err
}

// delivery is a run of owed calls, and how long they took.
type delivery struct {
	*runtime
	timings []events.Timing
}

// offer makes a call, if the engine has the method.
func (d *delivery) offer(ctx context.Context, method protocol.Method, params any, messages *bus.Context, result any) error {
	if !d.engine.Has(method) {
		return nil
	}
	start := d.p.Now()
	err := d.call(ctx, method, params, messages, result)
	i := slices.IndexFunc(d.timings, func(t events.Timing) bool { return t.Point == string(method) })
	if i < 0 {
		i, d.timings = len(d.timings), append(d.timings, events.Timing{Point: string(method)})
	}
	d.timings[i].Micros += d.p.Now().Sub(start).Microseconds()
	return err
}

// advance notes that the engine needs nothing more of the first commits. The note
// takes the place of an earlier one, so a backlog leaves one.
func (d *delivery) advance(through int, bootstrapped bool) {
	advanced := &events.EngineAdvanced{Engine: d.engine.ID(), Through: through, Bootstrapped: bootstrapped, Timings: d.timings}
	d.timings = nil
	d.Read(func(state *projections.Session) {
		if state.ID != d.guard.SessionID {
			return
		}
		d.Notes = slices.DeleteFunc(d.Notes, func(note events.Event) bool {
			earlier, ok := note.Data.(*events.EngineAdvanced)
			return ok && earlier.Engine == advanced.Engine && !earlier.Bootstrapped
		})
		d.Notes = append(d.Notes, d.p.Event(advanced))
	})
}
