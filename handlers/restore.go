package handlers

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/logfile"
	"github.com/turnpipe/turnpipe/internal/textfile"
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
	err := p.create(ctx, name, func(state *projections.Session) ([]events.Event, error) {
		batch, err := exported.Restore(state, p.env, name)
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

// create is for a decision that writes only to a session that does not exist.
func (p *Pipeline) create(ctx context.Context, name turn.Name, decide decision) error {
	v, err := p.enter(ctx, name)
	if err != nil {
		return err
	}
	defer v.leave()
	if err := v.refresh(ctx); err != nil {
		return err
	}
	return v.write(ctx, decide)
}
