package main

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/turnpipe/turnpipe/internal/gateway"
)

func statusCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "status", Short: "Show the nodes, the quorum, the streams and what is wrong", Args: takes(0)}
	c := newClient(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		status, err := call[gateway.StatusReport](cmd.Context(), c, http.MethodGet, adminPath+"status", nil)
		if err != nil {
			return err
		}
		return c.print(cmd, status, append(deploymentRows(status.Status), findingRows(status.Findings)...)...)
	}
	return cmd
}

func deploymentRows(s gateway.Status) [][]any {
	rows := [][]any{{"Quorum: " + yesOrNo(s.Quorum)}, {}, {"NODE", "READY", "STARTED", "PROJECTION LAG", "NOTE"}}
	for _, n := range s.Nodes {
		rows = append(rows, nodeRow(n))
	}
	rows = append(rows, nil, []any{"STREAM", "REPLICAS", "LEADER", "RECORDS", "BYTES", "NOTE"})
	for _, stream := range s.Streams {
		rows = append(rows, streamRow(stream))
	}
	return append(rows, nil)
}

func yesOrNo(is bool) string {
	if is {
		return "yes"
	}
	return "no"
}

func nodeRow(n gateway.NodeStatus) []any {
	started := n.Started.Local().Format(time.DateTime)
	if n.Error != "" {
		return []any{n.Name, "no", started, "-", n.Error}
	}
	var notes []string
	for _, q := range n.Quarantines {
		notes = append(notes, q.Engine+" is quarantined"+q.ForWhom())
	}
	return []any{n.Name, yesOrNo(n.Ready), started, n.Lag, strings.Join(notes, ", ")}
}

// streamRow gives no figures for a stream that does not answer: zeros would read as a log that is lost.
func streamRow(s gateway.StreamStatus) []any {
	var note string
	switch {
	case s.Error != "":
		return []any{s.Name, "-", "-", "-", "-", s.Error}
	case s.Restoring:
		note = "being restored"
	case len(s.Behind) > 0:
		note = "offline or behind on " + strings.Join(s.Behind, ", ")
	case s.Missing > 0:
		note = "short of nodes"
	}
	return []any{s.Name, fmt.Sprintf("%d/%d", s.Replicas-s.Missing-len(s.Behind), s.Replicas), cmp.Or(s.Leader, "-"), s.Records, s.Bytes, note}
}
