package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/turnpipe/turnpipe/internal/bus"
	"github.com/turnpipe/turnpipe/internal/replay/measure"
	"github.com/turnpipe/turnpipe/internal/replay/whatif"
	"github.com/turnpipe/turnpipe/internal/tools/eval"
)

// logsReport holds the measure of each engine on each log, and on all of them.
type logsReport struct {
	ContextWindow int        `json:"contextWindow"`
	OneTurn       bool       `json:"oneTurn"`
	Logs          []logScore `json:"logs"`
	Totals        []logScore `json:"totals"`
}

type logScore struct {
	Log    string `json:"log,omitempty"`
	Engine string `json:"engine"`
	measure.Score
}

type scriptedLog struct {
	*whatif.Script
	path string
}

// scripts passes over a log that has no step, if others have: an agent leaves one whenever it is opened and closed.
func (e *evaluation) scripts(cmd *cobra.Command, paths []string, logs []eval.Input) (scripts []scriptedLog, _ error) {
	for i, log := range logs {
		switch script, err := whatif.NewScript(log.Messages, e.oneTurn); {
		case err == nil:
			scripts = append(scripts, scriptedLog{script, paths[i]})
		case errors.Is(err, whatif.ErrNoStep) && (len(scripts) > 0 || i < len(logs)-1):
			fmt.Fprintf(cmd.ErrOrStderr(), "warning: %s: %v\n", oneLine(paths[i]), err)
		default:
			return nil, fmt.Errorf("%s: %w", paths[i], err)
		}
	}
	return scripts, nil
}

// measureLogs plays each log through each engine. The command, if any, is the last engine's.
func (e *evaluation) measureLogs(cmd *cobra.Command, paths []string, logs []eval.Input) error {
	scripts, err := e.scripts(cmd, paths, logs)
	if err != nil {
		return err
	}
	report := logsReport{ContextWindow: e.limits.Window, OneTurn: e.oneTurn, Logs: make([]logScore, len(scripts)*len(e.engines))}
	bar := newBar("Measuring", int64(len(report.Logs)), false)
	for n, id := range e.engines {
		var command []string
		if n == len(e.engines)-1 {
			command = e.command
		}
		total := logScore{Engine: id}
		err := withEngine(cmd.Context(), id, command, cmd.ErrOrStderr(), func(client *bus.Client) error {
			for i, script := range scripts {
				score, err := script.Play(cmd.Context(), client, e.limits)
				if err != nil {
					return fmt.Errorf("%s: %w", script.path, err)
				}
				report.Logs[i*len(e.engines)+n] = logScore{script.path, id, score}
				total.Add(score)
				_ = bar.Add(1) // it only draws
			}
			return nil
		})
		if err != nil {
			return err
		}
		report.Totals = append(report.Totals, total)
	}
	for _, s := range report.Logs {
		if s.Refused > 0 {
			fmt.Fprintf(cmd.ErrOrStderr(), "warning: %s: with %s, %d step(s) would have been refused as too large. They cost nothing and hold nothing.\n",
				oneLine(s.Log), s.Engine, s.Refused)
		}
	}
	return e.print(cmd, report, report.rows()...)
}

func (r logsReport) rows() [][]any {
	rows := [][]any{append([]any{"LOG", "ENGINE"}, scoreHeadings...)}
	add := func(log string, s logScore) { rows = append(rows, scoreRow(s.Score, log, s.Engine)) }
	for _, s := range r.Logs {
		add(s.Log, s)
	}
	if len(r.Logs) > len(r.Totals) {
		for _, s := range r.Totals {
			add("total", s)
		}
	}
	return rows
}
