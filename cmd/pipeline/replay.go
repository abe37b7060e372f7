package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/replay"
	"github.com/turnpipe/turnpipe/internal/replay/explain"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/projections"
)

// replayFlags are those that every kind of replay has.
type replayFlags struct {
	until, prompt, find string
	asJSON              bool
}

func replayCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "replay FILE [-- COMMAND...]", Short: "Check an export and print its timeline, with no gateway or model",
		Long: `Check an export and print its timeline, with no gateway or model.

It checks the hash chain, folds every event, and rebuilds every prompt against its hash.
At the first damage it says where that is, and exits with 1. FILE can be -.

With --engine, --context-window or another limit, it reruns the turns instead, and shows
how each prompt would differ. An engine that is not built in runs on a scratch bus, as
the command after --, or as a worker that you start with the URL that is printed.

You have two minutes to start that worker. It sees a new session id and the recorded key.
With --until, that event's own frame and the rest of the file are not checked.

In a rerun:
  - Figures are "recorded -> rerun". Cacheable is the share of a prompt that repeats the start of
    the previous one, in whole messages. Limits default to each prompt's recorded ones. A log of
    format 1 has none, so repeat those that its gateway had.
  - Requests, replies, branches, resets, pins, changes of view, and clients' and imported
    compactions stay as recorded. Side calls are left out.
  - Automatic compactions, rewrites and the engine's additions are decided again. A user's
    compaction, or its undoing, is asked for again at the default budget. Its focus is known only
    if it came as /compact.
  - A summary or an engine's call gets the recorded answer to the same request, or a recorded
    summary of the same entries. Failing both, it gets --upstream or a labelled placeholder.
    --upstream is an OpenAI-compatible API, and no variable or file sets it.
  - A provider's rate limits and refusals are repeated, with no wait. A refusal of a prompt's size
    is repeated for a prompt that is no smaller, unless you give another window.
  - A provider's threads continue by the same rules, and are lost where the log's were.
  - Imported turns, and those of a client's own loop, have a step for each reply. If the log has a
    recorded prompt, they are trimmed and never compacted. If not, they declare the tools they call.

The same engine and limits give the same prompts, byte for byte, unless the engine depends on time
or chance. Three things can still differ: background work ends before the next turn, memory
searches find nothing, and the engine serves the turns in which legacy stood in.

--json gives ok, error, counts and timeline, or for a rerun ok, error, engine, steps, totals and
any contextWindow that was given.`,
	}
	var f replayFlags
	cmd.Flags().StringVar(&f.until, "until", "", "stop after the `event` with this id")
	cmd.Flags().StringVar(&f.prompt, "prompt", "", "print only the request body of the prompt with this `id`, or of the turn with this number")
	cmd.Flags().StringVar(&f.find, "find", "", findUsage)
	cmd.Flags().BoolVar(&f.asJSON, "json", false, "print JSON")
	cmd.MarkFlagsMutuallyExclusive("prompt", "until")
	cmd.MarkFlagsMutuallyExclusive("find", "until")
	w := newWhatIf(cmd, &f)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if cmd.ArgsLenAtDash() == 1 {
			args, w.command = args[:1], args[1:]
		}
		if err := takes(1)(cmd, args); err != nil {
			return err
		}
		file, err := openInput(cmd, args[0])
		if err != nil {
			return err
		}
		defer file.Close()
		if w.isAsked() {
			return w.run(cmd, file)
		}
		if cmd.Flags().Changed("find") {
			return findInExport(cmd, file, cmp.Or(f.prompt, explain.Latest), f.find, f.asJSON)
		}
		out := bufio.NewWriter(cmd.OutOrStdout())
		if f.prompt != "" {
			err = replayPrompt(cmd.Context(), out, file, f.prompt)
		} else {
			err = f.replay(out, file)
		}
		return cmp.Or(out.Flush(), err)
	}
	return cmd
}

