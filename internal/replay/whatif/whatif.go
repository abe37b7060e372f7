// Package whatif reruns an exported log through an engine, and compares each prompt
// with the one that was recorded.
//
// What clients, users and the turn's model did is taken from the log. What the engine
// and the host decided is decided again, by the gateway's own host on a journal in memory.
// So the two transcripts keep the same entries, under the same ids.
//
// A [Script] needs only a conversation's messages, so any tool's log can be played on that host and measured.
package whatif

import (
	"context"
	"fmt"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/backend"
	"github.com/turnpipe/turnpipe/internal/bus"
	"github.com/turnpipe/turnpipe/internal/bus/protocol"
	"github.com/turnpipe/turnpipe/internal/turn"
)

// Options say what to rerun a log with.
type Options struct {
	Engine *bus.Client
	// Each prompt has the limits that it was recorded with, but for a Window that is set, and what Adjust changes.
	Window int
	Adjust func(*turn.Limits)
	// Model, if set, answers the summary and engine calls that the log has no answer to.
	Model *backend.Client
	// Log, if set, is given what the rerun writes.
	Log *Log
}

// Row is one model step, in both runs.
type Row struct {
	// Turn and Step count from 1, on any branch.
	Turn int `json:"turn"`
	Step int `json:"step"`
	// Prompt is the id of the step's last recorded prompt. If the log has none,
	// Recorded describes the history as it stood.
	Prompt   string `json:"prompt,omitempty"`
	Recorded Size   `json:"recorded"`
	Rerun    Size   `json:"rerun"`
	// Budget and Hash are those of the rerun's prompt.
	Budget int    `json:"budget,omitempty"`
	Hash   string `json:"hash,omitempty"`
	// Refused says why the rerun has no prompt that the model could have answered.
	Refused     string       `json:"refused,omitempty"`
	Differences []Difference `json:"differences,omitempty"`
	// Notes tell what has happened since the row before.
	Notes []string `json:"notes,omitempty"`
	// MoreDifferences counts those that [Row.Abridged] has left out.
	MoreDifferences int `json:"moreDifferences,omitempty"`

	// rerunPrompt is the id of the prompt in the rerun's own log.
	rerunPrompt string
}

// maxShown bounds the differences of an abridged row.
const maxShown = 12

// Abridged returns the row with only its first differences.
func (r Row) Abridged() Row {
	if more := len(r.Differences) - maxShown; more > 0 {
		r.Differences, r.MoreDifferences = r.Differences[:maxShown], more
	}
	return r
}

// Size measures one prompt or many, in the host's tokens.
type Size struct {
	Tokens int `json:"tokens"`
	// Reusable counts those of the beginning that repeats the prompt before, in whole
	// messages. That is the most that a provider's cache could serve.
	Reusable int `json:"reusable"`
}

// Totals add up the rows.
type Totals struct {
	Steps     int  `json:"steps"`
	Different int  `json:"different"`
	Refused   int  `json:"refused"`
	Recorded  Size `json:"recorded"`
	Rerun     Size `json:"rerun"`
	// Unrecorded counts the steps for which the log has no prompt.
	Unrecorded int `json:"unrecorded"`
	// Placeholders counts the summaries and answers that were made up, and ModelCalls
	// the calls to [Options.Model].
	Placeholders int    `json:"placeholders"`
	ModelCalls   int    `json:"modelCalls"`
	Scores       Scores `json:"scores"`
	// Notes tell what happened after the last row.
	Notes []string `json:"notes,omitempty"`
}

func (t *Totals) add(row Row) {
	t.Steps++
	if row.Prompt == "" {
		t.Unrecorded++
	}
	if row.Refused != "" {
		t.Refused++
	} else if len(row.Differences) > 0 {
		t.Different++
	}
	t.Recorded = Size{t.Recorded.Tokens + row.Recorded.Tokens, t.Recorded.Reusable + row.Recorded.Reusable}
	t.Rerun = Size{t.Rerun.Tokens + row.Rerun.Tokens, t.Rerun.Reusable + row.Rerun.Reusable}
}

// Rerun shows each row to visit as it is made. It stops at the engine's first failure,
// for which nothing stands in.
func (r *Recording) Rerun(ctx context.Context, o Options, visit func(Row) error) (Totals, error) {
	ctx, f, stop, err := r.startRerun(ctx, o, visit)
	if err != nil {
		return Totals{}, err
	}
	defer stop()
	err = f.run(ctx)
	return f.sum(), err
}

func (r *Recording) startRerun(ctx context.Context, o Options, visit func(Row) error) (_ context.Context, f *follower, stop func(), _ error) {
	if err := canServe(o.Engine); err != nil {
		return nil, nil, nil, err
	}
	f = &follower{models: &models{bench: &bench{log: o.Log}, recording: r, options: o, asked: map[string]int{}}, visit: visit, renamed: origins{}}
	f.limits = r.firstLimits(f.adjusted(r.defaults()))
	ctx, cancel := context.WithCancel(ctx)
	f.start(ctx, o.Engine, f.models, f.summarise)
	return ctx, f, func() {
		cancel()
		f.stop()
	}, nil
}

func canServe(c *bus.Client) error {
	if err := problemOf(c); err != nil {
		return fmt.Errorf("the engine %s cannot serve turns: %w", c.Info().ID, err)
	}
	return nil
}

func problemOf(c *bus.Client) error {
	switch info := c.Info(); {
	case c.Problem() != nil:
		return c.Problem()
	case c.Slot() != engine.SlotContextEngine:
		return fmt.Errorf("it fills the %s slot", c.Slot())
	case info.ID != engine.LegacyID && (info.TranscriptSemantics != engine.DurableTurns() || !c.Has(protocol.CommitTurn)):
		return fmt.Errorf("it needs %s and both transcriptSemantics", protocol.CommitTurn)
	}
	return nil
}
