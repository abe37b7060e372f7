package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/turnpipe/turnpipe/internal/gateway"
)

func rebuildCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "rebuild", Short: "Rebuild a gateway's index of the log (its projections), while it serves", Args: takes(0)}
	cmd.Long = `Rebuild a gateway's projections, its index of the log, while it serves from the old ones.

It needs room for a second copy, and the old one stays if it fails. It concerns only the gateway
that is asked. A gateway also rebuilds by itself if a checksum of its projections fails, at its
start or later. The request that meets the damage gets 503.`
	c := newClient(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		rebuilt, err := runJob[gateway.Rebuilt](cmd, c, "rebuilding", "rebuild")
		if err != nil {
			return err
		}
		return c.print(cmd, rebuilt, []any{fmt.Sprintf("Rebuilt the projections of %s.", rebuilt.Node)})
	}
	return cmd
}