// openInput takes "-" for standard input.
func openInput(cmd *cobra.Command, path string) (io.ReadCloser, error) {
	if path == "-" {
		return io.NopCloser(cmd.InOrStdin()), nil
	}
	return os.Open(path)
}

// replayReport is what a replay found. The session is as of its last event.
type replayReport struct {
	OK    bool   `json:"ok"`
	Error string `json:"error,omitempty"`

	Key           string `json:"key"`
	Events        int    `json:"events"`
	Prompts       int    `json:"prompts"`
	Messages      int    `json:"messages"`
	Turns         int    `json:"turns"`
	Compactions   int    `json:"compactions"`
	ContextTokens int    `json:"contextTokens"`
	Summarised    int    `json:"summarised"`

	Timeline []replayedEvent `json:"timeline"`
}

type replayedEvent struct {
	ID     string    `json:"id"`
	Type   string    `json:"type"`
	Time   time.Time `json:"time"`
	Line   int       `json:"line"`
	Detail string    `json:"detail,omitempty"`
}

func (f replayFlags) replay(out io.Writer, file io.Reader) error {
	report, lines := replayReport{Timeline: []replayedEvent{}}, timeline{out: out}
	s, err := replay.Walk(file, f.until, func(m replay.Moment) error {
		if report.Events++; m.Body != nil {
			report.Prompts++
		}
		if !f.asJSON {
			return lines.print("", m.Event)
		}
		report.Timeline = append(report.Timeline, replayedEvent{m.ID, m.Type(), m.Time(), m.Line, replay.Describe(m.Event)})
		return nil
	})
	if report.OK = err == nil; report.OK {
		report.Key, report.Messages, report.Turns, report.Compactions = s.Key, s.Length, s.Turns, s.Compactions
		report.ContextTokens = engine.TotalTokens(s.Context)
		_, report.Summarised = s.Summary()
	} else {
		report.Error = err.Error()
	}
	switch {
	case f.asJSON:
		return errors.Join(err, printJSON(out, report))
	case err != nil:
		return err
	}
	verdict := "The log is whole"
	if f.until != "" {
		verdict = "Stopped at " + f.until
	}
	fmt.Fprintf(out, "\n%s: %d events folded, and %d prompts rebuilt with their recorded hashes.\n", verdict, report.Events, report.Prompts)
	return printTable(out, [][]any{
		{"session", report.Key}, {"turns", report.Turns}, {"compactions", report.Compactions},
		{"messages", fmt.Sprintf("%d, of which a summary covers %d", report.Messages, report.Summarised)},
		{"context", fmt.Sprintf("%d tokens", report.ContextTokens)},
	})
}

// replayPrompt checks the whole file before it prints any of it.
func replayPrompt(ctx context.Context, out io.Writer, file io.Reader, name string) error {
	log, target, err := locateInExport(ctx, file, name)
	if err != nil {
		return err
	}
	if target.Prompt == "" {
		return fmt.Errorf("the log has no prompt for turn %s, which was imported or committed by a host", name)
	}
	var body []byte
	folded := replay.Fold(bytes.NewReader(log), func(s *projections.Session, e events.Event) bool {
		if plan, is := e.Data.(*events.Planned); is && e.ID == target.Prompt {
			body, err = turn.Reproduce(s, plan)
		}
		return e.ID == target.Prompt
	})
	if err = errors.Join(folded, err); err == nil {
		_, err = out.Write(body)
	}
	return err
}

// locateInExport reads an export, checks all of it, and finds the prompt or turn with that name.
func locateInExport(ctx context.Context, file io.Reader, name string) (log []byte, target explain.Target, err error) {
	if log, err = replay.ReadAll(file); err != nil {
		return nil, target, err
	}
	session, err := replay.Walk(bytes.NewReader(log), "", func(replay.Moment) error { return ctx.Err() })
	if err == nil {
		target, err = explain.Locate(session, name)
	}
	return log, target, err
}
