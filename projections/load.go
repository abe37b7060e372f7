package projections

import (
	"errors"
	"fmt"
	"iter"

	"github.com/turnpipe/turnpipe/events"
)

// LoadBytes is how much of a session's log is read at a time.
const LoadBytes = 4 << 20

// ErrDeleted ends the reading of a session that has been replaced by its tombstone.
var ErrDeleted = errors.New("the session was deleted while it was being read")

// Log yields the records of the session that head describes, through the frame with that version.
func (db *DB) Log(head Head, through uint64) iter.Seq2[events.Record, error] {
	return func(yield func(events.Record, error) bool) {
		for version := max(1, head.Base) - 1; version < through; {
			records, err := db.Records(head.Subject, version, LoadBytes)
			now, headErr := db.Head(head.Subject)
			err = errors.Join(err, headErr)
			if err == nil && now.Base != head.Base {
				err = ErrDeleted
			} else if err == nil && len(records) == 0 {
				err = fmt.Errorf("%w: frame %d of %q is missing", ErrDamaged, version+1, head.Key)
			}
			if err != nil {
				yield(events.Record{}, err)
				return
			}
			for _, r := range records[:min(uint64(len(records)), through-version)] {
				if !yield(r, nil) {
					return
				}
				version++
			}
		}
	}
}

// Frame returns the subject's frame with that version, or a zero one if there is none.
func (db *DB) Frame(subject string, version uint64) (events.Frame, error) {
	records, err := db.Records(subject, version-1, 0)
	if err != nil || len(records) == 0 {
		return events.Frame{}, err
	}
	frame, err := records[0].Decode()
	if frame.Version != version {
		return events.Frame{}, err
	}
	return frame, err
}

// Loader folds whole sessions. It returns the projections that hold a subject, once they are up to date.
type Loader func(subject string) (*DB, error)

// Fold returns a session as it was after the frame with that version, or after the first
// event of which reached is true. Reached may be nil.
func (l Loader) Fold(head Head, through uint64, reached func(*Session, events.Event) bool) (*Session, error) {
	inheritance, err := l.Inheritance(head)
	if err != nil {
		return nil, err
	}
	db, err := l(head.Subject)
	if err != nil {
		return nil, err
	}
	s, more := &Session{}, true
	s.Inherit(inheritance)
	for r, err := range db.Log(head, through) {
		if err == nil {
			err = s.ApplyWhile(r, func(e events.Event) bool {
				more = reached == nil || !s.Exists() || !reached(s, e)
				return more
			})
		}
		if err != nil || !more {
			return s, err
		}
	}
	return s, nil
}

// Inheritance returns what a fork began with: from its parent's log, or from its own if it has a
// copy. If that is nowhere, the fork's fold finds it damaged.
func (l Loader) Inheritance(head Head) (none events.Inheritance, _ error) {
	if head.Origin == nil || head.Origin.Frame == 0 {
		return none, nil
	}
	if head.Detached == 0 {
		inheritance, found, err := l.FromParent(head.Tenant, *head.Origin)
		if found || err != nil && !errors.Is(err, ErrDamaged) {
			return inheritance, err
		}
	}
	// The parent may have been deleted just now, which gives its forks their copies first.
	db, head, err := l.head(head.Subject)
	if err != nil || head.Detached == 0 {
		return none, err
	}
	frame, err := db.Frame(head.Subject, head.Detached)
	for _, e := range frame.Events {
		if detached, ok := e.Data.(*events.Detached); ok {
			return detached.Inheritance, nil
		}
	}
	return none, err
}

// FromParent returns what a fork with that origin begins with, if its parent still has that.
func (l Loader) FromParent(tenant string, origin events.Origin) (none events.Inheritance, found bool, _ error) {
	if origin.Frame == 0 {
		return none, true, nil
	}
	_, parent, err := l.head(origin.Parent(tenant))
	// A parent is less deep than its child, which bounds the recursion.
	if err != nil || parent.ID != origin.SessionID || parent.Tenant != tenant || parent.Origin != nil && parent.Origin.Depth >= origin.Depth {
		return none, false, err
	}
	then, err := l.Fold(parent, origin.Frame, nil)
	switch {
	case errors.Is(err, ErrDeleted):
		return none, false, nil
	case err != nil:
		return none, false, fmt.Errorf("in its parent %q: %w", parent.Key, err)
	}
	return then.Inheritance(), true, nil
}

func (l Loader) head(subject string) (db *DB, head Head, err error) {
	if db, err = l(subject); err == nil {
		head, err = db.Head(subject)
	}
	return db, head, err
}
