package main

import (
	"fmt"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/turnpipe/turnpipe/internal/node"
)

func salvageCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "salvage FOLDER", Short: "Discard the unreadable parts of a stopped node's data folder, so that it can start", Args: takes(1)}
	cmd.Long = `Discard the unreadable parts of a stopped node's data folder, so that it can start.

It cuts out the unreadable bytes, and keeps the records after them. A session that lost a frame
in its middle is refused from then on. One that lost its last frames is refused only if the
projections remember them, and is otherwise served shorter, so do not delete the projections.
pipeline rebuild keeps what they know of lost frames, and so does a backup made after it.`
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
