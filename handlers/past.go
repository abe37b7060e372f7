package handlers

import (
	"cmp"
	"context"
	"errors"
	"io"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/logfile"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/projections"
)

// Prompt returns the request body of one model call, byte for byte. A plan says
// how it differs from the one before, so the log is folded again up to it.
func (p *Pipeline) Prompt(ctx context.Context, name turn.Name, id string) ([]byte, error) {
	var plan *events.Planned
	then, err := p.rewind(ctx, name, func(_ *projections.Session, e events.Event) bool {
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
	return turn.Reproduce(then, plan)
}

// Fork makes a new session with the transcript that another had right after an event,
// or has now if at is empty. At can also be an entry, for the end of its turn.
func (p *Pipeline) Fork(ctx context.Context, parent turn.Name, at, key string) error {
	found, later := at == "", 0
	then, err := p.rewind(ctx, parent, func(then *projections.Session, e events.Event) bool {
		if at == "" {
			return false
		}
		if entry := then.Node(at); then.OnPath(entry) {
			found, later = true, turn.LaterTurns(then, entry, e)
		}
		found = found || e.ID == at
		return found
	})
	switch {
	case err != nil:
		return err
	case !found:
		return turn.Refuse(turn.CodeNotFound, "at", "the session has no event or entry with the id %q", at)
	}
	name := turn.Name{Tenant: parent.Tenant, Key: key}
	return p.create(ctx, name, func(state *projections.Session) ([]events.Event, error) {
		return turn.Fork(state, then, len(then.Path)-later, p.env, name)
	})
}

// Export writes a session's whole log to out. It writes nothing of a damaged one.
func (p *Pipeline) Export(ctx context.Context, name turn.Name, out io.Writer) error {
	head, err := p.wholeHead(ctx, name)
	if err != nil {
		return err
	}
	header := logfile.Header{Key: head.Key, SessionID: head.ID}
	if header.Inheritance, err = p.inheritance(ctx, head); err != nil {
		return err
	}
	w, err := logfile.NewWriter(out, header)
	if err != nil {
		return err
	}
	err = p.eachRecord(head, head.Version, func(r events.Record) (bool, error) { return true, w.Write(r) })
	if err != nil {
		return err
	}
	return w.Close()
}

// wholeHead returns the head of a session that exists and is not damaged.
func (p *Pipeline) wholeHead(ctx context.Context, name turn.Name) (head projections.Head, err error) {
	err = p.View(ctx, name, func(state *projections.Session) error {
		head = state.Head
		return nil
	})
	if err == nil { // the session in memory can be ahead of the projections
		err = unavailable(p.shard(head.Subject).Views.Await(ctx, head.Seq))
	}
	return head, err
}

// rewind folds a session again, until reached is true of an event or the log ends.
func (p *Pipeline) rewind(ctx context.Context, name turn.Name, reached func(*projections.Session, events.Event) bool) (*projections.Session, error) {
	head, err := p.wholeHead(ctx, name)
	if err != nil {
		return nil, err
	}
	return p.refold(ctx, head, head.Version, reached)
}

// asOf folds a session again, through the frame with that version. The result
// does not exist if the session has since been deleted.
func (p *Pipeline) asOf(ctx context.Context, subject string, version uint64) (*projections.Session, error) {
	sh := p.shard(subject)
	if err := sh.catchUp(ctx, subject); err != nil {
		return nil, err
	}
	head, err := sh.Views.Head(subject)
	if err != nil || head.Base >= version {
		return &projections.Session{}, unavailable(err)
	}
	then, err := p.refold(ctx, head, version, func(*projections.Session, events.Event) bool { return false })
	if errors.Is(err, errDeletedMeanwhile) {
		return &projections.Session{}, nil
	}
	return then, err
}

func (p *Pipeline) refold(ctx context.Context, head projections.Head, through uint64, reached func(*projections.Session, events.Event) bool) (*projections.Session, error) {
	then := &projections.Session{}
	inheritance, err := p.inheritance(ctx, head)
	if err != nil {
		return nil, err
	}
	then.Inherit(inheritance)
	more := true
	err = p.eachRecord(head, through, func(r events.Record) (bool, error) {
		err := then.ApplyWhile(r, func(e events.Event) bool {
			more = !then.Exists() || !reached(then, e)
			return more
		})
		return more, cmp.Or(err, ctx.Err())
	})
	return then, err
}

var errDeletedMeanwhile = turn.Refuse(turn.CodeNotFound, "key", "the session was deleted while it was being read")

// eachRecord visits the records of the log that head describes, through the frame with
// that version, for as long as visit wants more.
func (p *Pipeline) eachRecord(head projections.Head, through uint64, visit func(events.Record) (more bool, _ error)) error {
	views := p.shard(head.Subject).Views
	for version := max(1, head.Base) - 1; version < through; {
		records, err := views.Records(head.Subject, version, loadBytes)
		now, headErr := views.Head(head.Subject)
		switch err = errors.Join(err, headErr); {
		case err == nil && now.Base != head.Base:
			return errDeletedMeanwhile
		case err != nil || len(records) == 0:
			return unavailable(cmp.Or(err, errors.New("the projections lack a frame")))
		}
		for _, r := range records[:min(uint64(len(records)), through-version)] {
			if more, err := visit(r); !more || err != nil {
				return err
			}
			version++
		}
	}
	return nil
}
