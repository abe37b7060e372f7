package sessions

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/projections"
)

// lock is a mutex that serves its waiters first come, first served, and that a select can wait for.
type lock chan struct{}

func (l lock) try() bool {
	select {
	case l <- struct{}{}:
		return true
	default:
		return false
	}
}

func (s *Session) lockState() {
	if !s.stateLock.try() {
		defer s.waits()()
		s.stateLock <- struct{}{}
	}
}

func (s *Session) unlockState() { <-s.stateLock }

func (s *Session) waits() (woken func()) {
	if s.store.Waits == nil {
		return func() {}
	}
	return s.store.Waits()
}

// Session is a session in memory. Its state may lag the log: a write finds that out by losing
// its race, and a read chooses how fresh it has to be.
//
// The state may be trimmed. A look or a decision that returns [projections.ErrTrimmed] is called again
// with the whole one, which has other nodes. So between two of those, entries are known by their ids.
type Session struct {
	Subject string
	store   *Store
	shard   Shard

	// users, idleBytes and isUsed are the cache's.
	users, idleBytes int
	isUsed           bool
	// turnLock is held by the one request whose turn it is, and requests counts that
	// one and those waiting.
	turnLock lock
	requests atomic.Int32
	// running holds the id of the step that this process is running, if any.
	running atomic.Value
	// replacedAt is where the latest tombstone that [Store.Forget] was told of stands in the log.
	replacedAt atomic.Uint64
	// retryAt is the sweeper's, under the turn lock.
	retryAt time.Time

	// stateLock guards what follows. It is held across a write to the log, but never across a
	// call to an engine or a model. Others use the exported fields only in a look or a decision.
	stateLock  lock
	state      projections.Session
	trimmed    trimMark
	wholeUntil time.Time
	// refused holds the frames with which the running write has lost a race.
	refused []events.Frame
	// Current is false before the first sync, and after a write whose fate is unknown.
	Current bool
	// Notes are events that are not worth a write of their own. They join the next.
	Notes []events.Event
	Memo  Memo
	// delivering is open from when the turn lock's holder may claim the session, until it has
	// made the calls that engines are owed.
	delivering chan struct{}
	// runs holds the background maintenance that is running, by engine.
	runs map[string]*Run
}

// Memo is what a host remembers of a session that no frame records. It can do without.
type Memo struct {
	// HostModel is the model that a host last assembled for.
	HostModel string
	// LikelyBytes is a guess at the largest body that LikelyModel takes. It stays with the
	// session that was refused, since one odd refusal should not cost the others.
	LikelyModel string
	LikelyBytes int
	// Compacting is set while a step compacts.
	Compacting bool
	// Prompt is the work on the latest turn's prompt.
	Prompt turn.Memo
}

// Open returns the subject's session, which the caller must close.
func (st *Store) Open(subject string) *Session {
	return st.cache.get(subject, func() *Session {
		return &Session{Subject: subject, store: st, shard: st.shard(subject), turnLock: make(lock, 1), stateLock: make(lock, 1)}
	})
}

// Close lets the session leave memory.
func (s *Session) Close() {
	for !s.store.cache.put(s) {
		s.shrink()
	}
}

// shrink is for the session's last user. If another has come since, that one may be between two
// looks at the state, and will be the last.
func (s *Session) shrink() {
	if !s.stateLock.try() {
		return
	}
	defer s.unlockState()
	if !s.store.cache.hasOneUser(s) {
		return
	}
	if s.state.Exists() && s.state.Seq < s.replacedAt.Load() {
		s.state, s.Current, s.Notes = projections.Session{}, false, nil
	}
	s.trim()
}

// Forget has a session leave memory, once nobody is using it, if it is from before the tombstone
// at seq. Another host's deletion would otherwise leave it here until it was next asked for.
func (st *Store) Forget(subject string, seq uint64) {
	s := st.Open(subject)
	defer s.Close()
	s.replacedAt.Store(seq)
}

// Read calls look with the state as this process last saw it.
func (s *Session) Read(look func(*projections.Session)) {
	s.lockState()
	defer s.unlockState()
	look(&s.state)
}

// Look is like [Session.Read], for a look that may need the whole session.
func (s *Session) Look(ctx context.Context, look func(*projections.Session) error) error {
	return s.readAfter(ctx, func(context.Context) error { return nil }, look)
}

