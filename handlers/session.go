package handlers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/projections"
	"github.com/turnpipe/turnpipe/store"
)

const (
	// maxConflicts is how many races for a session's log one write may lose.
	maxConflicts = 16
	// syncTimeout bounds the wait for the projections to reach a session's end.
	syncTimeout = 30 * time.Second
	// loadBytes is how much of a session's log is read at a time.
	loadBytes = 4 << 20
)

// session is a session in memory. Its state may lag the log: a write finds that
// out by losing its race, and a read has to [session.sync] first.
type session struct {
	p       *Pipeline
	subject string

	// users and idleBytes are the cache's.
	users, idleBytes int
	// floor is held by the one request whose turn it is, and requests counts that
	// one and those waiting.
	floor    chan struct{}
	requests atomic.Int32
	// running holds the id of the step that this process is running, if any.
	running atomic.Value
	// likely and retryAt belong to whoever has the floor.
	likely  likelyBytes
	retryAt time.Time

	// mu guards what follows. It is held across a write to the log, but never
	// across a call to an engine or a model.
	mu    sync.Mutex
	state projections.Session
	// current is false before the first sync, and after a write whose fate is unknown.
	current bool
	// hostModel is the model that a host last assembled for, which no frame records.
	hostModel string
	// notes are events that are not worth a write of their own.
	notes []events.Event
	// paying is open from when the floor's holder may claim, until it has made the calls it owes.
	paying chan struct{}
	// maintaining holds the background maintenance that is running, by engine.
	maintaining map[string]*maintenance
}

// likelyBytes is a guess at the largest body that a model takes. It stays with the
// session that was refused, since one odd refusal should not cost the others.
type likelyBytes struct {
	model string
	bytes int
}

// open returns the subject's session, which the caller must close.
func (p *Pipeline) open(subject string) *session {
	return p.sessions.get(subject, func() *session {
		return &session{p: p, subject: subject, floor: make(chan struct{}, 1)}
	})
}

func (s *session) close() { s.p.sessions.put(s) }

// read calls look with the state as this process last saw it.
func (s *session) read(look func(*projections.Session)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	look(&s.state)
}

// refresh is [session.sync] for those who do not hold mu.
func (s *session) refresh(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.sync(ctx)
}

// decision returns the events to append to a session that is in the given state.
// It is called again if another writer gets in first.
type decision func(*projections.Session) ([]events.Event, error)

// write appends what decide returns as one frame, and applies it. When it returns
// nil, the frame is durable.
func (s *session) write(ctx context.Context, decide decision) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for range maxConflicts {
		if err := s.approach(ctx); err != nil {
			return err
		}
		batch, err := decide(&s.state)
		if err != nil || len(batch) == 0 {
			return err
		}
		if s.state.Exists() {
			batch = slices.Concat(s.notes, batch)
		} else {
			batch = slices.Concat(batch, s.notes) // it begins by creating the session
		}
		record, err := s.state.NextFrame(batch).Encode(s.subject)
		if err != nil {
			return err
		}
		// A client that goes away must not leave the write's fate unknown.
		record.Seq, err = s.append(context.WithoutCancel(ctx), record)
		if err := s.appended(record, err); !errors.Is(err, store.ErrConflict) {
			return err
		}
	}
	return turn.Refuse(turn.CodeBusy, "", "other gateways won %d races in a row for this session: try again", maxConflicts)
}

// record writes events that depend on nothing in the state.
func (s *session) record(ctx context.Context, h hold, all ...events.Data) error {
	return s.writeUnder(ctx, h, func(*projections.Session) (batch []events.Event, _ error) {
		for _, data := range all {
			batch = append(batch, s.p.env.Event(data))
		}
		return batch, nil
	})
}

