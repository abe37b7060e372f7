// Package replay reruns an exported log, with no gateway, bus or model: as it was, to
// check it and tell its story, or through another engine, to see what that would change.
package replay

import (
	"errors"
	"fmt"
	"io"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/archive/logfile"
	"github.com/turnpipe/turnpipe/internal/archive/textfile"
	"github.com/turnpipe/turnpipe/internal/turn"
	_ "github.com/turnpipe/turnpipe/internal/wire/anthropic" // a log can name any renderer
	_ "github.com/turnpipe/turnpipe/internal/wire/responses" // a log can name any renderer
	_ "github.com/turnpipe/turnpipe/internal/wire/text"      // a log can name any renderer
	"github.com/turnpipe/turnpipe/projections"
)

// maxFileBytes bounds an export's text.
const maxFileBytes = 2 << 30

// ReadAll reads an export that is to be walked more than once.
func ReadAll(file io.Reader) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if len(text) > maxFileBytes {
		return nil, fmt.Errorf("the file is larger than the limit of %d bytes", maxFileBytes)
	}
	return text, err
}

// Moment is an event, with the session as that event has left it.
type Moment struct {
	events.Event
	// Line is where its frame begins in the file.
	Line    int
	Session *projections.Session
	// Body is the request of a [events.Planned], reproduced and checked against its hash. It is valid during the visit.
	Body []byte
}

// Walk folds an export as a gateway would, and shows each moment to visit. It stops at
// the first damage or error, and after the event with the id until, if that is set.
// A changed frame shows only at the next one, so its moments may have been visited.
func Walk(file io.Reader, until string, visit func(Moment) error) (*projections.Session, error) {
	return walker{until: until, visit: visit, prompts: &turn.Reproducer{}}.walk(file)
}

var errDone = errors.New("done")

// Fold is like [Walk], but rebuilds no prompt, and stops as soon as done is true.
func Fold(file io.Reader, done func(*projections.Session, events.Event) bool) error {
	_, err := walker{visit: func(m Moment) error {
		if done(m.Session, m.Event) {
			return errDone
		}
		return nil
	}}.walk(file)
	if errors.Is(err, errDone) {
		return nil
	}
	return err
}

func (w walker) walk(file io.Reader) (*projections.Session, error) {
	text, err := textfile.Open(file, maxFileBytes)
	if err != nil {
		return nil, err
	}
	defer text.Close()
	r, err := logfile.NewReader(text)
	if err != nil {
		return nil, err
	}
	w.s = &projections.Session{}
	w.s.Inherit(r.Header.Inheritance)
	for {
		before := r.Line
		record, err := r.Next()
		switch {
		case errors.Is(err, io.EOF) && w.until != "":
			return w.s, fmt.Errorf("the log has no event with the id %q", w.until)
		case errors.Is(err, io.EOF) && !w.s.Exists():
			return w.s, errors.New("the file holds no session")
		case errors.Is(err, io.EOF):
			return w.s, nil
		case err != nil:
			return w.s, err
		}
		record = record.Decoded()
		if frame, err := record.Decode(); err == nil && before > 0 && frame.Version == w.s.Version+1 && frame.Prev != w.s.Hash {
			return w.s, fmt.Errorf("line %d: frame %d does not have the hash that line %d gives it, so one of them has been changed", before, w.s.Version, r.Line)
		}
		if stopped, err := w.apply(record, r.Line); stopped || err != nil {
			return w.s, err
		}
	}
}

type walker struct {
	s     *projections.Session
	until string
	visit func(Moment) error
	// prompts is nil if they are not to be reproduced.
	prompts *turn.Reproducer
}

func (w walker) apply(record events.Record, line int) (stopped bool, err error) {
	damage := w.s.ApplyWhile(record, func(e events.Event) bool {
		m := Moment{Event: e, Line: line, Session: w.s}
		if plan, ok := e.Data.(*events.Planned); ok && w.prompts != nil {
			if m.Body, err = w.prompts.Reproduce(w.s, plan); err != nil {
				err = fmt.Errorf("line %d: prompt %s: %w", line, e.ID, err)
			}
		}
		if err == nil {
			err = w.visit(m)
		}
		stopped = e.ID == w.until
		return err == nil && !stopped
	})
	if damage != nil {
		err = fmt.Errorf("line %d: %w", line, damage)
	}
	return stopped, err
}
