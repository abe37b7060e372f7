package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/gateway"
	"github.com/turnpipe/turnpipe/internal/work"
)

// A tail that is cut off tries again this often, and this many times in a row.
const (
	tailRetry    = time.Second
	tailAttempts = 30
)

func tailCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "tail [KEY]", Short: "Follow a session's events as they happen, or those of every session",
		Long: `Follow a session's events as they happen, until it is deleted, or those of every session.

If the gateway goes away, this waits up to 30 seconds for it. Only the tail of one session
then catches up on what it missed.`,
		Args: takesBetween(0, 1),
	}
	c := newClient(cmd)
	last := cmd.Flags().Uint64("last", 10, "begin with this many of the session's latest frames")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		t := &tail{client: c, timeline: timeline{out: cmd.OutOrStdout()}, notices: cmd.ErrOrStderr(), path: "/api/v1/events?follow=true"}
		if len(args) > 0 {
			s, err := call[gateway.Session](cmd.Context(), c, http.MethodGet, sessionPath(args[0], ""), nil)
			if err != nil {
				return err
			}
			t.path, t.cursor = sessionPath(args[0], "/events?follow=true"), strconv.FormatUint(s.Frames-min(s.Frames, *last), 10)
		}
		return t.run(cmd.Context())
	}
	return cmd
}

type tail struct {
	*client
	timeline     timeline
	notices      io.Writer
	path, cursor string
}

// run outlasts a gateway's restart. A tail of one session then misses nothing.
func (t *tail) run(ctx context.Context) error {
	for attemptsLeft := 0; ; attemptsLeft-- {
		resp, err := t.send(ctx, http.MethodGet, t.path+"&cursor="+t.cursor, nil)
		if err == nil {
			err, attemptsLeft = t.follow(resp.Body), tailAttempts
			if _ = resp.Body.Close(); err != nil {
				return err
			}
		}
		switch {
		case ctx.Err() != nil:
			return nil //nolint:nilerr // that is how a tail ends
		case attemptsLeft == 0:
			return err
		case err == nil:
			fmt.Fprintln(t.notices, "The gateway has gone. Trying again.")
		}
		_ = work.Sleep(ctx, tailRetry) // the next attempt sees why it ended
	}
}

// follow returns nil when the stream ends or breaks.
func (t *tail) follow(stream io.Reader) error {
	for lines := bufio.NewReader(stream); ; {
		line, broken := lines.ReadBytes('\n')
		if broken != nil {
			return nil //nolint:nilerr // the caller connects again
		}
		switch field, value, _ := bytes.Cut(bytes.TrimSpace(line), []byte(": ")); string(field) {
		case "id":
			t.cursor = string(value)
		case "data":
			if err := t.show(value); err != nil {
				return err
			}
		}
	}
}

func (t *tail) show(data []byte) error {
	if failure := gjson.GetBytes(data, "error"); failure.Get("code").Str == "unavailable" {
		return nil
	} else if failure.Exists() {
		return errors.New(failure.Get("message").Str)
	}
	if t.asJSON {
		_, err := fmt.Fprintf(t.timeline.out, "%s\n", data)
		return err
	}
	var e events.Event
	if err := json.Unmarshal(data, &e); err != nil {
		return err
	}
	return t.timeline.print(gjson.GetBytes(data, "session").Str, e)
}
