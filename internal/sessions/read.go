package sessions

import (
	"context"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/projections"
)

// View calls look with the whole of a session that exists, as of every acknowledged write. Look
// must be quick, and keep nothing that can change. It is not called for a damaged
// session, whose transcript may not be whole.
func (st *Store) View(ctx context.Context, name turn.Name, look func(*projections.Session) error) error {
	s := st.Open(name.Subject())
	defer s.Close()
	s.WantWhole()
	return st.Peek(ctx, name, func(state *projections.Session) error {
		if err := state.Whole(); err != nil {
			return err
		}
		return look(state)
	})
}

// Peek is like [Store.View], but the session may be trimmed, as in [Session].
func (st *Store) Peek(ctx context.Context, name turn.Name, look func(*projections.Session) error) error {
	s := st.Open(name.Subject())
	defer s.Close()
	return s.View(ctx, func(state *projections.Session) error {
		if !state.Exists() {
			return NotFound(name)
		}
		return look(state)
	})
}

// Frames returns the next frames of a session's log after the one with that
// version, up to about maxBytes, and whether there are more. A damaged log is
// read as far as it is whole, and then gives its error.
func (j Journal) Frames(ctx context.Context, name turn.Name, after uint64, maxBytes int) (frames []events.Frame, more bool, err error) {
	head, err := j.Find(ctx, name)
	if err != nil {
		return nil, false, err
	}
	after = max(after, head.Base)
	if after >= head.Version {
		return nil, false, head.Err()
	}
	views := j.shard(head.Subject).Views
	if makeRoom := meterOf(ctx).Frames; makeRoom != nil {
		size, err := views.RecordBytes(name.Subject(), after, maxBytes)
		if err != nil {
			return nil, false, Unavailable(err)
		}
		if err := makeRoom(size); err != nil {
			return nil, false, err
		}
	}
	records, err := views.Records(name.Subject(), after, maxBytes)
	for i := 0; err == nil && i < len(records); i++ {
		var frame events.Frame
		frame, err = records[i].Decode()
		frames, after = append(frames, frame), frame.Version
	}
	return frames, after < head.Version || head.Damage != "", Unavailable(err)
}

// AwaitFrame returns once the session's log has a frame after the one with that
// version, or is damaged.
func (j Journal) AwaitFrame(ctx context.Context, name turn.Name, after uint64) error {
	subject := name.Subject()
	return j.shard(subject).await(ctx, subject, func(head *projections.Head) bool { return head.Version > after || head.Damage != "" })
}

// Find returns a session's head, once the projections have all of its log.
func (j Journal) Find(ctx context.Context, name turn.Name) (head projections.Head, err error) {
	sh := j.shard(name.Subject())
	if err := sh.catchUp(ctx, name.Subject()); err != nil {
		return head, err
	}
	head, err = sh.Views.Head(name.Subject())
	if err == nil && !head.Exists() && head.Damage == "" {
		return head, NotFound(name)
	}
	return head, Unavailable(err)
}

// NotFound refuses a request for a session that does not exist.
func NotFound(name turn.Name) error {
	return turn.Refuse(turn.CodeNotFound, "key", "no session has the key %q", name.Key)
}
