package main

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"github.com/turnpipe/turnpipe/internal/gateway"
	"github.com/turnpipe/turnpipe/internal/usage"
)

func usageCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "usage", Short: "Show the calls, tokens and cost of each tenant and model", Args: takes(0)}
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
	rows := [][]any{{"TENANT", "MODEL", "CALLS", "INPUT TOKENS", "OUTPUT TOKENS", "ESTIMATED CALLS", "CACHE READ", "WRITTEN", "FROM CLIENTS", "SENT", "SHARE", "COST"}}
	add := func(tenant, model string, c usage.Count, cost *float64) {
		rows = append(rows, []any{
			cmp.Or(tenant, "-"), cmp.Or(model, "-"), c.Calls, c.Input, c.Output, c.Estimated,
			figure(c.CacheRead), figure(c.CacheWritten), figure(c.Client), figure(c.Sent), sentShare(c), money(cost),
		})
	}
	for _, tenant := range report.Tenants {
		models := 0
		for _, row := range report.Data {
			if row.Tenant == tenant.Tenant {
				add(row.Tenant, row.Model, row.Count, row.Cost)
				models++
			}
		}
		if models > 1 {
			add(tenant.Tenant, "(all)", tenant.Count, tenant.Cost)
		}
	}
	return append(rows, nil, []any{"Counted on: " + strings.Join(report.Gateways, ", ")})
}
