package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/turnpipe/turnpipe/internal/archive"
)

func verifyCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "verify", Short: "Check the whole log, and a gateway's projections against it", Args: takes(0)}
	cmd.Long = `Check the whole log, and a gateway's projections against it. A finding makes it exit with 1.

It checks the files and projections of the node that is asked, and reads the log from any replica.
So run it against each node. doctor is quicker, and lists only the damage that is already known.

A start repairs one flipped bit in a record of up to 16 KiB, or in the first 256 bytes or the
checksum of a larger one. record_repaired and records_cut are reported for as long as their
report is in damaged/ in the data folder. Those reports can hold a conversation's text.

Until the restart after record_damaged, deletions in that stream get 503 if the damage is in its
newest file. If it is in a record's first 22 bytes, verify stops before it reads the log.
Deleting a session that has lost frames without a trace can leave a gap.

What can go unnoticed:
  - A last record that is cut short, has a zeroed sector, or has several bits of its size changed
    can pass for an unfinished write. The loss is still reported, unless the record was written
    in the last second before a crash.
  - If a bit flips in a record's sequence, or in the size of a file's last record, while the node
    runs, JetStream may cut the file off there. A single node reports that, and its projections
    refuse the sessions that lost frames. Keep those projections: if they are deleted after the
    gateway has written more or restarted, or if the file was not the newest, such a session is
    served shorter. In a cluster, the cut is noticed only on the replica that verify reads.
  - Raft's own logs are not checked.
  - On an external NATS, verify sees one replica. It names the session of a record that the server
    hides as damaged, and that session is refused unless the projections have all of it. If the
    server has also crashed, and no projections remember the frames that it cut off, a transcript
    may be served without its end. Back up before you delete a session there: if that leaves a
    hidden record first in the newest file, JetStream forgets the rest of the file.`
	c := newClient(cmd)
	accept := cmd.Flags().Bool("accept-gaps", false, "note the records that are lost so far, and report only later losses")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		report, err := runJob[archive.Report](cmd, c, "verifying", fmt.Sprintf("verify?acceptGaps=%t", *accept))
		if err != nil {
			return err
		}
		rows := [][]any{{fmt.Sprintf("Checked %d record(s) of %d session(s).", report.Records, report.Sessions)}}
		if report.Accepted > 0 {
			rows = append(rows, []any{fmt.Sprintf("Accepted the loss of %d record(s).", report.Accepted)})
		}
		return c.report(cmd, report, report.Findings, rows...)
	}
	return cmd
}
