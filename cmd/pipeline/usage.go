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
	cmd.Long = `Show the calls, tokens and cost of each tenant and model.

An admin sees every tenant, or one with --tenant, and a client sees its own. Days are in UTC,
and both ends are included. The report adds up the gateways that answer, and names them.

Every model call counts, under the name that was asked for: replies, rounds of an engine's tools,
summaries, engines' calls, side calls and requests with no session. Refused calls, stored replies
and token counts do not. Cached input counts as input, and also under CACHE READ or WRITTEN. If a
provider reports no usage, the call is estimated at four bytes a token, and priced too. A tenant's
models after its first 64 of a day are listed as (other). ? is a figure that is unknown.

SENT against FROM CLIENTS is what the engine saved. Read it in a tenant's row (all), since
summaries may go to another model. That row has a cost only if all its models have a price.
A request with no session counts the same on both sides. If a provider reports nothing of its
cache, all its input has the price "input".

Reads, imports and the turns of a client's own loop are never refused for a tenant's limit,
but the model calls that an engine makes for them count.`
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
