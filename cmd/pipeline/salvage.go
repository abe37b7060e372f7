package main

import (
	"fmt"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/turnpipe/turnpipe/internal/node"
)

func salvageCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "salvage FOLDER", Short: "Give up what is unreadable in a stopped node's data folder, so that it starts", Args: takes(1)}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		places, err := node.Salvage(args[0], slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil)))
		if err != nil {
			return err
		}
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "Mended or cut out %d place(s), and accepted any lost end. Start the gateway, and run `pipeline verify`.\n", places)
		return err
	}
	return cmd
}
