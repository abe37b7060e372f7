package main

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"

	"github.com/spf13/cobra"

	"github.com/turnpipe/turnpipe/internal/archive"
	"github.com/turnpipe/turnpipe/internal/members"
)

func nodesCommand() *cobra.Command {
	cmd := group("nodes", "Show a cluster's nodes, and take out a lost or retired one")
	c := newClient(cmd)
	list := &cobra.Command{Use: "list", Short: "Show the nodes, and which of them keep each stream", Args: takes(0)}
	list.RunE = func(cmd *cobra.Command, _ []string) error {
		view, err := call[members.View](cmd.Context(), c, http.MethodGet, adminPath+"nodes", nil)
		if err != nil {
			return err
		}
		return c.print(cmd, view, memberRows(view)...)
	}
	remove := &cobra.Command{Use: "remove NAME", Short: "Remove a node for good, and copy its share of the log to the others", Args: takes(1)}
	acceptLoss := remove.Flags().Bool("accept-loss", false, "remove a lost node even if the latest turns may be on lost nodes only")
	remove.RunE = func(cmd *cobra.Command, args []string) error {
		if args[0] == "" {
			return fmt.Errorf("usage: %s", cmd.UseLine())
		}
		view, err := runJob[members.View](cmd, c, "copying", fmt.Sprintf("nodes/%s/remove?acceptLoss=%t", escapeKey(args[0]), *acceptLoss))
		if err != nil {
			return err
		}
		return c.print(cmd, view, append([][]any{{"Removed " + args[0] + ". Delete its data folder."}, nil}, memberRows(view)...)...)
	}
	cmd.AddCommand(list, remove)
	return cmd
}

func memberRows(view members.View) [][]any {
	rows := [][]any{{"NODE", "STATE"}}
	for _, n := range view.Nodes {
		state := "down"
		switch {
		case n.Leader:
			state = "up, leader"
		case n.Up:
			state = "up"
		}
		rows = append(rows, []any{n.Name, state})
	}
	for _, name := range view.Removed {
		rows = append(rows, []any{name, "removed"})
	}
	switch view.Deployment {
	case members.Single:
		return append(rows, nil, []any{"This is a single node, with the only copy of the log."})
	case members.External:
		return append(rows, nil, []any{"These are gateways. The log is in an external NATS, whose own tools list its servers."})
	}
	rows = append(rows, nil, []any{"STREAM", "COPIES", "CURRENT ON", "BEHIND ON"})
	for _, s := range view.Streams {
		copies := fmt.Sprintf("%d/%d", len(s.Current), members.Copies)
		rows = append(rows, []any{s.Name, copies, cmp.Or(strings.Join(s.Current, ", "), "-"), cmp.Or(strings.Join(s.Behind, ", "), "-")})
	}
	if len(view.Findings) > 0 {
		rows = append(append(rows, nil), findingRows(archive.Findings{List: view.Findings})...)
	}
	return rows
}
