package main

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/conformance"
	"github.com/turnpipe/turnpipe/internal/registry"
)

func enginesCommand() *cobra.Command {
	cmd := group("engines", "Look at, select and check context engines")
	c := newClient(cmd)
	cmd.AddCommand(
		c.listCommand("List the engines and their states", "/api/v1/engines"),
		c.selectCommand(),
		c.shadowCommand(),
		c.changePlugin("release ID", "End an engine's quarantines, or with --tenant those of one tenant", http.MethodPost, "/api/v1/engines/%s/release"),
		&cobra.Command{Use: "check ID", Short: "Check a running engine against the contract", Long: checkHelp, Args: takes(1), RunE: c.check},
	)
	return cmd
}

const checkHelp = `Check a running engine against the contract, on made-up sessions and with no model.
A call gets 20 seconds, and the whole run 3 minutes.

Every engine is checked for its registration, commits, repeated calls, budgets, tool pairs,
compaction and optional hooks. The latest question and answer must be in the next prompt, and
no text may leak from another session or an abandoned branch.

Each tool needs a description, and a schema that providers take. It must answer a repeated call
and bad arguments, and show nothing from another session or from before /new. Its arguments are
made from the schema, with its examples if it has any.

An engine that shapes the open turn gets a turn of 20 steps. It must show the newest step that it
is given, keep tool pairs together, show nothing twice, and keep nothing of a turn that failed.`

func (c *client) listCommand(short, path string) *cobra.Command {
	return &cobra.Command{Use: "list", Short: short, Args: takes(0), RunE: func(cmd *cobra.Command, _ []string) error {
		plugins, err := listAll[registry.Status](cmd.Context(), c, path)
		if err != nil {
			return err
		}
		return c.print(cmd, plugins, statusRows(plugins.Data...)...)
	}}
}

func statusRows(plugins ...registry.Status) [][]any {
	rows := [][]any{{"ID", "SLOT", "SELECTED", "STATE", "SOURCE", "WORKERS", "VERSION", "NOTE"}}
	for _, s := range plugins {
		if s.Quarantine != nil {
			s.Note = "failed in " + s.Quarantine.Operation + ": " + s.Quarantine.Cause
		} else if len(s.Elsewhere) > 0 {
			s.Note = strings.TrimSuffix("quarantined on "+strings.Join(slices.Sorted(maps.Keys(s.Elsewhere)), ", ")+"; "+s.Note, "; ")
		}
		if tenants := otherTenants(s); tenants != "" {
			s.Note = strings.TrimPrefix(s.Note+"; quarantined for "+tenants, "; ")
		}
		selected := map[bool]string{true: "yes", false: "no"}[s.Selected]
		rows = append(rows, []any{s.ID, cmp.Or(s.Slot, "-"), selected, s.State, s.Source, s.Workers, cmp.Or(s.Version, "-"), s.Note})
	}
	return rows
}

// otherTenants lists those that a plugin is quarantined for, apart from the caller's.
func otherTenants(s registry.Status) string {
	var names []string
	for _, q := range s.ForOthers {
		if q.Tenant != nil && *q.Tenant != "" {
			names = append(names, strconv.Quote(*q.Tenant))
		} else {
			names = append(names, "the default tenant")
		}
	}
	slices.Sort(names)
	return strings.Join(slices.Compact(names), ", ")
}

func (c *client) selectCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "select ID", Short: "Choose the gateway's engine, or with --slot its memory plugin", Args: takes(1)}
	slot := cmd.Flags().String("slot", string(engine.SlotContextEngine), "contextEngine or memory; for no memory plugin, give the ID ''")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		slots, err := call[map[engine.Slot]string](cmd.Context(), c, http.MethodPut, "/api/v1/slots/"+escapeKey(*slot), map[string]string{"id": args[0]})
		if err != nil {
			return err
		}
		return c.print(cmd, slots,
			[]any{engine.SlotContextEngine, slots[engine.SlotContextEngine]}, []any{engine.SlotMemory, cmp.Or(slots[engine.SlotMemory], "-")})
	}
	return cmd
}

// changePlugin returns a verb that makes one request about a plugin, and prints its status.
func (c *client) changePlugin(use, short, method, pathFormat string) *cobra.Command {
	return &cobra.Command{Use: use, Short: short, Args: takes(1), RunE: func(cmd *cobra.Command, args []string) error {
		status, err := call[registry.Status](cmd.Context(), c, method, fmt.Sprintf(pathFormat, escapeKey(args[0])), nil)
		if err != nil {
			return err
		}
		return c.print(cmd, status, statusRows(status)...)
	}}
}

func (c *client) check(cmd *cobra.Command, args []string) error {
	report, err := call[conformance.Report](cmd.Context(), c, http.MethodPost, "/api/v1/engines/"+escapeKey(args[0])+"/check", nil)
	if err != nil {
		return err
	}
	var rows [][]any
	failed := 0
	for _, check := range report.Checks {
		if rows = append(rows, []any{check.Status, check.Rule, check.Name}); check.Detail != "" {
			rows = append(rows, []any{"", "", "  " + check.Detail})
		}
		if check.Status == conformance.Failed {
			failed++
		}
	}
	if err := c.print(cmd, report, rows...); err != nil || report.OK {
		return err
	}
	return fmt.Errorf("%s failed %d of %d checks", args[0], failed, len(report.Checks))
}
