package main

import (
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/spf13/cobra"
)

func exportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "export KEY", Short: "Write a session's whole log, or its transcript, to standard output", Args: takes(1),
		Example: "  pipeline export demo > demo.jsonl",
	}
	c := newClient(cmd)
	format := cmd.Flags().String("format", "turnpipe", "turnpipe for the whole log, or openai or openclaw for the transcript")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return c.download(cmd, sessionPath(args[0], "/export?format="+url.QueryEscape(*format)))
	}
	return cmd
}

// download copies a route's answer to standard output, byte for byte.
func (c *client) download(cmd *cobra.Command, path string) error {
	resp, err := c.send(cmd.Context(), http.MethodGet, path, nil)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if _, err := io.Copy(cmd.OutOrStdout(), resp.Body); err != nil {
		return fmt.Errorf("the output is not whole: %w", err)
	}
	return nil
}
