package sessions

import (
	"context"
	"errors"
	"io"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/archive/logfile"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/projections"
)

// Prompt returns the request body of one model call, byte for byte. If as is set, it returns all that
// the model saw in that renderer's form instead.
//
// A plan says how it differs from the one before, so the log is folded again up to it. The session's latest
// is first tried on the session as it is now, since the body's hash shows whether that has changed too much.
func (st *Store) Prompt(ctx context.Context, name turn.Name, id string, as *wire.Renderer) (body []byte, err error) {
	render := func(state *projections.Session, plan *events.Planned) ([]byte, error) {
		if as == nil {
			return turn.Reproduce(state, plan)
		}
		prompt, err := turn.PromptOf(state, plan)
		if err != nil {
			return nil, err
		}
		body, _ := as.Render(prompt)
		return body, nil
	}
	err = st.Peek(ctx, name, func(state *projections.Session) error {
		latest := state.TurnPrompt(state.Version)
		if latest == nil || latest.ID != id {
			return nil
		}
		if body, _ = turn.Reproduce(state, latest.Plan); body != nil && as != nil { // the fold below reports a true failure
			body, _ = render(state, latest.Plan)
		}
		return nil
	})
	if err != nil || body != nil {
		return body, err
	}
	var plan *events.Planned
	then, err := st.Rewind(ctx, name, func(_ *projections.Session, e events.Event) bool {
		if e.ID == id {
			plan, _ = e.Data.(*events.Planned)
		}
		return e.ID == id
	})
	switch {
	case err != nil:
		return nil, err
	case plan == nil:
		return nil, turn.Refuse(turn.CodeNotFound, "id", "the session has no prompt with the id %q", id)
	}
	return render(then, plan)
}

// Rewind folds a session again, until reached is true of an event or the log ends.
func (st *Store) Rewind(ctx context.Context, name turn.Name, reached func(*projections.Session, events.Event) bool) (*projections.Session, error) {
	head, err := st.wholeHead(ctx, name)
	if err != nil {
		return nil, err
	}
	then, err := st.loader(ctx).Fold(head, head.Version, func(then *projections.Session, e events.Event) bool {
		return ctx.Err() != nil || reached(then, e)
	})
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	return then, readFailure(err)
}

// Inheritance returns what a fork of the session with that origin begins with.
func (st *Store) Inheritance(ctx context.Context, tenant string, origin events.Origin) (events.Inheritance, error) {
	inheritance, _, err := st.loader(ctx).FromParent(tenant, origin)
	return inheritance, readFailure(err)
}

// Export writes a session's whole log to out. It writes nothing of a damaged one.
func (st *Store) Export(ctx context.Context, name turn.Name, out io.Writer) error {
	head, err := st.wholeHead(ctx, name)
	if err != nil {
		return err
	}
	header := logfile.Header{Key: head.Key, SessionID: head.ID}
	if header.Inheritance, err = st.loader(ctx).Inheritance(head); err != nil {
		return readFailure(err)
	}
	w, err := logfile.NewWriter(out, header)
	if err != nil {
		return err
	}
	for record, err := range st.shard(head.Subject).Views.Log(head, head.Version) {
		if err != nil {
			return readFailure(err)
		}
		if err := w.Write(record); err != nil {
			return err
		}
	}
	return w.Close()
}

// wholeHead returns the head of a session that exists and is not damaged, once there is room to read all of it.
func (st *Store) wholeHead(ctx context.Context, name turn.Name) (head projections.Head, err error) {
	err = st.Peek(ctx, name, func(state *projections.Session) error {
		head = state.Head
		return nil
	})
	if err == nil { // the session in memory can be ahead of the projections
		err = Unavailable(st.shard(head.Subject).Views.AwaitOf(ctx, head.Subject, head.Seq))
	}
	if makeRoom := meterOf(ctx).Session; err == nil && makeRoom != nil {
		err = makeRoom(head.Subject)
	}
	return head, err
}

func readFailure(err error) error {
	switch {
	case errors.Is(err, projections.ErrDeleted):
		return turn.Refuse(turn.CodeNotFound, "key", "%v", err)
	case projections.IsStopped(err), errors.Is(err, ErrUnavailable):
		return err
	}
	return Unavailable(err)
}

// Advance folds the next frames of a session into a copy of it, which is empty at first. It reads
// only the projections, and takes none of the session's locks.
func (st *Store) Advance(ctx context.Context, s *projections.Session, head projections.Head, observe func(events.Event) error) error {
	const partBytes = 256 << 10
	if s.Version == 0 {
		inheritance, err := st.loader(ctx).Inheritance(head)
		if err != nil {
			return err
		}
		s.Inherit(inheritance)
	}
	records, err := st.shard(head.Subject).Views.Records(head.Subject, max(s.Version, max(1, head.Base)-1), partBytes)
	for i := 0; err == nil && i < len(records); i++ {
		var failure error
		err = s.ApplyWhile(records[i], func(e events.Event) bool {
			if s.Exists() {
				failure = observe(e)
			}
			return failure == nil
		})
		err = errors.Join(failure, err)
	}
	return err
}