// Glance calls look with the state as the projections have it, or later. That seldom costs a round trip.
func (s *Session) Glance(ctx context.Context, look func(*projections.Session) error) error {
	return s.readAfter(ctx, s.approach, look)
}

// View calls look with the state as of every write that has been acknowledged to anyone.
func (s *Session) View(ctx context.Context, look func(*projections.Session) error) error {
	return s.readAfter(ctx, s.sync, look)
}

// Refresh brings the state up to date.
func (s *Session) Refresh(ctx context.Context) error {
	return s.View(ctx, func(*projections.Session) error { return nil })
}

func (s *Session) readAfter(ctx context.Context, update func(context.Context) error, look func(*projections.Session) error) error {
	s.lockState()
	defer s.unlockState()
	if err := update(ctx); err != nil {
		return err
	}
	return s.withEnough(ctx, func() error { return look(&s.state) })
}

// approach brings the state as far as the projections are, which spares most writes after
// another host's a lost race. It asks the log only if that host may not have finished.
func (s *Session) approach(ctx context.Context) error {
	if !s.Current || s.state.Damage != "" {
		return s.sync(ctx)
	}
	if s.shard.Views.AppliedOf(s.Subject) <= s.state.Seq {
		return nil
	}
	head, err := s.shard.Views.Head(s.Subject)
	if err != nil || head.Seq <= s.state.Seq {
		return Unavailable(err)
	}
	if head.ID != s.state.ID || head.Damage != "" || head.Step.ID != "" && !s.stepEndsSoon(ctx) {
		return s.sync(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	id := s.state.ID
	if err := s.load(ctx, head.Seq, s.isWantedWhole()); err != nil {
		return Unavailable(err)
	}
	if s.state.ID != id {
		s.Notes = nil
	}
	s.Current = true
	return s.state.Err()
}

// stepEndsSoon waits a moment for the projections to show no running step. A client that has
// just had a reply from another host can get here before the frame that holds the reply.
func (s *Session) stepEndsSoon(ctx context.Context) bool {
	const moment = 2 * time.Millisecond
	ctx, cancel := context.WithTimeout(ctx, moment)
	defer cancel()
	defer s.waits()()
	return s.shard.await(ctx, s.Subject, func(head *projections.Head) bool { return head.Step.ID == "" }) == nil
}

func (s *Session) sync(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	id := s.state.ID
	end, err := s.shard.Log.SubjectEnd(ctx, s.Subject)
	// JetStream also calls a subject empty when its last record is corrupt.
	if err == nil && (end != s.state.Seq || end == 0) {
		err = s.load(ctx, end, s.isWantedWhole())
	}
	if err != nil {
		return Unavailable(err)
	}
	if s.state.ID != id {
		s.Notes = nil
	}
	// That finding is made afresh each time, so that a wrong one cannot last.
	if s.state.Seq > end {
		err = s.checkEnd(ctx)
	}
	s.Current = err == nil
	return cmp.Or(err, s.state.Err())
}

// checkEnd is for a state that is ahead of what the log has just called its end. In a
// cluster that is usually a replica that applied a frame before its leader did.
func (s *Session) checkEnd(ctx context.Context) error {
	lost, err := s.shard.Log.Lost(ctx, s.Subject, s.state.Seq)
	if !lost {
		return Unavailable(err)
	}
	err = fmt.Errorf("%w: its last frame, number %d, is missing", projections.ErrDamaged, s.state.Version)
	if s.store.workErrors.isNews(err) {
		s.store.cfg.Logger.Error("a session is stopped", "subject", s.Subject, "error", err)
	}
	return err
}

// Receipt returns what became of a client's key, as of the state or later. It is for a look or a decision.
func (s *Session) Receipt(ctx context.Context, key string) (receipt projections.Receipt, err error) {
	if key == "" || !s.state.Exists() {
		return receipt, nil
	}
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	if err = s.shard.Views.AwaitOf(ctx, s.Subject, s.state.Seq); err == nil {
		receipt, err = s.shard.Views.Receipt(s.Subject, key)
	}
	return receipt, Unavailable(err)
}

// Frame returns the session's frame with that version, or a zero one if it has been deleted since.
func (s *Session) Frame(ctx context.Context, version uint64) (events.Frame, error) {
	if err := s.shard.catchUp(ctx, s.Subject); err != nil {
		return events.Frame{}, err
	}
	frame, err := s.shard.Views.Frame(s.Subject, version)
	return frame, Unavailable(err)
}
