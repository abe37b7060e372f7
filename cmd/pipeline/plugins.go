package main

import (
	"fmt"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/turnpipe/turnpipe/internal/gateway"
)

func pluginsCommand() *cobra.Command {
	cmd := group("plugins", "Install and manage engines and memory plugins")
	c := newClient(cmd)
	cmd.AddCommand(
		c.listCommand("List the plugins and their states", "/api/v1/plugins"),
		&cobra.Command{Use: "install ID", Short: "Reserve an id, and issue bus credentials for it", Args: takes(1), RunE: c.install},
		c.changePlugin("enable ID", "Let a plugin serve again", http.MethodPost, "/api/v1/plugins/%s/enable"),
		c.changePlugin("disable ID", "Stop calling a plugin, and keep its selection", http.MethodPost, "/api/v1/plugins/%s/disable"),
		c.changePlugin("uninstall ID", "Reset a plugin's slot, and revoke its credentials", http.MethodDelete, "/api/v1/plugins/%s"),
	)
	return cmd
}

// install keeps standard output to the variable, so that it can go straight into a file.
func (c *client) install(cmd *cobra.Command, args []string) error {
	installed, err := call[gateway.Installation](cmd.Context(), c, http.MethodPost, "/api/v1/plugins", map[string]string{"id": args[0]})
	if err != nil {
		return err
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "Installed %s. Give its workers this variable, which is shown only once:\n", installed.ID)
	return c.print(cmd, installed, []any{"PIPELINE_BUS_URL=" + installed.BusURL})
}
