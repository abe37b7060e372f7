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
	cmd := &cobra.Command{Use: "status", Short: "Show the nodes, the quorum and the streams", Args: takes(0)}
	c := newClient(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		status, err := call[gateway.Status](cmd.Context(), c, http.MethodGet, adminPath+"status", nil)
		if err != nil {
			return err
		}
		return c.print(cmd, status, deploymentRows(status)...)
	}
	return cmd
}

func deploymentRows(s gateway.Status) [][]any {
	rows := [][]any{{"Quorum: " + map[bool]string{true: "yes", false: "no"}[s.Quorum]}, {}, {"NODE", "STARTED", "PROJECTION LAG", "NOTE"}}
	for _, n := range s.Nodes {
		rows = append(rows, []any{n.Name, n.Started.Local().Format(time.DateTime), n.Lag, n.Error})
	}
	rows = append(rows, nil, []any{"STREAM", "REPLICAS", "LEADER", "RECORDS", "BYTES", "NOTE"})
	for _, stream := range s.Streams {
		note := stream.Error
		if stream.Restoring {
			note = "being restored"
		} else if len(stream.Behind) > 0 {
			note = "behind on " + strings.Join(stream.Behind, ", ")
		}
		replicas := fmt.Sprintf("%d/%d", stream.Replicas-len(stream.Behind), stream.Replicas)
		rows = append(rows, []any{stream.Name, replicas, cmp.Or(stream.Leader, "-"), stream.Records, stream.Bytes, note})
	}
	return rows
}
