package main

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/gateway"
)

func (c *client) showCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "show KEY", Short: "Show a session's state and transcript", Args: takes(1)}
	last := cmd.Flags().Uint("last", 0, "show only this many of the latest messages (default: all)")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		s, err := call[gateway.Session](cmd.Context(), c, http.MethodGet, sessionPath(args[0], ""), nil)
		if err != nil {
			return err
		}
		entries, err := listAll[engine.Entry](cmd.Context(), c, sessionPath(args[0], "/messages"))
		if err != nil {
			return err
		}
		first := 0
		if *last > 0 {
			first = len(entries.Data) - int(min(*last, uint(len(entries.Data))))
		}
		result := struct {
			gateway.Session
			Transcript []engine.Entry `json:"transcript"`
		}{s, entries.Data[first:]}
		if err := c.print(cmd, result, sessionRows(s)...); err != nil || c.asJSON {
			return err
		}
		for i, e := range result.Transcript {
			printEntry(cmd.OutOrStdout(), e)
			if s.Context != nil && first+i+1 == s.Context.Summarised {
				printEntry(cmd.OutOrStdout(), engine.Entry{Message: engine.NewMessage("summary of all above", s.Context.Summary)})
			}
		}
		return nil
	}
	return cmd
}

func sessionRows(s gateway.Session) [][]any {
	rows := [][]any{
		{"key", s.Key}, {"id", s.SessionID}, {"state", s.State}, {"engine", engineOf(s)},
		{"updated", s.UpdatedAt.Local().Format(time.DateTime)},
		{"messages", s.Messages}, {"turns", s.Turns}, {"compactions", s.Compactions},
		{"billed", fmt.Sprintf("%d tokens in, %d out", s.Billed.Input, s.Billed.Output)},
	}
	rows = append(rows, costRows(s.Usage)...)
	if s.Context != nil {
		rows = append(rows, []any{"context", fmt.Sprintf("%d tokens in %d messages", s.Context.Tokens, s.Context.Messages)})
	}
	for _, lease := range s.Leases {
		rows = append(rows, []any{"lease", lease.ID + " for " + lease.Purpose + " by " + lease.Engine})
	}
	if s.ParentKey != "" {
		rows = append(rows, []any{"parent", s.ParentKey})
	}
	for _, child := range s.Subagents {
		rows = append(rows, []any{"sub-agent", child.ChildSessionKey + " (" + child.State + ")"})
	}
	return rows
}

func printEntry(w io.Writer, e engine.Entry) {
	heading := []string{string(e.Role), e.Name, e.ToolName, e.ID}
	if e.Pinned {
		heading = append(heading, "(pinned)")
	}
	if e.IsHidden() {
		heading = append(heading, "(hidden from the client)")
	}
	lines := []string{e.Summary}
	for _, b := range e.Content {
		switch b.Type {
		case engine.BlockText:
			lines = append(lines, b.Text)
		case engine.BlockToolCall:
			lines = append(lines, fmt.Sprintf("[calls %s %s]", b.Name, b.Arguments))
		default:
			lines = append(lines, fmt.Sprintf("[%s]", b.Type))
		}
	}
	text := multiLine(strings.TrimSpace(strings.Join(lines, "\n")))
	fmt.Fprintf(w, "\n%s\n  %s\n", oneLine(strings.Join(strings.Fields(strings.Join(heading, " ")), " ")), strings.ReplaceAll(text, "\n", "\n  "))
}
