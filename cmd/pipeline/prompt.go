package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/gateway"
	"github.com/turnpipe/turnpipe/internal/replay"
	"github.com/turnpipe/turnpipe/internal/replay/explain"
	"github.com/turnpipe/turnpipe/projections"
)

func promptCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "prompt KEY [ID]", Short: "Print exactly what the model was sent",
		Long: `Print exactly what the model was sent.

The request body goes to standard output, byte for byte, and its tokens by part to
standard error. ID names a prompt, or is a turn's id or number, for its last prompt.
Without it, the session's latest turn is meant.

--find searches the decoded request: its messages, reasoning, tool calls, tools and system prompt,
with all that a provider's thread held. Settings, ids, and attachments' bytes and URLs do not count.
Case, white space and an ellipsis at either end are ignored. For a client that calls its model
itself, it searches what assemble gave and that turn. For an imported turn, it searches the
context after that turn.

In --list, TOTAL and CLIENT are both the gateway's counts. CLIENT includes history that the client
did not resend, and is 0 for a summary, an engine's call or a further round of an engine's tools.
The part "tools" also counts the request's other fields. A log of format 1 has only TOTAL and PREFIX.

PREFIX compares a turn's prompt with the last one that did not fail: the model, the tools, the
engine's addition, the system prompt, and then each message. It ignores cache markers, settings
such as tool_choice, and fields that only one API has. So if a kept prefix was not read from the
cache, it had expired, was too short or unmarked, or differed in one of those.`,
		Args: takesBetween(1, 2),
	}
	c := newClient(cmd)
	list := cmd.Flags().Bool("list", false, "list the session's model calls instead")
	find := cmd.Flags().String("find", "", findUsage)
	cmd.MarkFlagsMutuallyExclusive("list", "find")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if cmd.Flags().Changed("find") {
			return c.find(cmd, args[0], append(args[1:], explain.Latest)[0], *find)
		}
		prompts, err := c.listPrompts(cmd.Context(), args[0], len(args) == 1 && !*list)
		if err != nil {
			return err
		}
		if *list {
			return c.print(cmd, prompts, promptRows(prompts.Data)...)
		}
		prompt, err := choosePrompt(prompts.Data, args[1:])
		if err != nil {
			return err
		}
		return c.printPrompt(cmd, args[0], prompt)
	}
	return cmd
}

func (c *client) listPrompts(ctx context.Context, key string, onlyLatest bool) (gateway.Page[gateway.Prompt], error) {
	if onlyLatest {
		return call[gateway.Page[gateway.Prompt]](ctx, c, http.MethodGet, sessionPath(key, "/prompts?id="+explain.Latest), nil)
	}
	return listAll[gateway.Prompt](ctx, c, sessionPath(key, "/prompts"))
}

func promptRows(prompts []gateway.Prompt) [][]any {
	rows := [][]any{{
		"ID", "TIME", "PURPOSE", "STATUS", "ENGINE", "SYSTEM", "TOOLS", "SUMMARY", "HISTORY", "ADDITIONS", "TURN", "TOTAL",
		"CLIENT", "CACHE READ", "WRITTEN", "COST", "VIEW", "PREFIX",
	}}
	for _, p := range prompts {
		t := p.Tokens
		rows = append(rows, []any{
			p.ID, p.Time.Local().Format(time.DateTime), p.Purpose, p.Status, cmp.Or(p.Engine, "-"),
			t.System, t.Tools, t.Summary, t.History, t.Additions, t.Turn, p.EstimatedTokens,
			figure(p.ClientTokens), figure(p.Usage.CacheRead), figure(p.Usage.CacheWritten), money(p.Cost), describeView(p.View), describePrefix(p.Prefix),
		})
	}
	return rows
}

// describeView leaves out changes of spelling, which nearly every echo of a reply has.
func describeView(v projections.ViewChange) string {
	var changes []string
	if v.Compacted {
		changes = append(changes, "compacted")
	}
	for _, change := range []struct {
		count int
		what  string
	}{{v.Dropped, "dropped"}, {v.Restored, "restored"}, {v.Reworded, "reworded"}, {v.Added, "added"}} {
		if change.count > 0 {
			changes = append(changes, fmt.Sprint(change.count, " ", change.what))
		}
	}
	return cmp.Or(strings.Join(changes, ", "), "-")
}

func choosePrompt(prompts []gateway.Prompt, id []string) (gateway.Prompt, error) {
	for _, p := range slices.Backward(prompts) {
		isOfTurn := p.Purpose == "turn" || p.Purpose == string(events.PurposeHost)
		if slices.Contains(id, p.ID) || isOfTurn && (len(id) == 0 || id[0] == p.TurnID || id[0] == strconv.Itoa(p.Turn)) {
			return p, nil
		}
	}
	if len(id) == 0 {
		return gateway.Prompt{}, errors.New("no turn of the session has called a model through the gateway")
	}
	return gateway.Prompt{}, fmt.Errorf("the session has no prompt with the id %q, or for such a turn: --list shows those it has", id[0])
}

func (c *client) printPrompt(cmd *cobra.Command, key string, p gateway.Prompt) error {
	path := sessionPath(key, "/prompts/"+escapeKey(p.ID))
	if !c.asJSON {
		fmt.Fprintf(cmd.ErrOrStderr(), "Prompt %s, %s: %d tokens (%s)\n", p.ID, p.Status, p.EstimatedTokens, replay.DescribeTokens(p.Tokens))
		if p.Trimmed > 0 {
			fmt.Fprintf(cmd.ErrOrStderr(), "%d messages that no summary covers were left out or cut.\n", p.Trimmed)
		}
		if t := p.Thread; t != nil && t.Previous != "" {
			fmt.Fprintf(cmd.ErrOrStderr(), "It continues the response %q, whose thread held %d more messages.\n", t.Previous, t.Held)
		}
		return c.download(cmd, path)
	}
	resp, err := c.send(cmd.Context(), http.MethodGet, path, nil)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return err
	}
	return printJSON(cmd.OutOrStdout(), struct {
		gateway.Prompt
		Body string `json:"body"`
	}{p, string(body)})
}
