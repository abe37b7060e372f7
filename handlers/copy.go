package handlers

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/archive/logfile"
	"github.com/turnpipe/turnpipe/internal/archive/textfile"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/projections"
)

// Restoration says what has become of an export.
type Restoration struct {
	// Added is false if the session held all of it already.
	Added bool
	// Messages and Compactions are the export's.
	Messages, Compactions int
	// Warning, if set, reports a torn last line.
	Warning string
}

// Restore makes a new session from an export. It is one write, so all of it is there or none.
func (p *Pipeline) Restore(ctx context.Context, name turn.Name, file *logfile.Reader) (r Restoration, _ error) {
	exported := turn.NewCopy(file.Header.Inheritance)
	switch err := readExport(file, exported); {
	case errors.Is(err, logfile.ErrTorn) && !exported.Source.Exists():
		return r, turn.Refuse(turn.CodeInvalid, "body", "%v, which is part of the session's first frame, so there is nothing to import", err)
	case errors.Is(err, logfile.ErrTorn):
		r.Warning = fmt.Sprintf("%v. The frames before it are imported, and the last of them cannot be checked.", err)
	case errors.Is(err, textfile.ErrTooLarge):
		return r, err
	case err != nil:
		return r, turn.Refuse(turn.CodeInvalid, "body", "%v", err)
	}
	r.Messages, r.Compactions = exported.Source.Length, exported.Source.Compactions
	err := p.change(ctx, name, func(state *projections.Session) ([]events.Event, error) {
		batch, err := exported.Restore(state, p.Env, name)
		r.Added = len(batch) > 0
		return batch, err
	})
	return r, err
}

func readExport(file *logfile.Reader, into *turn.Copy) error {
	for {
		record, err := file.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := into.Add(record); err != nil {
			return fmt.Errorf("line %d: %w", file.Line, err)
		}
	}
}

// Fork makes a new session with the transcript that another had right after an event,
// or has now if at is empty. At can also be an entry, for the end of its turn.
func (p *Pipeline) Fork(ctx context.Context, parent turn.Name, at, key string) error {
	found, later := at == "", 0
	then, err := p.Rewind(ctx, parent, func(then *projections.Session, e events.Event) bool {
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
	return p.change(ctx, name, func(state *projections.Session) ([]events.Event, error) {
		return turn.Fork(state, then, len(then.Path)-later, p.Env, name)
	})
}

// Import adds what a session lacks of another tool's transcript. It is one write, so
// all of it is there or none.
func (p *Pipeline) Import(ctx context.Context, name turn.Name, t turn.Transcript) (merged turn.Merged, _ error) {
	owed := p.owedEngine(ctx, name).Owed
	err := p.change(ctx, name, func(state *projections.Session) (batch []events.Event, err error) {
		batch, merged, err = t.Merge(state, p.Env, name, owed)
		return batch, err
	})
	return merged, err
}
