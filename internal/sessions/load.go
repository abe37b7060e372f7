package sessions

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/projections"
)

const (
	// defaultTrimBytes is for [Config.TrimBytes].
	defaultTrimBytes = 512 << 10
	// A session that was needed whole stays so for keepWhole, since its reader usually asks for another page.
	keepWhole = time.Minute
)

// trimMark is what a session was like when it was last trimmed.
type trimMark struct {
	id    string
	bytes int
	// A compaction frees memory twice: when it is made, and when a prompt has replaced the last one with the old context.
	compactions, prompted int
}

func trimMarkOf(state *projections.Session) trimMark {
	return trimMark{state.ID, state.Bytes, state.Compactions, state.CompactionsPrompted()}
}

// load applies what the projections have, once they have the record at end. A session that is not
// in memory begins with its snapshot, unless the whole is wanted.
func (s *Session) load(ctx context.Context, end uint64, whole bool) error {
	views := s.shard.Views
	if err := views.AwaitOf(ctx, s.Subject, end); err != nil {
		return err
	}
	head, err := views.Head(s.Subject)
	if err != nil {
		return err
	}
	if s.state.Version == 0 && !whole {
		if snapshot := views.Snapshot(head); snapshot != nil {
			s.state, s.trimmed = *snapshot, trimMarkOf(snapshot)
		}
	}
	if head.ID != s.state.ID {
		inheritance, err := s.store.loader(ctx).Inheritance(head)
		if err != nil {
			return err
		}
		s.state.Inherit(inheritance)
	}
	for s.state.Version < head.Version {
		records, err := views.RecordsToApply(s.Subject, s.state.Version, projections.LoadBytes)
		if err != nil {
			return err
		}
		failed := slices.ContainsFunc(records, func(r events.Record) bool { return s.state.Apply(r) != nil })
		if failed && s.state.IsTrimmed() { // only the whole session can tell whether its log is damaged
			s.forget()
			return s.load(ctx, end, true)
		}
		if failed || len(records) == 0 {
			break
		}
	}
	if head.Damage != "" && s.state.Version <= head.Version {
		s.state.Damage, s.state.TooNew, s.state.Seq = head.Damage, head.TooNew, head.Seq
	}
	return nil
}

// forget drops a trimmed state, for the whole one to be loaded.
func (s *Session) forget() {
	s.state, s.Current = projections.Session{}, false
	s.wantWhole()
}

// loadWhole replaces a trimmed state by the whole one, as of the same frame or a later one.
func (s *Session) loadWhole(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	trimmed, current := s.state, s.Current
	s.forget()
	if err := s.load(ctx, trimmed.Seq, true); err != nil {
		if trimmed.Damage == "" { // a running step goes on with it
			s.state, s.Current = trimmed, current
		}
		return Unavailable(err)
	}
	if s.state.ID != trimmed.ID {
		s.Notes = nil
	}
	s.Current = current
	return s.state.Err()
}

// withEnough calls use again with the whole session, if a trimmed one has not been enough for it.
func (s *Session) withEnough(ctx context.Context, use func() error) error {
	err := use()
	if !errors.Is(err, projections.ErrTrimmed) {
		return err
	}
	if err := s.loadWhole(ctx); err != nil {
		return err
	}
	return use()
}

// WantWhole is for before a look or a decision that asks for [projections.Session.Whole]. It keeps
// the session from being trimmed for a while, and spares the loading of its snapshot.
func (s *Session) WantWhole() { s.Read(func(*projections.Session) { s.wantWhole() }) }

func (s *Session) wantWhole() { s.wholeUntil = s.store.Now().Add(keepWhole) }

func (s *Session) isWantedWhole() bool {
	return !s.wholeUntil.IsZero() && s.store.Now().Before(s.wholeUntil)
}

// trim is for the session's only user, who holds the state lock. It trims a session and saves its snapshot
// when it has grown by a quarter or has been compacted, so that costs each turn the same however long the log is.
func (s *Session) trim() {
	state, mark, least := &s.state, s.trimmed, s.store.cfg.TrimBytes
	if mark.id != state.ID {
		mark = trimMark{}
	}
	if !state.Exists() || state.Damage != "" || !s.Current || mark.id == "" && state.Bytes < least {
		return
	}
	compacted := state.Compactions != mark.compactions || state.CompactionsPrompted() != mark.prompted
	changed := compacted || state.Bytes-mark.bytes >= max(least, mark.bytes/4)
	staysWhole := !state.IsTrimmed() && s.isWantedWhole() && s.store.cache.canHold(state.Bytes)
	if !changed && (state.IsTrimmed() || staysWhole) {
		return
	}
	trimmed := state.Trimmed()
	if changed {
		s.saveSnapshot(trimmed)
	}
	if !staysWhole {
		s.state = *trimmed
	}
	s.trimmed = trimMarkOf(&s.state)
}

// saveSnapshot leaves the slow part to the background. Without the snapshot a session only takes longer to load.
func (s *Session) saveSnapshot(trimmed *projections.Session) {
	st, views := s.store, s.shard.Views
	snapshot, err := trimmed.Snapshot()
	if s.Report("make a session's snapshot", err); snapshot == nil {
		return
	}
	seq := trimmed.Seq
	st.Background(st.Go, func() {
		if views.AwaitOf(st.ctx, s.Subject, seq) == nil {
			_ = views.SaveSnapshot(snapshot) // the follower reports a file that cannot be written
		}
	})
}
