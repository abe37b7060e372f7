package main

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/turnpipe/turnpipe/internal/replay/measure"
	"github.com/turnpipe/turnpipe/internal/shadow"
)

func (c *client) shadowCommand() *cobra.Command {
	return &cobra.Command{
		Use: "shadow", Short: "Compare the shadow engine with the serving one, on live traffic", Args: takes(0),
		Long: `Compare the shadow engine with the serving one, on live traffic.

The columns are those of pipeline eval, over the steps for which the gateway made a prompt.
A reload can change shadow-engine. The shadow reruns each session from its start, one session
at a time, and rests for as long as it works, so the report says how many sessions wait.

Its summaries and model calls are placeholders, and its rewrites change only its own copy. If it
fails, or misses a deadline of a minute, that session's rerun stops and the report says why.
The session is tried again at a turn ten minutes later, and after a restart at its next turn.
The engine gets onSessionDeleted when a rerun ends or its session is deleted, but not after a crash.`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			report, err := askForAllTenants[shadow.Report](cmd, c, "shadow")
			if err != nil {
				return err
			}
			if report.Engine == "" {
				return errors.New("the gateway has no shadow engine: set shadow-engine")
			}
			return c.print(cmd, report, shadowRows(report)...)
		},
	}
}

// scoreHeadings name the cells that [scoreRow] puts after its labels.
var scoreHeadings = []any{"STEPS", "COST", "NAMES", "LINES", "USER MESSAGES", "MEAN TOKENS", "SUMMARY CALLS"}

func scoreRow(s measure.Score, labels ...any) []any {
	return append(labels, s.Steps, s.Cost, s.Names, s.Lines, s.UserMessages, s.Tokens/max(1, s.Steps-s.Refused), s.Asides)
}

func shadowRows(r shadow.Report) [][]any {
	rows := [][]any{
		append([]any{"ENGINE"}, scoreHeadings...), scoreRow(r.Serving, "serving"), scoreRow(r.Shadow, r.Engine+" (shadow)"), nil,
		{fmt.Sprintf("Sessions: %d measured, %d failed, %d waiting.", r.Sessions, r.Failed, r.Waiting)},
	}
	for _, s := range r.Data {
		if s.Failure != "" {
			rows = append(rows, []any{fmt.Sprintf("%s of tenant %s: %s", s.Key, cmp.Or(s.Tenant, "-"), s.Failure)})
		}
	}
	return rows
}
