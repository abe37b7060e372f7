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
		const ownPath = "/api/v1/usage"
		ask := func(path string) (gateway.UsageReport, error) {
			query := url.Values{"since": {*since}, "until": {*until}}
			return call[gateway.UsageReport](cmd.Context(), c, http.MethodGet, path+"?"+query.Encode(), nil)
		}
		path := adminPath + "usage"
		if cmd.Flags().Changed("tenant") {
			path = ownPath
		}
		report, err := ask(path)
		if refused, is := errors.AsType[statusError](err); is && refused.status == http.StatusForbidden && path != ownPath {
			report, err = ask(ownPath) // which is all that a client's token may see
		}
		if err != nil {
			return err
		}
		return c.print(cmd, report, usageRows(report)...)
	}
	return cmd
}

func usageRows(report gateway.UsageReport) [][]any {
	rows := [][]any{{"TENANT", "MODEL", "CALLS", "INPUT TOKENS", "OUTPUT TOKENS", "ESTIMATED CALLS"}}
	for _, row := range report.Data {
		rows = append(rows, []any{cmp.Or(row.Tenant, "-"), cmp.Or(row.Model, "-"), row.Calls, row.Input, row.Output, row.Estimated})
	}
	return append(rows, nil, []any{"Counted on: " + strings.Join(report.Gateways, ", ")})
}
