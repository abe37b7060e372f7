package main

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/bus/protocol"
)

func versionCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "version", Short: "Print the versions of the program and its formats", Args: takes(0)}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), map[string]any{
				"version": version(), "go": runtime.Version(), "logFormat": events.FormatVersion, "busProtocol": protocol.ProtocolVersion,
			})
		}
		_, err := fmt.Fprintf(cmd.OutOrStdout(), "pipeline %s (%s, log format %d, bus protocol %d)\n",
			version(), runtime.Version(), events.FormatVersion, protocol.ProtocolVersion)
		return err
	}
	return cmd
}

// release is set by scripts/release.
var release string

// version is the release's, or else what the Go toolchain stamped from the checkout.
func version() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}