// appended takes the outcome of an append. The state comes from decoding the
// record, so it cannot differ from what a restart would find.
func (s *session) appended(record events.Record, err error) error {
	if s.current = err == nil; errors.Is(err, store.ErrConflict) {
		return err
	}
	if s.p.writeErrors.isNews(err) {
		s.p.cfg.Logger.Error("could not write to the log", "error", err)
	}
	if err != nil {
		return unavailable(err)
	}
	compactions := s.state.Compactions
	s.notes, err = nil, s.state.Apply(record)
	s.p.metrics.compactions.Add(float64(max(0, s.state.Compactions-compactions)))
	return err
}

// approach syncs if the projections show that the state is behind, which spares most
// writes after another gateway's a lost race. The caller holds mu.
func (s *session) approach(ctx context.Context) error {
	if !s.current || s.state.Damage != "" {
		return s.sync(ctx)
	}
	if s.shard().Views.Applied() <= s.state.Seq {
		return nil
	}
	if head, err := s.shard().Views.Head(s.subject); err != nil || head.Seq <= s.state.Seq {
		return unavailable(err)
	}
	return s.sync(ctx)
}

// sync brings the state up to every write that has been acknowledged to anyone.
// The caller holds mu.
func (s *session) sync(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	id := s.state.ID
	end, err := s.shard().Log.SubjectEnd(ctx, s.subject)
	// JetStream also calls a subject empty when its last record is corrupt.
	if err == nil && (end != s.state.Seq || end == 0) {
		err = s.load(ctx, end)
	}
	if err != nil {
		return unavailable(err)
	}
	if s.state.ID != id {
		s.notes = nil
	}
	// That finding is made afresh each time, so that a wrong one cannot last.
	if s.state.Seq > end {
		err = s.checkEnd(ctx)
	}
	s.current = err == nil
	return cmp.Or(err, s.state.Err())
}

// load applies what the projections have, once they have the record at end.
func (s *session) load(ctx context.Context, end uint64) error {
	views := s.shard().Views
	if err := views.Await(ctx, end); err != nil {
		return err
	}
	head, err := views.Head(s.subject)
	if err == nil && head.ID != s.state.ID {
		var inheritance events.Inheritance
		inheritance, err = s.p.inheritance(ctx, head)
		s.state.Inherit(inheritance)
	}
	for err == nil && s.state.Version < head.Version {
		var records []events.Record
		records, err = views.Records(s.subject, s.state.Version, loadBytes)
		if len(records) == 0 || slices.ContainsFunc(records, func(r events.Record) bool { return s.state.Apply(r) != nil }) {
			break
		}
	}
	if err != nil {
		return err
	}
	if head.Damage != "" && s.state.Version <= head.Version {
		s.state.Damage, s.state.TooNew, s.state.Seq = head.Damage, head.TooNew, head.Seq
	}
	return nil
}

// checkEnd is for a state that is ahead of what the log has just called its end. In a
// cluster that is usually a replica that applied a frame before its leader did.
func (s *session) checkEnd(ctx context.Context) error {
	lost, err := s.shard().Log.Lost(ctx, s.subject, s.state.Seq)
	if !lost {
		return unavailable(err)
	}
	err = fmt.Errorf("%w: its last frame, number %d, is missing", projections.ErrDamaged, s.state.Version)
	if s.p.workErrors.isNews(err) {
		s.p.cfg.Logger.Error("a session is stopped", "subject", s.subject, "error", err)
	}
	return err
}

// receipt returns what became of a client's key, as of the state or later. The
// caller holds mu.
func (s *session) receipt(ctx context.Context, key string) (receipt projections.Receipt, err error) {
	if key == "" || !s.state.Exists() {
		return receipt, nil
	}
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	if err = s.shard().Views.Await(ctx, s.state.Seq); err == nil {
		receipt, err = s.shard().Views.Receipt(s.subject, key)
	}
	return receipt, unavailable(err)
}

func unavailable(err error) error {
	if err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	return fmt.Errorf("%w: %w", ErrUnavailable, err)
}
