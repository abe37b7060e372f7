package sessions

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/projections"
	"github.com/turnpipe/turnpipe/store"
)

const (
	// MaxConflicts is how many races for a session's log one write may lose.
	MaxConflicts = 16
	// maxRounds bounds how many steps of other hosts one request waits through.
	maxRounds = 1024
)

// ErrConflict is a lost race for a session's log, as [Config.Writing] is told of it.
var ErrConflict = store.ErrConflict

// ErrDeleted refuses work on a session that has gone meanwhile.
var ErrDeleted = turn.Refuse(turn.CodeNotFound, "key", "the session has just been deleted")

// Decision returns the events to append to a session that is in the given state.
// It is called again if another writer gets in first.
type Decision func(*projections.Session) ([]events.Event, error)

// Write appends what decide returns as one frame, and applies it. When it returns nil, the frame
// is durable. If the guard's right has ended, the error is [engine.ErrLeaseEnded].
func (s *Session) Write(ctx context.Context, g Guard, decide Decision) error {
	switch {
	case g.checked:
		return s.writeChecked(ctx, decide)
	case g.idle:
		return s.writeIdle(ctx, decide)
	}
	s.lockState()
	defer s.unlockState()
	defer func() { s.refused = nil }()
	for range MaxConflicts {
		if err := s.withEnough(ctx, func() error { return s.attempt(ctx, g, decide) }); !errors.Is(err, store.ErrConflict) {
			return err
		}
	}
	return turn.Refuse(turn.CodeBusy, "", "other gateways won %d races in a row for this session: try again", MaxConflicts)
}

// Record writes events that depend on nothing in the state.
func (s *Session) Record(ctx context.Context, g Guard, all ...events.Data) error {
	return s.Write(ctx, g, func(*projections.Session) (batch []events.Event, _ error) {
		for _, data := range all {
			batch = append(batch, s.store.Event(data))
		}
		return batch, nil
	})
}

func (s *Session) attempt(ctx context.Context, g Guard, decide Decision) error {
	if g.erasing {
		return s.erase(ctx, decide)
	}
	if err := s.approach(ctx); err != nil {
		return err
	}
	if stored, err := s.findRefused(); stored || err != nil {
		return err
	}
	if !g.Holds(&s.state, s.store.Now()) {
		return engine.ErrLeaseEnded
	}
	batch, err := decide(&s.state)
	if err != nil || len(batch) == 0 {
		return err
	}
	if tombstone := turn.RenewTombstone(&s.state, s.store.Env, batch); tombstone != nil {
		return s.put(ctx, s.shard.Log.Replace, s.state.NextFrame(tombstone), s.state.Seq)
	}
	if s.state.Exists() {
		batch = slices.Concat(s.Notes, batch)
	} else {
		batch = slices.Concat(batch, s.Notes) // it begins by creating the session
	}
	return s.put(ctx, s.shard.Log.Append, s.state.NextFrame(batch), s.state.Seq)
}

// erase does not ask about a damaged session, whose state is not to be trusted.
func (s *Session) erase(ctx context.Context, decide Decision) error {
	s.wantWhole() // a tombstone has all the keys that the session has used
	err := s.sync(ctx)
	if s.state.IsTrimmed() && (err == nil || errors.Is(err, projections.ErrDamaged)) {
		err = cmp.Or(s.loadWhole(ctx), err)
	}
	if err == nil {
		if stored, err := s.findRefused(); stored || err != nil {
			return err
		}
		batch, err := decide(&s.state)
		if err != nil {
			return err
		}
		return s.put(ctx, s.shard.Log.Replace, s.state.NextFrame(batch), s.state.Seq)
	}
	if !errors.Is(err, projections.ErrDamaged) {
		return err
	}
	// The tombstone has to follow whatever the log and its readers have.
	head, headErr := s.shard.Views.Head(s.Subject)
	after, err := s.shard.Log.SubjectEnd(ctx, s.Subject)
	if err = errors.Join(err, headErr); err != nil {
		return Unavailable(err)
	}
	frame := s.state.NextFrame(turn.Delete(&s.state, s.store.Env))
	frame.Version = max(frame.Version, head.Frames()+1)
	return s.put(ctx, s.shard.Log.Replace, frame, after)
}

