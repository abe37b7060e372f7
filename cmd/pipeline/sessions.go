package main

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/gateway"
)

func sessionsCommand() *cobra.Command {
	cmd := group("sessions", "Look at and manage sessions")
	c := newClient(cmd)
	cmd.AddCommand(
		&cobra.Command{Use: "list", Short: "List the sessions, oldest first, with children under their parents", Args: takes(0), RunE: c.listSessions},
		c.showCommand(),
		c.searchCommand(),
		c.compactCommand(),
		c.change("uncompact KEY", "Undo a session's latest compaction", http.MethodPost, "/uncompact", "Undid the latest compaction of"),
		c.forkCommand(),
		c.engineCommand(),
		c.change("reset KEY", "Start a session's conversation again; the log keeps the old one", http.MethodPost, "/reset", "Reset"),
		c.change("delete KEY", "Delete a session and its log", http.MethodDelete, "", "Deleted"),
		c.change("pin KEY ENTRY", "Keep an entry word for word through compactions", http.MethodPut, "/pins/", "Pinned"),
		c.change("unpin KEY ENTRY", "Let an entry be summarised again", http.MethodDelete, "/pins/", "Unpinned"),
	)
	return cmd
}

func (c *client) listSessions(cmd *cobra.Command, _ []string) error {
	sessions, err := listAll[gateway.Session](cmd.Context(), c, "/api/v1/sessions")
	if err != nil {
		return err
	}
	rows := [][]any{{"KEY", "STATE", "MESSAGES", "TURNS", "COMPACTIONS", "ACTIVE", "ENGINE", "SIDE CALLS", "CLIENT", "TITLE"}}
	for _, s := range underParents(sessions.Data) {
		title := s.Title
		if s.ParentKey != "" {
			title = "↳ " + title
		}
		active := s.ActiveAt.Local().Format(time.DateTime)
		rows = append(rows, []any{s.Key, s.State, s.Messages, s.Turns, s.Compactions, active, engineOf(s), s.SideCalls, cmp.Or(s.Client, "-"), title})
	}
	return c.print(cmd, sessions, rows...)
}

// underParents puts each session's descendants right after it. It takes them oldest first, so a key
// that comes later than a child is a new session's, and no parent.
func underParents(sessions []gateway.Session) (ordered []gateway.Session) {
	const root = ""
	children, earlier := map[string][]gateway.Session{}, map[string]bool{}
	for _, s := range sessions {
		parent := root
		if earlier[s.ParentKey] {
			parent = s.ParentKey
		}
		children[parent], earlier[s.Key] = append(children[parent], s), true
	}
	var add func(parent string)
	add = func(parent string) {
		for _, s := range children[parent] {
			ordered = append(ordered, s)
			add(s.Key)
		}
	}
	add(root)
	return ordered
}

// change returns a verb that makes one request with no body. Its second argument,
// if it has one, ends the path.
func (c *client) change(use, short, method, path, done string) *cobra.Command {
	return &cobra.Command{
		Use: use, Short: short, Args: takes(strings.Count(use, " ")),
		RunE: func(cmd *cobra.Command, args []string) error {
			result, err := call[engine.JSON](cmd.Context(), c, method, sessionPath(args[0], path+escapeKey(strings.Join(args[1:], ""))), nil)
			if err != nil {
				return err
			}
			return c.print(cmd, result, []any{done + " " + args[len(args)-1] + "."})
		},
	}
}

func (c *client) forkCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "fork KEY [NEW-KEY]", Short: "Start a new session from a point in another's past"}
	at := cmd.Flags().String("at", "", "the id of an event, a prompt or an entry (default: now)")
	cmd.Args = takesBetween(1, 2)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		params := map[string]string{"at": *at, "sessionKey": strings.Join(args[1:], "")}
		fork, err := call[gateway.Session](cmd.Context(), c, http.MethodPost, sessionPath(args[0], "/fork"), params)
		if err != nil {
			return err
		}
		return c.print(cmd, fork, []any{fmt.Sprintf("Forked %s as %s, with %d messages.", args[0], fork.Key, fork.Messages)})
	}
	return cmd
}

func engineOf(s gateway.Session) string {
	if s.OwnEngine {
		return s.Engine + " (its own)"
	}
	return s.Engine
}

func (c *client) engineCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "engine KEY [ID]", Short: "Show or choose the engine of one session", Args: takesBetween(1, 2)}
	reset := cmd.Flags().Bool("reset", false, "go back to the slot's engine")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		method, path, body := http.MethodGet, "", any(nil)
		switch {
		case *reset && len(args) == 2:
			return errors.New("give an engine's id or --reset, not both")
		case *reset:
			method, path = http.MethodDelete, "/engine"
		case len(args) == 2:
			method, path, body = http.MethodPut, "/engine", map[string]string{"id": args[1]}
		}
		s, err := call[gateway.Session](cmd.Context(), c, method, sessionPath(args[0], path), body)
		if err != nil {
			return err
		}
		outcome := fmt.Sprintf("%s uses the slot's engine, %s.", s.Key, s.Engine)
		if s.OwnEngine {
			outcome = fmt.Sprintf("%s uses its own engine, %s.", s.Key, s.Engine)
		}
		switch {
		case method == http.MethodGet:
		case s.OpenTurnID != "":
			outcome += " The turn that is under way ends on the engine that it began on."
		case s.Messages == 0: // which shows a mistyped key
			outcome += " It has no messages yet."
		}
		return c.print(cmd, s, []any{outcome})
	}
	return cmd
}

func (c *client) compactCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "compact KEY [FOCUS...]", Short: "Summarise a session's older messages now"}
	focus := cmd.Flags().String("focus", "", "what the summary should attend to")
	model := cmd.Flags().String("model", "", "the session's model (default: that of its last turn)")
	background := cmd.Flags().Bool("background", false, "queue it, and do not wait")
	cmd.Args = takesBetween(1, math.MaxInt)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		params := map[string]any{"focus": strings.TrimSpace(*focus + " " + strings.Join(args[1:], " ")), "model": *model, "background": *background}
		if *background {
			accepted, err := call[map[string]string](cmd.Context(), c, http.MethodPost, sessionPath(args[0], "/compact"), params)
			if err != nil {
				return err
			}
			return c.print(cmd, accepted, []any{"Accepted. The session shows the lease " + accepted["lease"] + " until it is done."})
		}
		result, err := call[engine.CompactResult](cmd.Context(), c, http.MethodPost, sessionPath(args[0], "/compact"), params)
		outcome := "Compacted " + args[0] + "."
		switch {
		case err != nil:
			return err
		case !result.OK:
			return errors.Join(c.print(cmd, result), errors.New("the compaction failed, and the history is intact: "+result.Reason))
		case !result.Compacted:
			outcome = "Nothing was compacted: " + result.Reason + "."
		case result.Result != nil:
			outcome = fmt.Sprintf("Compacted %s from %d to %d tokens.", args[0], result.Result.TokensBefore, result.Result.TokensAfter)
		}
		return c.print(cmd, result, []any{outcome})
	}
	return cmd
}
