package handlers

import (
	"context"
	"slices"
	"time"

	"github.com/turnpipe/turnpipe/enginebus"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/projections"
)

// progress returns how far the engine has followed the session, by the log and
// the notes that are not in it yet. The caller holds mu.
func (s *session) progress(engineID string) projections.Progress {
	for _, note := range slices.Backward(s.notes) {
		if advanced, ok := note.Data.(*events.EngineAdvanced); ok && advanced.Engine == engineID {
			return projections.Progress{Through: max(advanced.Through, s.state.Engines[engineID].Through), Met: true}
		}
	}
	progress, known := s.state.Engines[engineID]
	if !known {
		progress.Through = len(s.state.Commits)
	}
	return progress
}

// behind reports whether the engine is owed any call before it assembles. The
// caller holds mu.
func (s *session) behind(e serving) bool {
	progress := s.progress(e.id())
	return progress.Through < len(s.state.Commits) || !progress.Met && e.Has(enginebus.Bootstrap)
}

// owesAsHolder returns the claim under which this process can make the calls that
// the engine is owed, if there are any.
func (s *session) owesAsHolder(e serving) (claim hold, owed bool) {
	s.read(func(state *projections.Session) {
		claim = claimOn(state)
		owed = s.current && state.Damage == "" && state.Exists() && s.behind(e) &&
			(e.stateless() || state.Holder == s.p.env.Holder)
	})
	return claim, owed
}

// catchUp makes the calls that the engine is owed, claiming the session if it has
// to. The caller has the floor.
func (s *session) catchUp(ctx context.Context, e serving) error {
	claim, held := s.owesAsHolder(e)
	behind := held
	s.read(func(*projections.Session) { behind = s.behind(e) })
	if !behind {
		return nil
	}
	if !held {
		var err error
		if claim, err = s.claim(ctx); err != nil {
			return err
		}
	}
	return s.deliver(ctx, e, claim)
}

// deliver makes the calls that the engine is owed, in order. The caller has the
// floor. What has been delivered is noted commit by commit, so a failure repeats
// the calls of one commit at most.
func (s *session) deliver(ctx context.Context, e serving, claim hold) error {
	d := &delivery{runtime: s.lend(e, claim)}
	var progress projections.Progress
	var commits []projections.Commit
	s.read(func(state *projections.Session) { progress, commits = s.progress(e.id()), state.Commits })

	if e.Has(enginebus.Bootstrap) && (!progress.Met || len(commits)-progress.Through > maxBacklog) {
		var err error
		if progress.Through, err = d.bootstrap(ctx, commits, progress.Through); err != nil {
			return err
		}
	}
	for i := progress.Through; i < len(commits); i++ {
		var turn committedTurn
		s.read(func(*projections.Session) { turn = describeCommit(d.sessionID, commits[i]) })
		err := d.ingest(ctx, turn.Messages)
		if err == nil {
			err = d.commitTurn(ctx, turn)
		}
		// These two see the session as it is now, so once is enough for a backlog.
		if err == nil && i == len(commits)-1 {
			if err = d.afterTurn(ctx, len(turn.Messages)); err == nil {
				err = d.maintain(ctx)
			}
		}
		if err != nil {
			return err
		}
		d.advance(i+1, false)
	}
	return nil
}

// delivery is a run of owed calls, and how long they took.
type delivery struct {
	*runtime
	timings []events.Timing
}

// offer makes a call, if the engine has the method.
func (d *delivery) offer(ctx context.Context, method enginebus.Method, params any, messages *enginebus.Context, result any) error {
	if !d.engine.Has(method) {
		return nil
	}
	start := time.Now()
	err := d.call(ctx, method, params, messages, result)
	i := slices.IndexFunc(d.timings, func(t events.Timing) bool { return t.Point == string(method) })
	if i < 0 {
		i, d.timings = len(d.timings), append(d.timings, events.Timing{Point: string(method)})
	}
	d.timings[i].Micros += time.Since(start).Microseconds()
	return err
}

// advance notes that the engine needs nothing more of the first commits. The note
// takes the place of an earlier one, so a backlog leaves one.
func (d *delivery) advance(through int, bootstrapped bool) {
	advanced := &events.EngineAdvanced{Engine: d.engine.id(), Through: through, Bootstrapped: bootstrapped, Timings: d.timings}
	d.timings = nil
	d.read(func(state *projections.Session) {
		if state.ID != d.sessionID {
			return
		}
		d.notes = slices.DeleteFunc(d.notes, func(note events.Event) bool {
			earlier, ok := note.Data.(*events.EngineAdvanced)
			return ok && earlier.Engine == advanced.Engine && !earlier.Bootstrapped
		})
		d.notes = append(d.notes, d.p.env.Event(advanced))
	})
}

// saveNotes writes the notes of a session that has gone quiet.
func (s *session) saveNotes(ctx context.Context) error {
	var notes []events.Event
	var id string
	return s.write(ctx, func(state *projections.Session) ([]events.Event, error) {
		if notes == nil {
			notes, id, s.notes = s.notes, state.ID, nil
		}
		if state.ID != id {
			return nil, nil
		}
		return notes, nil
	})
}
