package main

import (
	"fmt"
	"io"
	"time"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/replay"
)

// timeline prints events, a line each, under their dates.
type timeline struct {
	out io.Writer
	day string
}

// print names the session, if it is given.
func (t *timeline) print(session string, e events.Event) error {
	detail := replay.Describe(e)
	if detail == "" {
		return nil
	}
	heading, at := "", e.Time().Local()
	if day := at.Format(time.DateOnly); day != t.day {
		heading, t.day = day+"\n", day
	}
	if session != "" {
		detail = "[" + session + "] " + detail
	}
	_, err := fmt.Fprintf(t.out, "%s  %s  %s  %-20s %s\n", heading, at.Format("15:04:05.000"), e.ID, e.Type(), oneLine(detail))
	return err
}
