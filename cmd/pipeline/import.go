package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"

	"github.com/spf13/cobra"

	"github.com/turnpipe/turnpipe/internal/gateway"
)

func importCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "import FILE --session KEY", Short: "Load an export, an agent's own log, or OpenAI or Anthropic messages", Args: takes(1),
		Example: "  pipeline import transcript.jsonl --session demo\n  pipeline import ~/.claude/projects/PROJECT/ID.jsonl --session claude-code/ID\n" +
			"  pipeline export demo | pipeline import - --session copy",
	}
	c := newClient(cmd)
	key := cmd.Flags().String("session", "", "the `key` of the session to create or add to")
	conversation := cmd.Flags().String("conversation", "", "in a file of several conversations, the `id` or number of the one to import")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *key == "" {
			return errors.New("name the session to import into with --session KEY")
		}
		result, err := c.importFile(cmd, args[0], sessionPath(*key, "/import?conversation="+url.QueryEscape(*conversation)))
		if err != nil {
			return err
		}
		for _, warning := range result.Warnings {
			fmt.Fprintln(cmd.ErrOrStderr(), "warning:", oneLine(warning))
		}
		return c.print(cmd, result,
			[]any{result.Format, "MESSAGES", "COMPACTIONS", "OTHER ENTRIES"},
			[]any{"added", result.Added.Messages, result.Added.Compactions, result.Added.Other},
			[]any{"already there", result.Present.Messages, result.Present.Compactions, result.Present.Other})
	}
	return cmd
}

// importFile streams the named file, or standard input for "-", to a route.
func (c *client) importFile(cmd *cobra.Command, name, route string) (result gateway.Imported, err error) {
	file := os.Stdin
	if name != "-" {
		if file, err = os.Open(name); err != nil {
			return result, err
		}
		defer file.Close()
	}
	size := int64(-1)
	switch info, err := file.Stat(); {
	case err != nil:
		return result, err
	case info.IsDir():
		return result, fmt.Errorf("%s is a folder: name one file, such as a trajectory's session-branch.json", name)
	case info.Mode().IsRegular():
		size = info.Size() + 1 // the bar stays while the gateway stores the file
	}
	bar := newBar("importing", size, true)
	defer func() { _ = bar.Finish() }()
	resp, err := c.stream(cmd.Context(), http.MethodPost, route, "application/octet-stream", io.TeeReader(file, bar))
	if err != nil {
		return result, fmt.Errorf("%s: %w", name, err)
	}
	defer resp.Body.Close()
	if err := json.NewDecoder(resp.Body).Decode(&result); err != nil {
		return result, fmt.Errorf("%s does not answer as a gateway does: %w", c.url(""), err)
	}
	return result, nil
}
