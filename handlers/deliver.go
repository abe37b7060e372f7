package handlers

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/bus"
	"github.com/turnpipe/turnpipe/internal/bus/protocol"
	"github.com/turnpipe/turnpipe/projections"
)

// progress returns how far the engine has followed the session, by the log and
// the notes that are not in it yet. The caller holds mu.
func (s *session) progress(e serving) projections.Progress {
	progress := s.state.Progress(e.ID())
	if e.stateless() { // there is no gap to fill in an engine that keeps nothing
		progress = projections.Progress{Through: len(s.state.Commits), Met: true}
		if s.state.Owed[e.ID()] == progress.Through && progress.Through > 0 {
			progress.Through--
		}
	}
	for _, note := range s.notes {
		if advanced, ok := note.Data.(*events.EngineAdvanced); ok && advanced.Engine == e.ID() {
			progress = projections.Progress{Through: max(advanced.Through, progress.Through), Met: true}
		}
	}
	return progress
}

// behind reports whether the engine is owed any call before it assembles. The
// caller holds mu.
func (s *session) behind(e serving) bool {
	progress := s.progress(e)
	return progress.Through < len(s.state.Commits) || !progress.Met
}

// owesAsHolder returns the claim under which this process can make the calls that
// the engine is owed, if there are any.
func (s *session) owesAsHolder(e serving) (claim hold, owed bool) {
	s.read(func(state *projections.Session) {
		claim = claimOn(state.ID, state.Epoch)
		owed = s.current && state.Damage == "" && state.Exists() && s.behind(e) &&
			(e.stateless() || state.Holder == s.p.env.Holder)
	})
	return claim, owed
}

// catchUp makes the calls that the engine is owed, claiming the session if it has
// to. The caller has the floor.
func (s *session) catchUp(ctx context.Context, e serving) (err error) {
	claim, held := s.owesAsHolder(e)
	behind, met := false, false
	if s.read(func(state *projections.Session) { behind, met = state.Exists() && s.behind(e), s.progress(e).Met }); !behind {
		return nil
	}
	if !held {
		if claim, err = s.claim(ctx); err != nil {
			return err
		}
	}
	if err := s.deliver(ctx, e, claim, ""); err != nil || met {
		return err
	}
	return s.saveNotes(ctx) // no commit may follow, and the engine is now owed word of a deletion
}

// creditors returns the engines that are owed calls, and can take them now.
func (s *session) creditors() (ready []serving) {
	s.read(func(state *projections.Session) {
		if !s.current || state.Damage != "" {
			return
		}
		ids := slices.Collect(maps.Keys(state.Owed))
		for _, notice := range state.Notices {
			ids = append(ids, notice.Engine)
		}
		slices.Sort(ids)
		for _, id := range slices.Compact(ids) {
			if choice, ok := s.p.cfg.Engines.Ready(id); ok && (len(state.Notices) > 0 || s.behind(serving{Choice: choice})) {
				ready = append(ready, serving{Choice: choice})
			}
		}
	})
	return ready
}

// payAll makes every owed call that can be made. The caller has the floor.
func (s *session) payAll(ctx context.Context) error {
	var errs []error
	for _, e := range s.creditors() {
		var err error
		owed := false
		if s.read(func(state *projections.Session) { _, owed = state.Owed[e.ID()] }); owed {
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
// has the floor. What has been delivered is noted commit by commit, so a failure
// repeats the calls of one commit at most.
func (s *session) deliver(ctx context.Context, e serving, claim hold, model string) error {
	d := &delivery{runtime: s.lend(e, claim)}
	d.model = cmp.Or(model, d.model)
	var progress projections.Progress
	var commits []projections.Commit
	s.read(func(state *projections.Session) { progress, commits = s.progress(e), state.Commits })

	next, err := d.bootstrap(ctx, commits, progress)
	for ; err == nil && next < len(commits); next++ {
		var turn committedTurn
		s.read(func(*projections.Session) { turn = describeCommit(claim.sessionID, commits[next]) })
		if err = d.ingest(ctx, turn); err == nil {
			err = d.commitTurn(ctx, turn)
		}
		if err != nil {
			break
		}
		// This sees the session as it is now, so once is enough for a backlog. If the
		// engine fails in it, that is no reason to send the commit again.
		if next == len(commits)-1 {
			err = d.afterTurn(ctx, turn)
		}
		if _, engines := errors.AsType[*engineFailure](err); err == nil || engines {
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
	advanced := &events.EngineAdvanced{Engine: d.engine.ID(), Through: through, Bootstrapped: bootstrapped, Timings: d.timings}
	d.timings = nil
	d.read(func(state *projections.Session) {
		if state.ID != d.hold.sessionID {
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
