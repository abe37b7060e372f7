package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/turnpipe/turnpipe/internal/archive"
)

func verifyCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "verify", Short: "Check the whole log, and a gateway's projections against it", Args: takes(0)}
	c := newClient(cmd)
	accept := cmd.Flags().Bool("accept-gaps", false, "note the records that are lost so far, and report only later losses")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		report, err := runJob[archive.Report](cmd, c, "verifying", fmt.Sprintf("verify?acceptGaps=%t", *accept))
		if err != nil {
			return err
		}
		rows := [][]any{{fmt.Sprintf("Checked %d records of %d sessions.", report.Records, report.Sessions)}}
		if report.Accepted > 0 {
			rows = append(rows, []any{fmt.Sprintf("Accepted the loss of %d record(s).", report.Accepted)})
		}
		return c.report(cmd, report, report.Findings, rows...)
	}
	return cmd
}
