package main

import (
	"cmp"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/gateway"
)

func (c *client) searchCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "search KEY QUERY...", Short: "Find entries in a session, summarised ones included", Args: takesBetween(2, math.MaxInt)}
	limit := cmd.Flags().Int("limit", 10, "most entries to show")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		query := fmt.Sprintf("/search?limit=%d&q=%s", *limit, url.QueryEscape(strings.Join(args[1:], " ")))
		matches, err := call[gateway.Page[gateway.Match]](cmd.Context(), c, http.MethodGet, sessionPath(args[0], query), nil)
		switch {
		case err != nil:
			return err
		case c.asJSON || len(matches.Data) == 0:
			return c.print(cmd, matches, []any{"No entry matches. The commonest English words, such as the and will, are not searched for."})
		}
		for _, m := range matches.Data {
			e := engine.Entry{ID: m.ID, Message: engine.NewMessage(engine.Role(cmp.Or(m.Name, string(m.Role))), m.Text)}
			if m.Timestamp != 0 {
				e.Name = time.UnixMilli(m.Timestamp).Format(time.DateTime)
			}
			printEntry(cmd.OutOrStdout(), e)
		}
		return nil
	}
	return cmd
}