// put takes the new state from decoding the record, so it cannot differ from what a restart would find.
func (s *Session) put(ctx context.Context, publish func(context.Context, events.Record, uint64) (uint64, error), frame events.Frame, after uint64) error {
	record, err := frame.Encode(s.Subject)
	if err != nil {
		return err
	}
	decoded := record.Decoded()
	s.shard.Views.Expect(decoded)
	done := s.store.cfg.Writing(ctx, frame)
	// A client that goes away must not leave the write's fate unknown.
	decoded.Seq, err = publish(context.WithoutCancel(ctx), record, after)
	done(err)
	s.Current = err == nil
	if errors.Is(err, store.ErrConflict) {
		s.refused = append(s.refused, frame)
		return err
	}
	if s.store.writeErrors.isNews(err) {
		s.store.cfg.Logger.Error("could not write to the log", "error", err)
	}
	if err != nil {
		return Unavailable(err)
	}
	s.Notes = nil
	if err = s.state.Apply(decoded); err != nil && s.state.IsTrimmed() {
		return s.loadWhole(context.WithoutCancel(ctx))
	}
	return err
}

// findRefused reports whether the state has a frame that this write was refused. When a partition
// heals, the deposed leader can refuse an append that its successor stores. To decide again would
// then write the same events twice.
func (s *Session) findRefused() (stored bool, _ error) {
	sameEvents := func(a, b events.Frame) bool {
		return slices.EqualFunc(a.Events, b.Events, func(a, b events.Event) bool { return a.ID == b.ID })
	}
	for _, frame := range s.refused {
		if frame.Version > s.state.Version {
			continue
		}
		found, err := s.shard.Views.Frame(s.Subject, frame.Version)
		if err != nil {
			return false, Unavailable(err)
		}
		if !sameEvents(found, frame) {
			continue
		}
		s.Notes = nil
		if !sameEvents(found, s.refused[len(s.refused)-1]) {
			// The caller has only the outcome of its latest decision.
			return true, Unavailable(errors.New("a write was stored after it had been refused"))
		}
		return true, nil
	}
	return false, nil
}

func (s *Session) writeIdle(ctx context.Context, decide Decision) error {
	var outlasted obstacle
	for range maxRounds {
		var found obstacle
		err := s.Write(ctx, Guard{}, func(state *projections.Session) ([]events.Event, error) {
			found = s.obstacle()
			switch {
			case found != outlasted && found != (obstacle{}):
				// The other host may in turn be waiting for this one to finish its deliveries.
				// Saying that it has keeps the two from waiting for each other.
				s.endDelivering()
				return nil, nil
			case found.step != "":
				return turn.FailStep(state, s.store.Env, "the gateway that ran the step stopped before its reply was durable"), nil
			}
			found = obstacle{}
			s.beginDelivering()
			return decide(state)
		})
		if err != nil || found == (obstacle{}) {
			return err
		}
		if found != outlasted {
			if err := s.outlast(ctx, found); err != nil {
				return err
			}
			outlasted = found
		}
	}
	return turn.Refuse(turn.CodeBusy, "", "other gateways keep claiming this session: try again")
}

func (s *Session) writeChecked(ctx context.Context, decide Decision) error {
	var version uint64
	final := true // so is a failure before any decision
	err := s.writeIdle(ctx, func(state *projections.Session) ([]events.Event, error) {
		batch, err := decide(state)
		version, final = state.Version, len(batch) > 0
		return batch, err
	})
	if final {
		return err
	}
	syncErr := s.View(ctx, func(state *projections.Session) error {
		final = state.Version == version
		return nil
	})
	if syncErr != nil || final {
		return cmp.Or(syncErr, err)
	}
	return s.writeIdle(ctx, decide)
}

// Claim takes the session under a new epoch. The caller holds the turn lock.
func (s *Session) Claim(ctx context.Context) (claim Guard, err error) {
	err = s.Write(ctx, Idle, func(state *projections.Session) ([]events.Event, error) {
		if !state.Exists() {
			return nil, ErrDeleted
		}
		claim = Claim(state.ID, state.Epoch+1)
		return []events.Event{s.store.Event(&events.Claimed{Holder: s.store.Holder})}, nil
	})
	return claim, err
}

// SaveNotes writes the notes of a session that has gone quiet.
func (s *Session) SaveNotes(ctx context.Context) error {
	var notes []events.Event
	var id string
	return s.Write(ctx, Guard{}, func(state *projections.Session) ([]events.Event, error) {
		if notes == nil {
			notes, id = s.Notes, state.ID
			s.Notes = nil
		}
		if state.ID != id {
			return nil, nil
		}
		return notes, nil
	})
}
