package main

import (
	"fmt"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/turnpipe/turnpipe/enginebus"
	"github.com/turnpipe/turnpipe/plugins/notes"
	"github.com/turnpipe/turnpipe/plugins/recall"
)

func workerCommand() *cobra.Command {
	var id, profile string
	bus := func(cmd *cobra.Command) enginebus.Config {
		return enginebus.Config{Logger: slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))}
	}
	recallCommand := &cobra.Command{Use: "recall", Short: "Run the engine recall", Args: takes(0), RunE: func(cmd *cobra.Command, _ []string) error {
		if profile != "" {
			stop, err := profileCPU(profile)
			if err != nil {
				return fmt.Errorf("--cpu-profile: %w", err)
			}
			defer stop()
		}
		go paceCollector(cmd.Context())
		return enginebus.Serve(cmd.Context(), recall.New(recall.Config{ID: id, Logger: bus(cmd).Logger}), bus(cmd))
	}}
	cmd := group("worker", "Run a built-in plugin as a process of its own, on the bus at PIPELINE_BUS_URL",
		recallCommand,
		&cobra.Command{Use: "notes FOLDER", Short: "Run the memory plugin notes", Args: takes(1), RunE: func(cmd *cobra.Command, args []string) error {
			return enginebus.ServeMemory(cmd.Context(), notes.New(notes.Config{ID: id, Dir: args[0], Logger: bus(cmd).Logger}), bus(cmd))
		}},
	)
	cmd.PersistentFlags().StringVar(&id, "id", "", "register under this `id` (default: the plugin's own, in place of the gateway's copy)")
	recallCommand.Flags().StringVar(&profile, "cpu-profile", "", "as for serve")
	return cmd
}
