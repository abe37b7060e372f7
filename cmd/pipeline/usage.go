package main

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"github.com/turnpipe/turnpipe/internal/gateway"
)

func usageCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "usage", Short: "Show the calls and tokens of each tenant and model", Args: takes(0)}
	c := newClient(cmd)
	since := cmd.Flags().String("since", "", "first `day` to count, in UTC, such as 2026-01-01")
	until := cmd.Flags().String("until", "", "last `day` to count")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		query := url.Values{"since": {*since}, "until": {*until}}
		report, err := askForAllTenants[gateway.UsageReport](cmd, c, "usage?"+query.Encode())
		if err != nil {
			return err
		}
		return c.print(cmd, report, usageRows(report)...)
	}
	return cmd
}

// askForAllTenants gets a report for one tenant if --tenant names it, or if the token may see no others.
func askForAllTenants[T any](cmd *cobra.Command, c *client, route string) (T, error) {
	if !cmd.Flags().Changed("tenant") {
		report, err := call[T](cmd.Context(), c, http.MethodGet, adminPath+route, nil)
		if refused, is := errors.AsType[statusError](err); !is || refused.status != http.StatusForbidden {
			return report, err
		}
	}
	return call[T](cmd.Context(), c, http.MethodGet, "/api/v1/"+route, nil)
}

func usageRows(report gateway.UsageReport) [][]any {
	rows := [][]any{{"TENANT", "MODEL", "CALLS", "INPUT TOKENS", "OUTPUT TOKENS", "ESTIMATED CALLS"}}
	for _, row := range report.Data {
		rows = append(rows, []any{cmp.Or(row.Tenant, "-"), cmp.Or(row.Model, "-"), row.Calls, row.Input, row.Output, row.Estimated})
	}
	return append(rows, nil, []any{"Counted on: " + strings.Join(report.Gateways, ", ")})
}
