package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/turnpipe/turnpipe/events"
)

const (
	// restoredHeader holds a restored record's place in its backup.
	restoredHeader = "Pipeline-Restored"
	// noteSuffix ends a subject that no session can have.
	noteSuffix = ".note"
)

// Note is a record about a stream itself. The latest one is in force.
type Note struct {
	// Backup is the hash of the backup that was restored. Restoring says that not all
	// of it is there yet, so nobody may act on the records after this one.
	Backup    string `json:"backup,omitempty"`
	Restoring bool   `json:"restoring,omitempty"`
	// Offset is how many more sequences the stream has used than its frames' numbers
	// account for. A restored tombstone lowers it, and an accepted loss raises it, as does
	// a tombstone that had to be written twice.
	Offset int64 `json:"offset,omitempty"`
	// Seq is 0 if the stream has no note.
	Seq uint64 `json:"-"`
}

// IsNote reports whether a record is a [Note], and not a session's frame.
func IsNote(r events.Record) bool { return strings.HasSuffix(r.Subject, noteSuffix) }

func (l *Log) noteSubject() string { return fmt.Sprintf("pipeline.log.%x%s", l.cfg.Shard, noteSuffix) }

// Note returns the note that is in force.
func (l *Log) Note(ctx context.Context) (note Note, err error) {
	last, err := lastOf(ctx, l.cfg, l.stream, l.noteSubject())
	if err == nil && last.Sequence != 0 {
		note.Seq, err = last.Sequence, json.Unmarshal(last.Data, &note)
	}
	if err != nil {
		return note, fmt.Errorf("read the log's note: %w", err)
	}
	return note, nil
}

// SetNote stores a note after the one at note.Seq, or returns [ErrConflict].
func (l *Log) SetNote(ctx context.Context, note Note) (Note, error) {
	text, err := json.Marshal(note)
	if err == nil {
		note.Seq, err = l.Append(ctx, events.Record{Subject: l.noteSubject(), Data: text}, note.Seq)
	}
	return note, err
}

// Restore appends the record that has that place in a backup, unless it is there
// already. It returns [ErrConflict] if the subject ends with a record from elsewhere.
func (l *Log) Restore(ctx context.Context, r events.Record, place uint64) error {
	r = pack(r)
	for {
		last, err := lastOf(ctx, l.cfg, l.stream, r.Subject)
		if err != nil {
			return fmt.Errorf("read the end of the log: %w", err)
		}
		reached, err := strconv.ParseUint(last.Header.Get(restoredHeader), 10, 64)
		switch {
		case last.Sequence != 0 && err != nil:
			return ErrConflict
		case last.Sequence != 0 && reached >= place:
			return nil
		}
		if err := l.cfg.room(ctx, len(r.Data)+len(r.Body)); err != nil {
			return err
		}
		// A lost race is with an earlier run that has yet to stop, or shows in the next look.
		if _, err := l.publish(ctx, r, last.Sequence, nats.Header{restoredHeader: {strconv.FormatUint(place, 10)}}); !errors.Is(err, ErrConflict) {
			return err
		}
	}
}
